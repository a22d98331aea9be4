package memory

import (
	"os"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// share lets peers map each stride bytes of a fresh mapping, apart from the others, where that can be done.
func (m *Mapping) share(stride int, policy memfd.Policy) {
	if m.shared = policy != memfd.Never && len(m.Data) > 0 && stride == wholePages(stride); m.shared {
		memfd.Share(unsafe.Slice(&m.Data[0], wholePages(len(m.Data))), stride, policy)
	}
}

// Stride returns how far apart regions of a size lie in a slab, at least: whole pages, where that lets peers map them.
func (r *Registry) Stride(size int) int {
	if r.Sharing == memfd.Never || size < os.Getpagesize() {
		return size
	}
	return wholePages(size)
}

// unshare frees the pages that are in files, which MADV_DONTNEED does not.
func (m *Mapping) unshare() {
	if m.shared {
		memfd.Release(m.whole)
	}
}

func wholePages(size int) int { return (size + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1) }

// StopSharing gives up the descriptors of the regions that outlast their node.
func (r *Registry) StopSharing() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for b := range r.blocks {
		if b.mapping != nil && b.mapping.shared {
			memfd.Forget(b.mapping.Data)
		}
	}
}
