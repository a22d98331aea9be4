//go:build linux

package files

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

func begin(t *testing.T, path string) (*Source, transfer.Header) {
	t.Helper()
	source, err := OpenSource(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	header, err := source.Begin()
	require.NoError(t, err)
	return source, header
}

func TestASourceGivesOneVersionOfItsFileOrFails(t *testing.T) {
	for name, c := range map[string]struct {
		meddle func(path string) error
		want   error
	}{
		"shrinks":        {func(path string) error { return os.Truncate(path, 1) }, ErrChanged},
		"grows":          {func(path string) error { return os.Truncate(path, 100) }, ErrChanged},
		"is overwritten": {func(path string) error { return os.WriteFile(path, []byte("ABCDEF"), 0) }, ErrChanged},
		"is removed":     {os.Remove, nil},
		"is renamed":     {func(path string) error { return os.Rename(path, path+".1") }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "in")
			require.NoError(t, os.WriteFile(path, []byte("abcdef"), 0o600))
			require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
			source, header := begin(t, path)
			assert.Equal(t, transfer.Header{Size: 6, Mode: 0o600}, header)
			_, err := source.Read(make([]byte, 2))
			require.NoError(t, err)

			require.NoError(t, c.meddle(path))
			rest, err := io.ReadAll(source)
			require.ErrorIs(t, err, c.want)
			if c.want == nil {
				assert.Equal(t, "cdef", string(rest))
			}
		})
	}
}

func TestAFileThatMisreportsItsSizeIsNotSentAsEmpty(t *testing.T) {
	source, _ := begin(t, "/proc/version")
	_, err := io.ReadAll(source)
	assert.ErrorContains(t, err, "does not hold the 0 bytes that it reports")
}

func TestADeviceIsAStream(t *testing.T) {
	_, header := begin(t, os.DevNull)
	assert.EqualValues(t, transfer.UnknownSize, header.Size)
}
