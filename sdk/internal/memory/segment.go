package memory

import "github.com/weft-fabric/weft/sdk/internal/device"

// Kind is a kind of memory.
type Kind uint8

const (
	// Heap is the application's, and no device knows it. It must not be touched once its operation has ended.
	Heap Kind = iota
	// Mapped memory is a region's.
	Mapped
	// File is a region whose pages can vanish, so that touching them can fail.
	File
	// GPU memory has an address that the CPU must not touch.
	GPU
)

// Segment is an address, a length and a kind. The zero value is empty.
type Segment struct {
	data   []byte
	region *Region
}

// OnHeap returns a segment of ordinary memory.
func OnHeap(data []byte) Segment { return Segment{data: data} }

// Len returns the length in bytes.
func (s Segment) Len() int { return len(s.data) }

// Region returns the region that the segment lies in, or nil for the heap.
func (s Segment) Region() *Region { return s.region }

// Kind returns the kind of memory.
func (s Segment) Kind() Kind {
	if s.region == nil {
		return Heap
	}
	return s.region.kind
}

// Slice returns length bytes from offset on, which must lie within s.
func (s Segment) Slice(offset, length int) Segment {
	return Segment{s.data[offset : offset+length : offset+length], s.region}
}

// Overlaps reports whether two segments share a byte.
func (s Segment) Overlaps(other Segment) bool { return overlap(s.data, other.data) }

// Skew returns the address modulo 8.
func (s Segment) Skew() uint8 { return Skew(s.data) }

// Bytes returns the memory for the application, or nil once its region has given it up, and for a GPU's.
func (s Segment) Bytes() []byte {
	if s.region != nil && (s.region.withdrawn.Load() || s.region.kind == GPU) {
		return nil
	}
	return s.data
}

// Leased returns the memory of a segment that is on the heap or Mapped, for whoever holds its region's lease.
func (s Segment) Leased() []byte { return s.data }

// Local describes a segment of a region to a device.
func (s Segment) Local(d *Domain) ([]byte, device.Desc) { return s.data, s.region.block.desc(d) }

// Register opens the segment to peers on a device.
func (s Segment) Register(on device.Registrar, access device.Access) (device.Registration, error) {
	if s.Kind() == GPU {
		return s.GPU().register(on, s.data, access)
	}
	return on.Register(s.data, access)
}

// Intact fails if the segment is in a file that has shrunk.
func (s Segment) Intact() error {
	if s.Kind() != File {
		return nil
	}
	return s.region.Intact()
}

// Touch runs code that uses the bytes, and fails where that would crash.
func (s Segment) Touch(access func(data []byte)) error {
	switch s.Kind() {
	case File:
		return s.region.Touch(func() { access(s.data) })
	case GPU:
		return errOnGPU
	}
	access(s.data)
	return nil
}

// Load copies the start of the segment to dst.
func (s Segment) Load(dst []byte) error {
	if s.Kind() == GPU {
		return s.shuttle(dst, false)
	}
	return s.Touch(func(data []byte) { copy(dst, data) })
}

// Store copies src to the start of the segment.
func (s Segment) Store(src []byte) error {
	if s.Kind() == GPU {
		return s.shuttle(src, true)
	}
	return s.Touch(func(data []byte) { copy(data, src) })
}

// Sync makes a segment of a file durable.
func (s Segment) Sync() error { return s.region.Sync(s.data) }

// Prefix returns the first length bytes. Unlike Slice, it leaves what Bytes returns its capacity.
func (s Segment) Prefix(length int) Segment { return Segment{s.data[:length], s.region} }
