package memfd

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func private(t *testing.T, size int) []byte {
	whole, err := unix.Mmap(-1, 0, size+HugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	data := whole[-address(whole)&(HugePage-1):][:size]
	require.NoError(t, unix.Madvise(data, unix.MADV_HUGEPAGE))
	t.Cleanup(func() {
		Release(data)
		require.NoError(t, unix.Munmap(whole))
	})
	return data
}

func TestEachStrideHasAFileOfItsOwnWhichReleaseEmpties(t *testing.T) {
	page := os.Getpagesize()
	data := private(t, 2*page)
	Share(data, page, Always)
	first, _ := Find(data[:page])
	second, _ := Find(data[page+8:])
	require.Equal(t, Extent{File: first.File + 1, Size: page, Offset: 8}, second)
	_, whole := Find(data)
	require.False(t, whole)

	fd, err := Open(data[page:], false)
	require.NoError(t, err)
	defer unix.Close(fd) //nolint:errcheck // it is read-only
	_, err = Map(fd, page, true)
	require.ErrorIs(t, err, unix.EACCES)
	_, err = Map(fd, 2*page, false)
	require.ErrorContains(t, err, "right size")
	other, err := Map(fd, page, false)
	require.NoError(t, err)
	defer Unmap(other)
	data[page] = 7
	require.EqualValues(t, 7, other[0])
	Release(data[:page+1]) // a region need not end with its page
	require.Zero(t, other[0])
}

func TestAFileThatCanShrinkIsNotMapped(t *testing.T) {
	fd, err := unix.MemfdCreate("unsealed", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	require.NoError(t, unix.Ftruncate(fd, 4096))
	_, err = Map(fd, 4096, true)
	require.ErrorContains(t, err, "sealed")
}

// hugeBytes touches all of a mapping, and returns how much of it is in huge pages, in KiB.
func hugeBytes(t *testing.T, data []byte) (total int) {
	for page := range slices.Chunk(data, os.Getpagesize()) {
		page[0] = 1
	}
	maps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	entry := regexp.MustCompile(fmt.Sprintf(`(?ms)^%x-.*?VmFlags`, address(data))).Find(maps)
	for _, match := range regexp.MustCompile(`(?:AnonHugePages|ShmemPmdMapped): +(\d+)`).FindAllSubmatch(entry, -1) {
		var size int
		_, _ = fmt.Sscan(string(match[1]), &size)
		total += size
	}
	return total
}

func TestSharingBesideAnotherDeviceCostsNoHugePages(t *testing.T) {
	for _, stride := range []int{2 * HugePage, os.Getpagesize()} {
		plain := private(t, 2*HugePage)
		want := hugeBytes(t, plain)
		data := private(t, 2*HugePage)
		Share(data, stride, KeepHugePages)
		_, shared := Find(data[:1])
		t.Logf("stride %d: shared %v, %d KiB in huge pages", stride, shared, hugeBytes(t, data))
		if shared {
			require.GreaterOrEqual(t, hugeBytes(t, data), min(want, len(data)>>10))
		}
	}
}
