package window

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errUnstoppable = fmt.Errorf("%w: a peer that had the window's key was lost or is not Weft, and on this "+
	`endpoint what it has begun cannot be stopped; on tcp and verbs, Weft's own peers have no such limit with endpoint = "auto"`, op.ErrQuarantined)

// All in this file is called with no lock held.

// Revoke closes the window, and waits for that. If ctx ends first, revoking goes on.
func (w *Window) Revoke(ctx context.Context) error {
	w.BeginRevoke()
	if sched.Closed(w.revoked) || w.table.Scheduler.Park(ctx, w.revoked, sched.Forever) {
		return w.err
	}
	return ctx.Err()
}

// Freed is closed once the window is revoked and no remote access can touch its memory.
func (w *Window) Freed() <-chan struct{} { return w.freed }

// BeginRevoke is Revoke that does not wait.
func (w *Window) BeginRevoke() {
	t := w.table
	t.mu.Lock()
	if w.state != open {
		t.mu.Unlock()
		return
	}
	w.state = revoking
	guests, exported := w.guests.Values(), w.exports.count > 0
	t.mu.Unlock()
	for _, a := range guests {
		a.guest.Lock()
		a.recall(wire.Withdrawn)
		a.guest.UnlockAndPost()
	}
	if slices.ContainsFunc(guests, (*attachment).gated) {
		w.busy.Go(t.Scheduler, w.bar)
	}
	if len(guests) > 0 && !w.Writable && !exported {
		w.busy.Go(t.Scheduler, w.divert)
	}
	t.Scheduler.Go(w.finishRevoke)
}

// awaitDeserted reports whether no guest is left within limit.
func (w *Window) awaitDeserted(limit time.Duration) bool {
	var rails op.Rails
	for _, a := range w.attachments() {
		rails |= a.guest.Rails
	}
	w.table.Driver.Wake(rails)
	return w.changed.Await(context.Background(), w.table.Scheduler, limit, func() bool {
		w.table.mu.Lock()
		defer w.table.mu.Unlock()
		return w.guests.Len() == 0
	})
}

// awaitGuests waits for them to give the window up. On a slow link that goes
// on for as long as what they may have had in flight keeps moving.
func (w *Window) awaitGuests() bool {
	type carried struct{ first, last uint64 }
	seen := make(map[*Guest]carried)
	for {
		moving, guests := false, w.attachments()
		for _, a := range guests {
			a.with(func(g *Guest) {
				moved := g.SocketBytes()
				before, known := seen[g]
				if !known {
					before.first = moved
				}
				moving = moving || !known || moved >= before.last+session.MinMoved && moved-before.first <= 2*rail.MaxLinkBytes*uint64(len(g.Links))
				seen[g] = carried{before.first, moved}
			})
		}
		if !moving {
			return w.awaitDeserted(0)
		}
		if w.awaitDeserted(w.table.Patience()) {
			return true
		}
	}
}

func (w *Window) finishRevoke() {
	t, stuck := w.table, false
	if !w.awaitGuests() {
		for _, a := range w.attachments() {
			a.with(func(g *Guest) { g.End(fmt.Errorf("%w: it did not give up a revoked window", op.ErrPeerLost)) })
		}
		w.awaitDeserted(op.StuckLimit)
		for _, a := range w.attachments() {
			a.with(func(*Guest) { stuck = true; a.detach(memory.Active) }) // whatever becomes of its link
		}
	}
	t.mu.Lock()
	w.risk.Lasting = stuck || w.exports.count > 0 && !w.exports.fenced
	risk := w.risk
	delete(t.windows, w.ID)
	t.mu.Unlock()
	w.notices.fail(op.ErrRevoked)

	w.busy.Wait(t.Scheduler, sched.Forever)
	t.Scheduler.Lock(&w.keys)
	unfenced := w.exposure.Unfenced()
	w.exposure.Close()
	w.keys.Unlock()

	free := func() {
		unfenced.Close()
		close(w.freed)
	}
	if t.Quarantine.KeepWindow(w.Memory, risk, free) {
		w.err = errUnstoppable
	} else {
		free()
	}
	region := w.Memory.Region()
	t.mu.Lock()
	if w.place.Unlink(); t.byRegion[region].Len() == 0 {
		delete(t.byRegion, region)
	}
	t.mu.Unlock()
	close(w.revoked)
	region.EndLease()
}
