package window

import (
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Where a window is mapped, an operation is a copy or a CPU instruction in its caller's goroutine.
// A small one is done whole under the peer's lock, so no other state ever sees it under way, and it needs
// no Op. Whatever is out of the ordinary, an error included, is left to the path that posts.

const (
	// maxAtOnce is the largest copy that is made under the lock.
	maxAtOnce = 32 << 10
	// maxBurst is how much is copied before the lock is offered to others. Each operation counts for minCost more.
	maxBurst, minCost = 256 << 10, 512
)

// choosePath asks the device to map the window, if it is one that can.
func (r *Remote) choosePath() {
	if mapper := r.Peer.Links[0].Mapper(); mapper != nil && r.Info.Length > 0 && !r.Info.Keyless {
		r.view = mapper.Map(keyOf(r.target.Grants))
	}
}

// Mapped reports whether the window is. It needs no lock.
func (r *Remote) Mapped() bool { return r.view != nil && r.view.Load() != nil }

// mapping returns the memory that a transfer or an atomic may touch now, and as what, or nil.
func (r *Remote) mapping(kind op.Kind, local memory.Segment, stores bool) (*device.Mapped, device.Presence) {
	m, s := r.view.Load(), r.Peer.Session
	if m == nil || local.Kind() > memory.Mapped || s.Common.AnyStale() || !r.fits(m, kind, stores) || !r.permits(s, stores) {
		return nil, 0
	}
	return m, presence(stores)
}

// fits reports whether a mapping is of use to an operation. It needs no lock.
func (r *Remote) fits(m *device.Mapped, kind op.Kind, stores bool) bool {
	return int64(len(m.Data)) == r.Info.Length && (m.Writable && r.Info.Writable || !stores) && (kind != op.Atomic || r.Info.Atomics == wire.AtomicsByOwner)
}

// permits reports whether nothing refuses an operation, or holds it up. s is the peer's.
func (r *Remote) permits(s *session.Session, stores bool) bool {
	return r.revoked == nil && r.holds > 0 && s.Working() && (!stores || r.writes == wire.WritesAllowed && r.stale == 0)
}

func presence(stores bool) device.Presence {
	if stores {
		return device.Writer
	}
	return device.Reader
}

// Burst is operations in a row that are of one kind, window and local region. They share one
// passage of the gate and one lease. It needs the peer's lock from Begin to End.
type Burst struct {
	remote *Remote
	region *memory.Region
	mapped *device.Mapped
	as     device.Presence
	kind   op.Kind
	count  int
	bytes  int
}

// Small reports whether an operation is of those that a burst takes.
func (s *Spec) Small() bool {
	return s.Kind <= op.Atomic && s.Pages == nil && s.Extras.Set == 0 && s.Local.Len() <= maxAtOnce
}

func (s *Spec) stores() bool { return s.Kind == op.Write || s.Kind == op.Atomic && s.Change.Op != Load }

// Begin begins a burst for a Small operation on a Mapped window, and reports whether it could. End must then follow.
func (b *Burst) Begin(s *Spec) bool {
	r, region := s.Remote, s.Local.Region()
	m, as := r.mapping(s.Kind, s.Local, s.stores())
	if m == nil || region != nil && (!region.In(r.Peer.Common.Quarantine) || s.Kind == op.Read && !region.Writable() || !region.Lease()) {
		return false
	}
	if *b = (Burst{remote: r, region: region, mapped: m, as: as, kind: s.Kind}); m.Enter(as) {
		return true
	}
	if *b = (Burst{}); region != nil {
		region.EndLease()
	}
	return false
}

// Join does an operation that is like the burst's first, and reports whether it could. old is what an atomic found.
func (b *Burst) Join(s *Spec) (old uint64, done bool) {
	if s.Remote != b.remote || s.Kind != b.kind || s.Local.Region() != b.region || !s.Small() || b.bytes+b.count*minCost >= maxBurst {
		return 0, false
	}
	window, local := b.mapped.Data, s.Local.Leased()
	switch {
	case b.kind == op.Atomic:
		if !s.Change.fits(s.Offset, &b.remote.Info) || s.Change.Op != Load && b.as != device.Writer {
			return 0, false
		}
		inset := inset(s.Offset, &b.remote.Info)
		old = s.Change.carryOut(window[s.Offset-inset:], inset)
	case s.Offset < 0 || s.Offset > int64(len(window)-len(local)):
		return 0, false
	case b.kind == op.Write:
		copy(window[s.Offset:], local)
	default:
		copy(local, window[s.Offset:])
	}
	if b.as == device.Reader && !b.mapped.StillOpen() {
		return 0, false
	}
	b.count, b.bytes = b.count+1, b.bytes+len(local)
	return old, true
}

// AtOnce is a burst of one operation, which is Small and on a Mapped window.
func (s *Spec) AtOnce() (old uint64, done bool) {
	var burst Burst
	if burst.Begin(s) {
		old, done = burst.Join(s)
		burst.End()
	}
	return old, done
}

// TryAtomic is a burst of one atomic, which it counts. It takes the lock, and reports whether it did the operation.
func (r *Remote) TryAtomic(offset int64, c *Change) (old uint64, done bool) {
	if r.view == nil {
		return 0, false
	}
	// Each atomic instruction waits for the loads before it, so all that can be is worked out ahead of the first.
	m, s, stores := r.view.Load(), r.Peer.Session, c.Op != Load
	if m == nil || !r.fits(m, op.Atomic, stores) || !c.fits(offset, &r.Info) {
		return 0, false
	}
	inset, gate, as := inset(offset, &r.Info), m.Gate, presence(stores)
	container := m.Data[offset-inset:]
	if s.Lock(); r.permits(s, stores) && gate.Enter(as) {
		old = c.carryOut(container, inset)
		if done = gate.Leave(as) || stores; done {
			s.Counts.Ops[op.Atomic].Count++
		}
	}
	s.Unlock()
	return old, done
}

// End ends the burst.
func (b *Burst) End() {
	if b.mapped.Leave(b.as); b.region != nil {
		b.region.EndLease()
	}
	if b.bytes > 0 {
		b.remote.Peer.CountCopied(b.kind, b.bytes)
	}
	b.remote = nil
}
