// Package memfd makes memory that another process can map: sealed files that have no name,
// laid over a process's own mappings. It keeps the process's table of them, so that
// whoever has some bytes can find their file.
package memfd

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"
)

// HugePage is the size of a transparent huge page.
const HugePage = 2 << 20

// Policy says which memory a node shares.
type Policy uint8

const (
	// Never is for a node that has no device which maps.
	Never Policy = iota
	// KeepHugePages shares only what loses no huge pages by it, which other devices would miss.
	KeepHugePages
	// Always is for a node that has no other device.
	Always
)

// ID names a file for as long as the process lives.
type ID uint64

// Extent is where some bytes lie in a file.
type Extent struct {
	File         ID
	Size, Offset int
}

// file is shared memory, and the descriptor that is kept to hand it out.
type file struct {
	id   ID
	fd   int
	data []byte
}

var table struct {
	sync.Mutex
	files []*file // by address
	last  ID
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// search returns the index of the first file that ends after at. It needs the table's lock.
func search(at uintptr) int {
	i, _ := slices.BinarySearchFunc(table.files, at, func(f *file, at uintptr) int {
		return cmp.Compare(address(f.data)+uintptr(len(f.data))-1, at)
	})
	return i
}

// holder returns the file that has all of data, or nil. It needs the table's lock.
func holder(data []byte) *file {
	if i := search(address(data)); i < len(table.files) {
		f := table.files[i]
		if start := address(f.data); start <= address(data) && address(data)+uintptr(len(data)) <= start+uintptr(len(f.data)) {
			return f
		}
	}
	return nil
}

// Find returns where data lies, if one file has all of it.
func Find(data []byte) (Extent, bool) {
	table.Lock()
	defer table.Unlock()
	f := holder(data)
	if f == nil {
		return Extent{}, false
	}
	return Extent{File: f.id, Size: len(f.data), Offset: int(address(data) - address(f.data))}, true
}

// take removes the files that share a byte with data from the table, and returns them.
func take(data []byte) []*file {
	table.Lock()
	defer table.Unlock()
	from := search(address(data))
	to := from
	for to < len(table.files) && address(table.files[to].data) < address(data)+uintptr(len(data)) {
		to++
	}
	taken := slices.Clone(table.files[from:to])
	table.files = slices.Delete(table.files, from, to)
	return taken
}
