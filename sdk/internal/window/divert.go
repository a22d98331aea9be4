package window

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A paused peer cannot give a window up, and may read it as soon as it resumes. Closing the key
// would then reset its link. So on tcp the key of a read-only window is diverted instead:
//
//  1. The peer is told to confirm each read that lands from now on. A barrier shows that this
//     word is in the socket, ahead of the answer to any later read.
//  2. The key is moved to blank memory, and confirming a read under it fails.
//  3. A second barrier shows that the answers to earlier reads have left the window's memory.
//
// A barrier is a packet that completes once the socket has it. It does not pass a peer that
// is paused in the middle of a large read. Nothing shows whether one is in the middle of a write.

// answerGrace is how long a peer has to answer a revocation before it counts as paused.
const answerGrace = 50 * time.Millisecond

// diversions is a guest's diverted keys.
type diversions struct {
	blanks map[wire.WindowID]*blank // until it answers each revocation
	told   sequence.Number          // follows the packet that has it confirm its reads
	paused bool                     // it has answered none since a grace ran out
}

// blank is the memory that a window's keys lead to while paused peers have them.
type blank struct {
	holders atomic.Int32
	memory  *memory.Mapping
	keys    []device.Registration
}

// everyGuest reports whether something holds of them all, each under its lock.
func (w *Window) everyGuest(holds func(*Guest) bool) bool {
	all := true
	for _, a := range w.attachments() {
		a.with(func(g *Guest) { all = all && holds(g) })
	}
	return all
}

// divert takes a window that is being revoked from the peers that do not answer, once no other is left.
func (w *Window) divert() {
	s := w.table.Scheduler
	w.changed.Await(context.Background(), s, answerGrace, func() bool { return w.everyGuest(func(g *Guest) bool { return g.diversions.paused }) })
	// finishRevoke sees to it that none is left.
	w.changed.Await(context.Background(), s, sched.Forever, func() bool { return w.everyGuest((*Guest).divertible) })
	b, guests := new(blank), w.attachments()
	b.holders.Add(1)
	defer b.letGo(s)
	for _, a := range guests {
		a.with(func(g *Guest) { g.divert(w.ID, b) })
	}
	if len(guests) > 0 && passBarriers(guests) && w.moveKeys(b) && passBarriers(guests) {
		for _, a := range guests {
			a.with(func(*Guest) { a.detach(memory.Harmless) })
		}
	}
}

// passBarriers sends one to each of the guests that is still attached, and reports whether all passed.
func passBarriers(guests []*attachment) bool {
	for _, a := range guests {
		var barrier session.Barrier
		g, passed := a.guest, true
		g.Await(context.Background(), sched.Forever, func() bool {
			if !a.stands() {
				return true
			}
			if passed = g.divertible(); passed && barrier == 0 && g.Emitted(g.diversions.told) {
				barrier = g.SendBarrier()
			}
			return !passed || barrier != 0 && g.Passed(barrier)
		})
		if !passed {
			return false
		}
	}
	return true
}

// moveKeys has the window's keys lead to b, where that can be done, and reports whether there was memory for it.
func (w *Window) moveKeys(b *blank) bool {
	var err error
	if b.memory, err = memory.Map(w.Memory.Len()); err != nil {
		return false
	}
	w.table.mu.Lock()
	w.state = diverted
	w.table.mu.Unlock()
	w.table.Scheduler.Lock(&w.keys)
	defer w.keys.Unlock()
	b.keys = w.exposure.Divert(b.memory.Data)
	return true
}

func (g *Guest) divertible() bool {
	return len(g.Links) == 1 && g.Traits.Diverts && g.Links[0].State() == rail.Up && !g.Lossy() && !g.Doomed() && g.Has(wire.Confirming)
}

// divert keeps b for the guest, which confirms its reads meanwhile.
func (g *Guest) divert(window wire.WindowID, b *blank) {
	d := &g.diversions
	if len(d.blanks) == 0 {
		g.Frame(wire.Verify, 0, 1, nil)
		d.blanks, d.told = make(map[wire.WindowID]*blank), g.Position()
	}
	d.blanks[window], d.paused = b, true
	b.holders.Add(1)
}

// undivert follows the guest's answer to a revocation, or its end.
func (g *Guest) undivert(window wire.WindowID) {
	d := &g.diversions
	d.paused = false
	if b := d.blanks[window]; b != nil {
		if delete(d.blanks, window); len(d.blanks) == 0 {
			g.Frame(wire.Verify, 0, 0, nil)
		}
		b.letGo(g.table.Scheduler)
	}
}

func (b *blank) letGo(s sched.Scheduler) {
	if b.holders.Add(-1) == 0 && b.memory != nil {
		s.Go(func() {
			for i := range b.keys {
				b.keys[i].Close()
			}
			b.memory.Close()
		})
	}
}
