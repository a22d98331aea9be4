package topology

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzPCIAddress(f *testing.F) {
	f.Add("00000000:10:1B.0")
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParsePCIAddress(text); err == nil {
			require.Regexp(t, `^[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f]\.[0-7]$`, string(address))
			again, err := ParsePCIAddress(string(address))
			require.NoError(t, err)
			require.Equal(t, address, again)
		}
	})
}
