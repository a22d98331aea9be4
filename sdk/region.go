package sdk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

var (
	errRegionClosed = fmt.Errorf("the region is %w", ErrClosed)
	errStillInUse   = fmt.Errorf("%w: a lost peer's operations on it cannot be stopped, so it stays allocated until they end or the node closes", ErrQuarantined)
)

// Region is memory that the node's devices can reach with no copy. Close it
// when done, before or after its node.
type Region struct {
	node      *Node
	claim     *memory.Claim
	data      []byte
	pool      *Pool
	closeOnce sync.Once
	closeErr  error
	withdrawn atomic.Bool // Close is about to give the memory up
	freed     chan struct{}

	// Under Node.mu.
	closed  bool
	ops     list.List[*op] // that lease it
	pins    int            // registrations under way
	windows list.List[*Window]
	risk    risk
	// readers are the lost peers that may resume reading a message from it.
	readers risk
}

// Alloc returns a new region of size zeroed bytes, outside the Go heap. It
// starts on a page boundary. Close unmaps it, after which touching it is a crash.
func (n *Node) Alloc(size int) (*Region, error) {
	return n.newRegion("alloc", func() (*memory.Claim, error) {
		if size < 0 {
			return nil, invalid("the size is negative")
		}
		return n.memory.Alloc(size)
	})
}

// Register makes a region of the caller's own memory, a Go slice or a mapping,
// without copying it. A mapping must stay mapped until the region is closed; if
// it is read-only, so is the region, and if any of it cannot be read, the error is
// [ErrInvalid]. Registering memory that lies inside a live
// region shares that one's registration, and costs next to nothing.
func (n *Node) Register(data []byte) (*Region, error) {
	return n.newRegion("register", func() (*memory.Claim, error) {
		claim, err := n.memory.Register(data)
		if errors.Is(err, memory.ErrUnreadable) {
			err = invalid(err.Error())
		}
		return claim, err
	})
}

// MapFile returns a region that is the first size bytes of a file, which holds the bytes
// and nothing else. The caller may close the file.
//
// If that is open only for reading, so is the region, and the file must be long enough.
// Otherwise a shorter one is extended with zeros, and its blocks are reserved now, so that a
// full disk shows here. Peers can make their writes, and the file's name, durable with [Remote.Flush].
//
// Once the file has been truncated, every operation on the region fails with an error that
// names it. Touching the lost bytes yourself is a crash, as with any mapping.
func (n *Node) MapFile(file *os.File, size int) (*Region, error) {
	return n.newRegion("map file", func() (*memory.Claim, error) {
		if size <= 0 || file == nil {
			return nil, invalid("it takes a file and a positive size")
		}
		claim, err := n.memory.MapFile(file, size)
		if errors.Is(err, memory.ErrShort) {
			err = fmt.Errorf("%w: %w", ErrOutOfRange, err)
		}
		return claim, err
	})
}

