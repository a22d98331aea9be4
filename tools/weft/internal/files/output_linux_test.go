package files

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

func TestADeviceIsWrittenAndNotReplaced(t *testing.T) {
	null := filepath.Join(t.TempDir(), "null")
	if err := unix.Mknod(null, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))); err != nil {
		null = os.DevNull // Who cannot make a device cannot replace this one either.
	}
	output, err := OpenOutput(null)
	require.NoError(t, err)
	require.NoError(t, output.Begin(transfer.Header{Size: 3}))
	_, err = io.WriteString(output, "new")
	require.NoError(t, err)
	require.NoError(t, output.Commit(t.Context()))
	require.NoError(t, output.Close())
	info, err := os.Lstat(null)
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&fs.ModeCharDevice)
}
