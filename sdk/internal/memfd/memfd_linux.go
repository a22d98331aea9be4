package memfd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// seals keep a file's size, so that no mapping of it can lose a page.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// Create returns the descriptor of a sealed file of zeros. Its name shows in /proc.
func Create(name string, size int) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, fmt.Errorf("memfd_create: %w", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("size shared memory: %w", err)
	}
	return fd, nil
}

// Map maps a file that may be another process's, if it has this size and cannot shrink. Undo it with Unmap.
func Map(fd, size int, writable bool) ([]byte, error) {
	if writable {
		return mapAt(nil, fd, size, unix.PROT_READ|unix.PROT_WRITE, 0)
	}
	return mapAt(nil, fd, size, unix.PROT_READ, 0)
}

// MapOver is Map, for reading only, in the place of memory that is mapped.
func MapOver(data []byte, fd int) error {
	_, err := mapAt(unsafe.Pointer(&data[0]), fd, len(data), unix.PROT_READ, unix.MAP_FIXED)
	return err
}

func mapAt(at unsafe.Pointer, fd, size, protection, flags int) ([]byte, error) {
	var stat unix.Stat_t
	if has, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || has&seals != seals ||
		unix.Fstat(fd, &stat) != nil || stat.Size != int64(size) {
		return nil, errors.New("the shared memory is not a sealed file of the right size")
	}
	start, err := unix.MmapPtr(fd, 0, at, uintptr(size), protection, unix.MAP_SHARED|flags)
	if err != nil {
		return nil, fmt.Errorf("map shared memory: %w", err)
	}
	return unsafe.Slice((*byte)(start), size), nil
}

// Unmap undoes Map.
func Unmap(data []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(&data[0]), uintptr(len(data))) // it fails only for a range that is not a mapping
}

// Blank puts private zeros in the place of mapped memory, and reports whether it could.
func Blank(data []byte) bool { return overlay(data, -1, unix.MAP_PRIVATE|unix.MAP_ANON) }

func overlay(data []byte, fd, flags int) bool {
	_, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&data[0]), uintptr(len(data)), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
	return err == nil
}

// maxFiles bounds the table where descriptors are plenty, since each file is also a mapping.
const maxFiles = 8192

// room returns how many more files the process may keep: they get a quarter of its descriptors.
func room() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // if not, there is no room
	table.Lock()
	defer table.Unlock()
	return int(min(limit.Cur/4, maxFiles)) - len(table.files)
}

// Share lays a file over each stride bytes of untouched private memory, as far as the policy and the
// process's descriptors allow. The rest stays as it is. Both data and stride are whole pages.
// A file grants all its bytes for good, so a stride must hold one region and no more.
func Share(data []byte, stride int, policy Policy) {
	if policy == Never || host().strict {
		return
	}
	huge := policy == KeepHugePages && len(data) >= HugePage && host().privateHuge
	if huge && (stride < HugePage || len(data) > stride && stride%HugePage != 0) {
		return
	}
	collapse := huge && !host().sharedHuge
	if collapse && !plenty(len(data)) {
		return
	}
	for part := range slices.Chunk(data, stride) {
		if room() <= 0 || !share(part, collapse) {
			return
		}
	}
}

func share(data []byte, collapse bool) bool {
	fd, err := Create("weft-region", len(data))
	if err != nil {
		return false
	}
	whole := data[:len(data)&^(HugePage-1)]
	shared := overlay(data, fd, unix.MAP_SHARED) && (!collapse || collapsePages(whole))
	if !shared {
		Blank(data)
		_ = unix.Close(fd)
	}
	if len(whole) > 0 {
		_ = unix.Madvise(whole, unix.MADV_HUGEPAGE) // only a wish
	}
	if shared {
		table.Lock()
		defer table.Unlock()
		table.last++
		table.files = slices.Insert(table.files, search(address(data)), &file{table.last, fd, data})
	}
	return shared
}

// collapsePages gets huge pages for shared memory on a host that gives it none by itself.
// Linux does that from 6.1 on, for each stretch that has a page already.
func collapsePages(data []byte) bool {
	for page := range slices.Chunk(data, HugePage) {
		if page[0] = 0; unix.Madvise(page, unix.MADV_COLLAPSE) != nil {
			return false
		}
	}
	return true
}

// plenty reports whether size bytes may be allocated at once, though their owner might never have touched them.
func plenty(size int) bool {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return false
	}
	free := info.Freeram * uint64(info.Unit)
	if limit, ok := readNumber("/sys/fs/cgroup/memory.max"); ok {
		used, _ := readNumber("/sys/fs/cgroup/memory.current")
		free = min(free, limit-min(used, limit))
	}
	return uint64(size) <= free/4
}

func readNumber(path string) (uint64, bool) {
	text, _ := os.ReadFile(path)
	n, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 64)
	return n, err == nil
}

type settings struct {
	// strict says that the host does not overcommit, so a page of a file that it lacks would be a SIGBUS.
	strict                  bool
	privateHuge, sharedHuge bool
}

var host = sync.OnceValue(func() settings {
	chosen := func(name string, choices ...string) bool {
		text, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/" + name)
		return slices.ContainsFunc(choices, func(c string) bool { return bytes.Contains(text, []byte("["+c+"]")) })
	}
	overcommit, _ := readNumber("/proc/sys/vm/overcommit_memory")
	return settings{
		strict:      overcommit == 2,
		privateHuge: chosen("enabled", "always", "madvise"),
		sharedHuge:  chosen("shmem_enabled", "always", "within_size", "advise", "force"),
	}
})

// Open returns a new descriptor of the file that has data, for a peer to map.
func Open(data []byte, writable bool) (int, error) {
	table.Lock()
	defer table.Unlock()
	switch f := holder(data); {
	case f == nil:
		return -1, os.ErrNotExist
	case writable:
		return unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 0)
	default:
		return unix.Open("/proc/self/fd/"+strconv.Itoa(f.fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
}

// Release closes the files that lie in data, and frees their pages, whoever still maps them.
func Release(data []byte) {
	for _, f := range take(data) {
		_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(f.data))) // or else with the last mapping
		_ = unix.Close(f.fd)
	}
}

// Forget closes the files that lie in data, and leaves the memory as it is.
func Forget(data []byte) {
	for _, f := range take(data) {
		_ = unix.Close(f.fd)
	}
}