func (n *Node) newRegion(op string, claim func() (*memory.Claim, error)) (*Region, error) {
	if n.isClosing() {
		return nil, opError(op, "", ErrClosed)
	}
	c, err := claim()
	if err != nil {
		return nil, opError(op, "", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stats.Regions++
	return &Region{node: n, claim: c, data: c.Data, freed: make(chan struct{})}, nil
}

// Bytes returns the region's memory, or nil once it is closed.
func (r *Region) Bytes() []byte { return r.lend(r.data) }

// lend keeps memory that is unmapped, or back in its pool, from being handed out.
func (r *Region) lend(data []byte) []byte {
	if r != nil && r.withdrawn.Load() {
		return nil
	}
	return data
}

// Len returns the region's length in bytes.
func (r *Region) Len() int { return len(r.data) }

// Span returns length bytes of the region from offset on. If they reach outside
// it, the operation that is given the span fails with [ErrOutOfRange].
func (r *Region) Span(offset, length int) Span {
	if offset < 0 || length < 0 || offset > len(r.data) || length > len(r.data)-offset {
		return Span{fault: &spanFault{offset, length, len(r.data)}}
	}
	return Span{region: r, data: r.data[offset : offset+length : offset+length]}
}

// All returns the whole region as a span.
func (r *Region) All() Span { return Span{region: r, data: r.data} }

// Span is the local side of an operation: a part of a [Region], which moves with
// no copy, or plain [Bytes]. The zero Span is empty.
type Span struct {
	region *Region
	data   []byte
	fault  *spanFault
}

type spanFault struct{ offset, length, size int }

func (f *spanFault) err() error {
	return checkRange("region", int64(f.offset), int64(f.length), int64(f.size))
}

// Bytes returns a span of ordinary memory. It is copied through the node's own
// buffers, and never touched once its operation has ended.
func Bytes(data []byte) Span { return Span{data: data} }

// Bytes returns the span's memory, or nil once its region is closed. Like a slice
// expression, it panics if the span reaches outside the region.
func (s Span) Bytes() []byte {
	if s.fault != nil {
		panic(opError("span", "", s.fault.err()))
	}
	return s.region.lend(s.data)
}

// Len returns the span's length in bytes.
func (s Span) Len() int { return len(s.data) }

func (s *Span) check(n *Node, stores bool) error {
	switch r := s.region; {
	case s.fault != nil:
		return s.fault.err()
	case r == nil:
		return nil
	case r.node != n:
		return invalid("the region belongs to another node")
	case stores && !r.claim.Writable():
		return fmt.Errorf("the region's memory is %w", ErrReadOnly)
	}
	return s.intact()
}

func (s *Span) inFile() bool { return s.region != nil && s.region.claim.InFile() }

// intact fails if the span is in a file that has shrunk.
func (s *Span) intact() error {
	if !s.inFile() {
		return nil
	}
	return s.region.claim.Intact()
}

// touch runs code of Weft's that uses the span's bytes, and fails where that would crash.
func (s *Span) touch(access func()) error {
	if !s.inFile() {
		access()
		return nil
	}
	return s.region.claim.Touch(access)
}

// Settle waits until the fabric is done with the region's operations that have
// failed. Call it before touching a span whose operation was cancelled. It
// returns [ErrQuarantined] if the fabric may never be done.
func (r *Region) Settle(ctx context.Context) error {
	var lost bool
	err := r.node.waitUntil(ctx, func() (settled bool) {
		settled, lost = r.settled()
		return settled
	})
	if err == nil && lost {
		err = errStillInUse
	}
	if err != nil {
		return opError("settle", "", err)
	}
	return nil
}

// settled needs Node.mu.
func (r *Region) settled() (settled, lost bool) {
	for e := r.ops.Front(); e != nil; e = e.Next() {
		if o := e.Value; o.ended && !o.lost() {
			return false, false
		} else if o.ended {
			lost = true
		}
	}
	return true, lost || r.readers.hazard() != harmless && !r.node.unreachable
}

// Close revokes the region's windows, fails its operations with [ErrClosed],
// waits until the fabric is done with it, and frees it. If a lost peer may still
// touch it, Close keeps it allocated instead and returns [ErrQuarantined]; memory
// given to [Node.Register] must then not be reused or unmapped before
// [Region.Freed] says so. Close may be called more than once.
func (r *Region) Close() error {
	r.closeOnce.Do(func() {
		if err := r.close(); err != nil {
			r.closeErr = opError("close region", "", err)
		}
	})
	return r.closeErr
}

func (r *Region) close() error {
	n := r.node
	r.claim.Unlist()
	n.mu.Lock()
	r.closed = true
	for _, o := range slices.Backward(r.ops.Values()) {
		if o.span.region == r {
			o.end(errRegionClosed)
		}
	}
	windows, idle := r.windows.Values(), r.ops.Len()+r.pins == 0
	n.unlock()

	for _, w := range windows {
		w.beginRevoke()
	}
	if !idle || len(windows) > 0 {
		n.waitAtMost(n.patience()+2*stuckLimit, func() bool {
			settled, _ := r.settled()
			return settled && r.pins+r.windows.Len() == 0
		})
	}

	r.withdrawn.Store(true)
	n.mu.Lock()
	n.stats.Regions--
	if r.pins+r.windows.Len() > 0 {
		r.risk.lasting = true
	}
	if n.unreachable {
		r.risk = risk{}
	}
	safe := r.risk.hazard() == harmless && r.ops.Len() == 0
	if !safe {
		n.quarantine.add(&quarantined{risk: &r.risk, size: len(r.data), closed: r, discard: r.claim.Discard, free: r.free})
	}
	n.mu.Unlock()

	if safe {
		r.pool.put(r.data)
		r.free()
		return nil
	}
	r.pool.replace()
	return errStillInUse
}

func (r *Region) free() {
	r.claim.Release()
	close(r.freed)
}

// Freed is closed once the region is closed and the fabric is done with its memory: as
// Close returns nil, or some time after it has returned [ErrQuarantined]. That is when the
// lost peer has exited or connected anew and its last bytes are in, or when the node closes.
func (r *Region) Freed() <-chan struct{} { return r.freed }

// leaseEnded needs Node.mu.
func (r *Region) leaseEnded() {
	if r.withdrawn.Load() && r.ops.Len() == 0 {
		r.node.quarantine.review()
	}
}

func (r *Region) unpin() {
	r.node.mu.Lock()
	r.pins--
	r.node.unlockLater()
}
