package window

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// rekey fences a lost writer off on devices that check keys: the other guests there
// stop using the window's, the keys are closed, and those guests get new ones. That
// cannot be done while a guest that would not be told holds one. The caller holds no lock.
func (w *Window) rekey(stray *strayKey) {
	t := w.table
	t.Scheduler.Lock(&w.rekeying)
	defer w.rekeying.Unlock()

	var users []*attachment // no other is admitted while the stray key stands
	deaf := false
	for _, a := range w.attachments() {
		a.with(func(g *Guest) {
			if g.Err() == nil && g.Traits.Hardware && !a.keyless {
				users, deaf = append(users, a), deaf || !g.Has(wire.Fencing)
			}
		})
	}
	t.mu.Lock()
	stray.fenced = stray.fenced || sched.Closed(w.revoked) // its keys are closed for good
	possible := !stray.fenced && w.state == open && w.exports.count == 0 && !deaf
	if possible {
		w.busy.Add()
	}
	t.mu.Unlock()
	if !possible {
		return
	}
	defer w.busy.Done()
	w.suspend(users)

	t.Scheduler.Lock(&w.keys)
	defer w.keys.Unlock()
	t.mu.Lock()
	w.rekeyings++
	fenced, exported := append(slices.Collect(maps.Keys(w.lost)), stray), w.exports.count > 0
	t.mu.Unlock()
	if !exported {
		w.exposure.CloseOnHardware()
	}
	for _, a := range users {
		a.regrant()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range fenced {
		if !exported && other.window == w && other.writer.guest.Traits.Hardware {
			other.judge(wire.WritesAllowed)
		}
	}
}

// suspend has guests stop using the keys, and ends those that do not.
func (w *Window) suspend(users []*attachment) {
	t := w.table
	for _, a := range users {
		a.with(func(g *Guest) {
			t.mu.Lock()
			a.suspended = true
			t.mu.Unlock()
			g.AskUnwatched(wire.Request{Verb: wire.Suspend, Window: w.ID})
		})
	}
	silent := func(a *attachment) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return a.suspended
	}
	w.changed.Await(context.Background(), t.Scheduler, t.Patience(), func() bool { return !slices.ContainsFunc(users, silent) })
	for _, a := range users {
		a.with(func(g *Guest) {
			if silent(a) {
				g.End(fmt.Errorf("%w: it did not give up the key of a window", op.ErrPeerLost))
			}
		})
	}
}

// regrant ends a guest's suspension. It needs the lock on the keys.
func (a *attachment) regrant() {
	var links wire.LinkSet
	a.with(func(g *Guest) { links = a.linksToKeep() })
	grants, err := a.window.exposure.Grant(nil, a.guest.Session, links)
	a.with(func(*Guest) {
		if err != nil {
			a.recall(wire.Withdrawn) // its next Attach is told why
		} else {
			a.replaceGrants(grants)
		}
	})
}
