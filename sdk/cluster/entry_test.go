package cluster

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// golden is an entry that a node once wrote. Clusters mix releases, so it must
// never be changed to make a test pass.
func golden(t testing.TB) string {
	text, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

func TestFormat1IsReadAndWrittenAsEver(t *testing.T) {
	m, err := decode("a", []byte(golden(t)))
	require.NoError(t, err)
	assert.EqualValues(t, 4096, m.Tokens["weights"].Len())
	assert.Equal(t, sdk.ReadOnly, m.Tokens["weights"].Rights())
	written, err := encode(m)
	require.NoError(t, err)
	assert.Equal(t, golden(t), written)

	extended, err := decode("a", []byte(strings.Replace(golden(t), "{", `{"later":true,`, 1)))
	require.NoError(t, err)
	assert.Equal(t, m, extended)
}

func TestOtherEntriesAreRefused(t *testing.T) {
	for _, value := range []string{
		"", "null", "[]", `{"format":1}`, `{"format":1,"address":"x"}`,
		strings.Replace(golden(t), `"format":1`, `"format":2`, 1),
		strings.Replace(golden(t), `"tokens":{`, `"tokens":{"empty":null,`, 1),
	} {
		_, err := decode("a", []byte(value))
		assert.ErrorIs(t, err, ErrFormat, value)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte(golden(f)))
	f.Fuzz(func(t *testing.T, value []byte) {
		m, err := decode("a", value)
		if err != nil {
			require.ErrorIs(t, err, ErrFormat)
			return
		}
		written, err := encode(m)
		require.NoError(t, err)
		again, err := decode("a", []byte(written))
		require.NoError(t, err)
		require.Equal(t, m.Address, again.Address)
		require.True(t, maps.Equal(m.Tokens, again.Tokens))
	})
}
