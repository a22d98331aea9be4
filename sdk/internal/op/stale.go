package op

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// An operation that failed with chunks in flight is stale: the fabric may still
// carry them out. Were a new one to store into the same bytes meanwhile, it
// could return nil and then be overwritten. So the new one is deferred.

// OrphanGrace is how long chunks on a link that cannot be closed get to end by
// themselves, before their memory counts as quarantined.
const OrphanGrace = time.Second

// ErrStillTarget ends an operation whose way is Barred.
var ErrStillTarget = fmt.Errorf("%w: a read from a lost peer may yet store into these bytes", ErrQuarantined)

// remnant is what other peers' operations must know of a stale one.
type remnant struct {
	place   list.Link[*remnant]
	region  *memory.Region
	extents []memory.Segment // that a new operation must not store into
	// lostAt is when, by the clock, its orphans have had their time. It is zero until it is settled.
	lostAt time.Duration
}

// staleSet is a node's remnants. Its lock is a leaf.
type staleSet struct {
	count    atomic.Int32
	mu       sync.Mutex
	remnants list.List[*remnant]
	waiting  []*Owner // with deferred operations
	undriven bool     // no device is driven any more
}

func (s *staleSet) update(o *Op) {
	var extents []memory.Segment
	// What only reads the bytes matters too, or its peer would get the new ones.
	if o.Local.Region() != nil && (o.Kind == Read || o.Kind == Recv || o.stage != Settled) {
		extents = o.behaviour.Extents(nil)
	}
	s.mu.Lock()
	r := o.remnant
	if r == nil {
		r = &remnant{region: o.Local.Region()}
		o.remnant, r.place.Value = r, r
		s.remnants.PushBack(&r.place)
		s.count.Add(1)
	}
	if r.extents = extents; o.stage == Settled {
		r.lostAt = time.Duration(o.orphanedAt) + OrphanGrace
	}
	s.mu.Unlock()
	r.changed()
}

func (s *staleSet) remove(r *remnant) {
	s.mu.Lock()
	r.place.Unlink()
	s.count.Add(-1)
	s.mu.Unlock()
	r.changed()
}

func (r *remnant) changed() {
	if r.region != nil {
		r.region.Changed.Fire()
	}
}

// lost reports whether a remnant is held only by orphans that have had their time. It needs mu.
func (s *staleSet) lost(r *remnant, clock time.Duration) bool {
	return r.lostAt != 0 && (s.undriven || clock >= r.lostAt)
}

// Way is what stands between an operation and its start.
type Way uint8

const (
	// Clear means nothing.
	Clear Way = iota
	// Busy means a stale operation that should end soon.
	Busy
	// Barred means one that may never.
	Barred
)

// AnyStale reports whether any operation of the node's is.
func (t *Table) AnyStale() bool { return t.stale.count.Load() > 0 }

// Way looks for a stale operation that o must wait for.
func (o *Op) Way() Way {
	if !o.Owner.table.AnyStale() {
		return Clear
	}
	return o.survey()
}

func (o *Op) survey() Way {
	if o.behaviour.Hindered() {
		return Busy
	}
	if o.Local.Region() == nil || o.Kind != Read && o.Kind != Recv {
		return Clear
	}
	s, clock := &o.Owner.table.stale, o.Owner.table.Clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := s.remnants.Front(); e != nil; e = e.Next() {
		if !slices.ContainsFunc(e.Value.extents, o.behaviour.Covers) {
			continue
		}
		if s.lost(e.Value, clock) {
			return Barred
		}
		return Busy
	}
	return Clear
}

// Begin starts an operation that is admitted: now, or once its way is clear.
func (o *Op) Begin() {
	way := o.Way()
	if way == Busy {
		o.Owner.deferred.PushBack(&o.deferral)
		o.Owner.awaitReview()
		way = o.Way() // what was in the way may have left before the review was asked for
	}
	if way == Busy {
		return
	}
	if o.deferral.Unlink(); way == Clear {
		o.behaviour.Start()
	} else {
		o.End(ErrStillTarget)
	}
}

// Deferred reports whether the operation waits for a stale one.
func (o *Op) Deferred() bool { return o.deferral.Linked() }

// Undefer keeps it from starting when that has gone.
func (o *Op) Undefer() { o.deferral.Unlink() }

func (o *Owner) awaitReview() {
	s := &o.table.stale
	s.mu.Lock()
	if !slices.Contains(s.waiting, o) {
		s.waiting = append(s.waiting, o)
	}
	s.mu.Unlock()
	o.table.Clock.Hasten()
}

// ReviewDeferred starts the operations whose way is clear, and fails those whose way never
// will be. It may be called under any peer's lock.
func (t *Table) ReviewDeferred() {
	t.stale.mu.Lock()
	waiting := t.stale.waiting
	t.stale.waiting = nil
	t.stale.mu.Unlock()
	for _, owner := range waiting {
		owner.Hand(func() {
			for range owner.deferred.Len() {
				if o, ok := owner.deferred.Pop(); ok {
					o.Begin()
				}
			}
		})
	}
}

// AwaitRegion blocks until done is true of the numbers of a region's stale operations
// that may still end, and that are lost. It reports whether that was before ctx ended and limit passed.
func (t *Table) AwaitRegion(ctx context.Context, r *memory.Region, limit time.Duration, done func(busy, lost int) bool) bool {
	look := func() bool {
		busy, lost, clock := 0, 0, t.Clock.Now()
		t.stale.mu.Lock()
		for e := t.stale.remnants.Front(); e != nil; e = e.Next() {
			if e.Value.region == r && t.stale.lost(e.Value, clock) {
				lost++
			} else if e.Value.region == r {
				busy++
			}
		}
		t.stale.mu.Unlock()
		return done(busy, lost)
	}
	if look() {
		return true
	}
	t.Driver.Wake(AllRails)
	// A remnant is lost by the passing of time, which fires nothing.
	for budget := sched.NewBudget(t.Scheduler, limit); ctx.Err() == nil && budget.Left() > 0; {
		if r.Changed.Await(ctx, t.Scheduler, min(budget.Left(), sched.MaxPeriod), look) {
			return true
		}
	}
	return false
}

// AbandonOrphans says that no device is driven any more, so that no orphan will end.
func (t *Table) AbandonOrphans() {
	t.stale.mu.Lock()
	defer t.stale.mu.Unlock()
	t.stale.undriven = true
}
