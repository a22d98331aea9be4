// Package progress decides who polls a node's rails, when to spin and when to park.
//
// Whoever waits, drives: a goroutine that waits polls the rails itself, and completes other
// goroutines' operations too. Each rail's background goroutine polls only when nobody else
// does. The package has no lock: its state is atomic, and a rail is only ever tried.
package progress

import (
	"context"
	"iter"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Driver is a node's [op.Driver].
type Driver struct {
	scheduler sched.Scheduler
	helper    Helper
	pollers   [rail.MaxRails]*poller // an entry is set before its bit in open
	open      atomic.Uint64

	processors atomic.Int32 // as of the last Refresh
	sleepers   atomic.Int32 // waiting goroutines that have stopped polling
	busyAt     atomic.Int64 // when a device that naps last had work
}

// Helper has work that those who poll can do between their steps.
type Helper interface {
	// Help does a piece, and reports whether there was one.
	Help() bool
	// Wake has others do what is left.
	Wake()
}

// New returns a driver with no rails.
func New(s sched.Scheduler, h Helper) *Driver {
	d := &Driver{scheduler: s, helper: h}
	d.Refresh()
	return d
}

// Refresh notes how many processors there are now.
func (d *Driver) Refresh() { d.processors.Store(int32(d.scheduler.Processors())) }

// Processors returns that.
func (d *Driver) Processors() int { return int(d.processors.Load()) }

// Add starts to drive a rail, whose index must be Len. Only one goroutine at a time may call it.
func (d *Driver) Add(r *rail.Rail) {
	p := &poller{Rail: r, driver: d}
	p.quickest.Store(int64(time.Second))
	d.pollers[r.Index] = p
	d.open.Or(uint64(r.Bit))
	p.background.Go(d.scheduler, p.run)
}

// Len returns the number of rails.
func (d *Driver) Len() int { return bits.Len64(d.open.Load()) }

// Rails yields them, oldest first.
func (d *Driver) Rails() iter.Seq[*rail.Rail] {
	return func(yield func(*rail.Rail) bool) {
		for p := range d.each(op.AllRails) {
			if !yield(p.Rail) {
				return
			}
		}
	}
}

// Stop ends a rail's background goroutine.
func (d *Driver) Stop(r *rail.Rail) {
	p := d.pollers[r.Index]
	p.stopping.Store(true)
	r.Device.Interrupt()
	p.background.Wait(d.scheduler, sched.Forever)
}

func (d *Driver) each(set op.Rails) iter.Seq[*poller] {
	return func(yield func(*poller) bool) {
		for rest := uint64(set) & d.open.Load(); rest != 0 && yield(d.pollers[bits.TrailingZeros64(rest)]); {
			rest &= rest - 1
		}
	}
}

// Wake implements [op.Driver].
func (d *Driver) Wake(rails op.Rails) {
	for p := range d.each(rails) {
		p.wake()
	}
}

// Post implements [op.Driver]. A rail that is busy is left to whoever holds it, who
// looks again after letting go; so messages that wait together leave together.
func (d *Driver) Post(rails op.Rails) {
	for round := 0; rails != 0; round++ {
		var again op.Rails
		for p := range d.each(rails) {
			if !p.Dirty() {
				continue
			}
			if round == maxPostRounds {
				p.wake()
			} else if _, marked, stepped := p.TryStep(false); stepped {
				if p.drove(&p.posted); p.budget.overdue(d.scheduler.Now()) {
					p.budget.yield(d.scheduler)
				}
				again |= marked | p.Bit
			}
		}
		rails = again
	}
}

// Tap is [rail.Rail.TryTap] for a goroutine that is about to wait, if nobody else polls and spinning has paid.
func (d *Driver) Tap(l *rail.Link, tap device.Tap, take rail.Taker) bool {
	p := d.pollers[l.Rail.Index]
	if p.claimed.Load() || p.spinning.Load() || p.misses.Load() >= maxMisses {
		return false
	}
	if tap == nil { // the wait is longer, and in C
		if spinners.Load()+1 >= d.processors.Load() {
			return false
		}
		if p.budget.overdue(d.scheduler.Now()) {
			p.budget.yield(d.scheduler)
			return false
		}
	}
	taken, marked := p.TryTap(l, tap, take)
	if taken || tap == nil {
		p.drove(&p.driven)
	}
	if marked != 0 || p.Dirty() {
		d.Post(marked | p.Bit)
	}
	return taken
}

// maxPostRounds bounds the steps that a goroutine takes for others' posts.
const maxPostRounds = 4

// Await implements [op.Driver].
func (d *Driver) Await(ctx context.Context, w *op.Waiter, rails op.Rails) bool {
	if !w.Done() {
		if mine := d.claim(rails); mine != 0 {
			d.Post(rails &^ mine)
			d.poll(ctx, w, mine)
		}
	}
	if d.Post(rails); w.Done() {
		return true
	}
	for p := range d.each(rails) {
		if p.handoff.Store(true); !p.claimed.Load() && p.handoff.Swap(false) {
			p.wake()
		}
	}
	d.sleepers.Add(1)
	defer d.sleepers.Add(-1)
	return w.Park(ctx, d.scheduler)
}

// claim returns the rails that the caller is to poll. While there are cores to spare, each
// busy rail but the first is left to a driver of its own.
func (d *Driver) claim(rails op.Rails) (mine op.Rails) {
	spare, busy := d.processors.Load()-spinners.Load()-reservedCores, false
	for p := range d.each(rails) {
		if p.claimed.Load() {
			continue
		}
		if rails != p.Bit && p.InFlight() > 0 {
			if spinning := p.spinning.Load(); busy && (spinning || spare > 0) {
				if !spinning {
					spare--
					p.wake()
				}
				continue
			}
			busy = true
		}
		if p.claimed.CompareAndSwap(false, true) {
			mine |= p.Bit
		}
	}
	return mine
}

// reservedCores are for the waiter itself, and for the rest of the application.
const reservedCores = 2

// poll steps the rails that the caller claimed, and gives them up.
func (d *Driver) poll(ctx context.Context, w *op.Waiter, mine op.Rails) {
	for policy := (spinPolicy{waiter: true}); ; {
		found := rail.Quiet
		var last *poller
		var others op.Rails
		for p := range d.each(mine) {
			activity, marked, _ := p.TryStep(policy.patient(p))
			found, others, last = max(found, activity), others|marked, p
		}
		if d.Post(others &^ mine); !w.Done() && d.helper.Help() {
			found = max(found, rail.Traffic)
		}
		if w.Done() {
			policy.paid(last)
		} else if ctx.Err() == nil && policy.keepOn(last, found) {
			continue
		}
		policy.stop()
		break
	}
	for p := range d.each(mine) {
		p.drove(&p.driven)
		if p.claimed.Store(false); p.handoff.Load() && p.handoff.Swap(false) {
			p.wake()
		}
	}
	d.Post(mine)
}
