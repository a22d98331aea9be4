package op

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Rails has one bit for each of a node's rails.
type Rails uint64

// AllRails stands for those that are open.
const AllRails = ^Rails(0)

// Driver posts and polls a node's rails.
type Driver interface {
	// Post posts what the rails have queued, unless others are about to. The caller holds no lock.
	Post(Rails)
	// Wake leaves that to their own goroutines. The caller may hold any lock.
	Wake(Rails)
	// Await polls rails, and then sleeps, until w is signalled. It reports whether that was before ctx ended.
	Await(ctx context.Context, w *Waiter, rails Rails) bool
	// Processors returns how many goroutines could lately run at once. It takes no lock.
	Processors() int
}

// Timer is a peer, as a tick sees it.
type Timer interface {
	// Tick acts on its timers. together says that the heartbeats which leave together are due.
	Tick(together bool)
}

// Table is what all of a node's operations share. Its exported fields never change.
type Table struct {
	Scheduler  sched.Scheduler
	Clock      *sched.Clock
	Driver     Driver
	Quarantine *memory.Quarantine
	Log        *slog.Logger
	// Life ends once every peer has.
	Life context.Context
	// PeerTimeout is the configuration's.
	PeerTimeout time.Duration

	closing atomic.Bool
	stale   staleSet

	mu     sync.Mutex
	owners list.List[*Owner] // all that can have operations, oldest first
	folded Counts
	timers []Timer
}

// Patience bounds a wait that only a stuck provider or a misbehaving peer can
// make long: by then a silent peer has been dropped and its links closed.
func (t *Table) Patience() time.Duration { return 2*t.PeerTimeout + time.Second }

// StuckLimit is how long closing waits for a provider that makes no headway.
const StuckLimit = 5 * time.Second

// BeginClosing refuses new operations and peers.
func (t *Table) BeginClosing() { t.closing.Store(true) }

// Closing reports whether BeginClosing has been called.
func (t *Table) Closing() bool { return t.closing.Load() }

// Add lists an owner. The first is that of the receives from any peer.
func (t *Table) Add(o *Owner) {
	o.table, o.listing.Value = t, o
	t.mu.Lock()
	defer t.mu.Unlock()
	t.owners.PushBack(&o.listing)
}

// fold takes over the counts of a peer that has ended, and lists it only while it has operations.
func (t *Table) fold(o *Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.folded.add(&o.Counts, &o.folded)
	if o.folded = o.Counts; o.ops.Len() == 0 {
		o.listing.Unlink()
	} else if !o.listing.Linked() {
		t.owners.PushBack(&o.listing)
	}
}

// EndWhere fails the running operations that match. Whatever they match by must refuse new ones
// already. A receive that finds its peer meanwhile moves to an owner that comes later.
func (t *Table) EndWhere(matches func(*Op) bool, err error) {
	t.mu.Lock()
	owners := t.owners.Values()
	t.mu.Unlock()
	for _, owner := range owners {
		owner.Lock()
		owner.realize()
		for _, o := range slices.Backward(owner.ops.Values()) {
			if o.place.List() == &owner.ops && matches(o) {
				o.End(err)
			}
		}
		owner.Unlock()
	}
}

// Sum returns the counts of all owners, past and present, and the number of operations under way.
func (t *Table) Sum() (total Counts, underway int) {
	t.mu.Lock()
	total, owners := t.folded, t.owners.Values()
	folded := make([]Counts, len(owners))
	for i, o := range owners {
		folded[i] = o.folded
	}
	t.mu.Unlock()
	for i, o := range owners {
		o.Lock()
		total.add(&o.Counts, &folded[i])
		underway += o.underway
		o.Unlock()
	}
	return total, underway
}

func (t *Table) addTimer(timer Timer) {
	t.mu.Lock()
	t.timers = append(t.timers, timer)
	t.mu.Unlock()
	t.Clock.Hasten()
}

// TakeTimers appends those that have asked for a tick.
func (t *Table) TakeTimers(timers []Timer) []Timer {
	t.mu.Lock()
	defer t.mu.Unlock()
	timers = append(timers, t.timers...)
	clear(t.timers)
	t.timers = t.timers[:0]
	return timers
}

// NeedsTick reports whether the next tick has work that cannot wait.
func (t *Table) NeedsTick() bool {
	t.stale.mu.Lock()
	deferred := len(t.stale.waiting) > 0
	t.stale.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	return deferred || len(t.timers) > 0
}
