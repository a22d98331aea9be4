package memory

import "github.com/weft-fabric/weft/sdk/internal/device"

// Slow reports whether touching the segment may block or fail, so that no lock may be held for it.
func (s Segment) Slow() bool { return s.Kind() > Mapped }

// Paged reports whether it is the application's own mapping of pages that a file system or a userfaultfd
// handler supplies, which may take any time. Only a node that lists shm finds that out.
func (s Segment) Paged() bool { return s.region != nil && s.region.block.paged }

// Postable reports whether a device may be given the segment's own address. A file's may go only to one
// that has pinned its pages: a provider that copies with the CPU does not survive a page that has gone.
func (s Segment) Postable(c *device.Capabilities) bool {
	switch s.Kind() {
	case Heap:
		return false
	case File:
		return c.Hardware && !s.region.block.unpinned.Load()
	case GPU:
		return s.GPU().postable(c)
	}
	return true
}

// Copy moves the bytes of a segment to or from as many on the heap.
type Copy struct {
	Segment Segment
	Heap    []byte
	// Stores says that the segment is the destination.
	Stores bool
	// Err is its outcome.
	Err error
}

// CopyAll carries out a batch in order. It may block, and needs no lock.
func CopyAll(copies []Copy) {
	for i := 0; i < len(copies); i++ {
		if c := &copies[i]; c.Segment.Kind() == GPU {
			i += copyRun(copies[i:]) - 1
		} else if c.Segment.Paged() {
			c.Err = copyPaged(c.Segment.data, c.Heap, c.Stores)
		} else if c.Stores {
			c.Err = c.Segment.Store(c.Heap)
		} else {
			c.Err = c.Segment.Load(c.Heap)
		}
	}
}
