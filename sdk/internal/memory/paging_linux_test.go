package memory

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

func mapOf(t *testing.T, file, flags int) []byte {
	data, err := unix.Mmap(file, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, flags)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(data)) })
	return data
}

func pageFileIn(t *testing.T, folder string) int {
	file, err := os.CreateTemp(folder, "paging")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	require.NoError(t, os.Remove(file.Name()))
	require.NoError(t, file.Truncate(int64(os.Getpagesize())))
	return int(file.Fd())
}

var onHeap = make([]byte, 1<<20)

func TestOnlyAFileThatIsNotInMemoryIsPagedIn(t *testing.T) {
	for name, data := range map[string][]byte{
		"heap":    onHeap,
		"private": mapOf(t, -1, unix.MAP_PRIVATE|unix.MAP_ANON),
		"shared":  mapOf(t, -1, unix.MAP_SHARED|unix.MAP_ANON),
		"tmpfs":   mapOf(t, pageFileIn(t, "/dev/shm"), unix.MAP_SHARED),
	} {
		require.False(t, pagedIn(data), name)
	}
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs("/var/tmp", &fs))
	require.Equal(t, fs.Type != unix.TMPFS_MAGIC, pagedIn(mapOf(t, pageFileIn(t, "/var/tmp"), unix.MAP_SHARED)))
}

func TestAPagedCopyFailsOnceItsFileHasShrunk(t *testing.T) {
	file := pageFileIn(t, t.TempDir())
	paged, got := mapOf(t, file, unix.MAP_SHARED)[:3], make([]byte, 3)
	require.NoError(t, copyPaged(paged, []byte("abc"), true))
	require.NoError(t, copyPaged(paged, got, false))
	require.Equal(t, "abc", string(got))

	require.NoError(t, unix.Ftruncate(file, 0))
	require.ErrorIs(t, copyPaged(paged, got, true), device.ErrBadPage)
	require.ErrorIs(t, copyPaged(paged, got, false), device.ErrBadPage)
}
