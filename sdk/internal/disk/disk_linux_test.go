package disk

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/rig"
)

func TestSyncPathReportsAFailureEvenInADropBox(t *testing.T) {
	for name, c := range map[string]struct {
		folder, member os.FileMode
		call           uint32
	}{
		"a folder":                        {0o777, 0o666, unix.SYS_FSYNC},
		"a drop box":                      {0o333, 0o666, unix.SYS_SYNCFS},
		"a write-only file in a drop box": {0o333, 0o222, unix.SYS_SYNCFS},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Chdir(dir)
			const member = "file"
			require.NoError(t, os.WriteFile(member, nil, 0))
			require.NoError(t, os.Chmod(member, c.member))
			require.NoError(t, os.Chmod(dir, c.folder))
			t.Cleanup(func() { assert.NoError(t, os.Chmod(dir, 0o700)) })
			sync := func() error {
				const nobody = 65534
				_ = unix.Setfsuid(nobody) // Root may open anything. For other users this does nothing.
				return SyncPath(".", member)
			}
			assert.ErrorIs(t, rig.WithFailingCall(t, c.call, sync), unix.EIO)
		})
	}
}
