package sdk

import (
	"context"
	"os"

	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// Region is memory that the node's devices can reach with no copy. Close it
// when done, before or after its node.
type Region struct {
	node   *Node
	region *engine.Region
}

func (n *Node) newRegion(call string, r *engine.Region, err error) (*Region, error) {
	if err != nil {
		return nil, opError(call, "", err)
	}
	return &Region{n, r}, nil
}

// Alloc returns a new region of size zeroed bytes, outside the Go heap. It
// starts on a page boundary. Close unmaps it, after which touching it is a crash.
func (n *Node) Alloc(size int) (*Region, error) {
	r, err := n.engine.Alloc(size)
	return n.newRegion("alloc", r, err)
}

// Register makes a region of the caller's own memory, a Go slice or a mapping,
// without copying it. A mapping must stay mapped until the region is closed; if
// it is read-only, so is the region, and if any of it cannot be read, the error is
// [ErrInvalid]. Registering memory that lies inside a live
// region shares that one's registration, and costs next to nothing.
func (n *Node) Register(data []byte) (*Region, error) {
	r, err := n.engine.Register(data)
	return n.newRegion("register", r, err)
}

// MapFile returns a region that is the first size bytes of a file, which holds the bytes
// and nothing else. The caller may close the file.
//
// If that is open only for reading, so is the region, and the file must be long enough.
// Otherwise a shorter one is extended with zeros, and its blocks are reserved now, so that a
// full disk shows here. Peers can make their writes, and the file's name, durable with [Remote.Flush].
//
// Unless a device can pin the file's pages, as on tmpfs, this node copies what moves to and from them.
// Once the file has been truncated, every operation on the region fails with an error that
// names it, and peers stay connected. Touching the lost bytes yourself is a crash, as with any mapping,
// and so can be an access by a peer that is not Weft, or is too old to have its transfers served.
func (n *Node) MapFile(file *os.File, size int) (*Region, error) {
	r, err := n.engine.MapFile(file, size)
	return n.newRegion("map file", r, err)
}

// Bytes returns the region's memory, or nil once it is closed, and if it is a GPU's.
func (r *Region) Bytes() []byte { return r.region.All().Bytes() }

// Len returns the region's length in bytes.
func (r *Region) Len() int { return r.region.All().Len() }

// Span returns length bytes of the region from offset on. If they reach outside
// it, the operation that is given the span fails with [ErrOutOfRange].
func (r *Region) Span(offset, length int) Span {
	all := r.region.All()
	if size := all.Len(); offset < 0 || length < 0 || offset > size || length > size-offset {
		return Span{fault: &engine.Overreach{Offset: offset, Length: length, Size: size}}
	}
	return Span{segment: all.Slice(offset, length)}
}

// All returns the whole region as a span.
func (r *Region) All() Span { return Span{segment: r.region.All()} }

// Settle waits until the fabric is done with the region's operations that have
// failed. Call it before touching a span whose operation was cancelled. It
// returns [ErrQuarantined] if the fabric may never be done.
func (r *Region) Settle(ctx context.Context) error {
	return failure("settle", "", r.region.Settle(ctx))
}

// Close revokes the region's windows, fails its operations with [ErrClosed],
// waits until the fabric is done with it, and frees it. If a lost peer may still
// touch it, Close keeps it allocated instead and returns [ErrQuarantined]; memory
// given to [Node.Register] must then not be reused or unmapped before
// [Region.Freed] says so. Close may be called more than once.
func (r *Region) Close() error { return failure("close region", "", r.region.Close()) }

// Freed is closed once the region is closed and the fabric is done with its memory: as
// Close returns nil, or some time after it has returned [ErrQuarantined]. That is when the
// lost peer has exited or connected anew and its last bytes are in, or when the node closes.
func (r *Region) Freed() <-chan struct{} { return r.region.Freed() }

// Span is the local side of an operation: a part of a [Region], which moves with
// no copy, or plain [Bytes]. The zero Span is empty.
type Span struct {
	segment memory.Segment
	fault   *engine.Overreach
	after   *memory.After
}

// Bytes returns a span of ordinary memory. It is copied through the node's own
// buffers, and never touched once its operation has ended.
func Bytes(data []byte) Span { return Span{segment: memory.OnHeap(data)} }

// Bytes returns the span's memory, or nil once its region is closed. Like a slice
// expression, it panics if the span reaches outside the region.
func (s Span) Bytes() []byte {
	if s.fault != nil {
		panic(opError("span", "", s.fault.Err()))
	}
	return s.segment.Bytes()
}

// Len returns the span's length in bytes.
func (s Span) Len() int { return s.segment.Len() }
