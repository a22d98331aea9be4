package memory

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/rig"
)

// The bytes are synced with msync, so an fsync that fails can only be the folder's.
func TestSyncMakesEachNewNameOfAFileDurable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := os.Create(path)
	require.NoError(t, err)
	defer file.Close()
	var r Registry
	c, err := r.MapFile(file, 4096)
	require.NoError(t, err)
	defer end(c)
	sync := func() error { return c.Sync(c.Data) }

	for range 2 {
		err := rig.WithFailingCall(t, unix.SYS_FSYNC, sync)
		require.ErrorIs(t, err, unix.EIO)
		require.ErrorContains(t, err, "sync the folder")
		require.NoError(t, sync())
		require.NoError(t, rig.WithFailingCall(t, unix.SYS_FSYNC, sync), "a name is synced once")

		renamed := filepath.Join(t.TempDir(), "renamed")
		require.NoError(t, os.Rename(path, renamed))
		path = renamed
	}
}
