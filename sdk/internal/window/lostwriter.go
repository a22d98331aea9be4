package window

import (
	"context"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A lost peer's link on a shared endpoint cannot be closed, so its writes could land
// later, over another peer's that returned nil. Until that is ruled out, the windows that
// it could write to make other writers wait, and then refuse them. A device that checks
// keys rules it out by replacing the window's. Otherwise the peer must be seen to be done.

// lostWriter is an ended peer, and the keys that it may yet write under.
type lostWriter struct {
	guest  *Guest
	keys   []*strayKey
	review chan struct{} // asks for another look now
}

// strayKey is a lost writer's key to one window. It is under the table's lock.
type strayKey struct {
	writer *lostWriter
	window *Window
	// reaches has the writable windows of the region that share bytes with that one, itself included.
	reaches []*Window
	fenced  bool
}

// guard is a window's state toward lost writers. It is under the table's lock.
type guard struct {
	lost   map[*strayKey]wire.Writes
	writes wire.Writes // the strictest of those
	parked []attachRequest
	// rekeyings counts the replacements of its keys.
	rekeyings int
}

// attachRequest is an Attach that waits for the verdict on lost writers.
type attachRequest struct {
	guest *Guest
	id    wire.RequestID
	since time.Duration // by the scheduler
}

// Lose follows the end of the guest's peer, and reports whether windows wait to see it done.
func (g *Guest) Lose() (awaited bool) {
	t := g.table
	if !g.Traits.Shared && !g.Traits.HostLocal || g.Quiesced() || t.Closing() {
		return false
	}
	lw := &lostWriter{guest: g, review: make(chan struct{}, 1)}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range g.attachments() {
		w := a.window
		if !w.Writable || a.keyless || a.draining.Linked() || a.gated() && !a.writing() {
			continue
		}
		key := &strayKey{writer: lw, window: w}
		for _, other := range t.byRegion[w.Memory.Region()].Values() {
			if other.Writable && other.state == open && w.Memory.Overlaps(other.Memory) {
				key.reaches = append(key.reaches, other)
			}
		}
		if key.judge(wire.WritesHeld); len(key.reaches) > 0 {
			lw.keys = append(lw.keys, key)
		}
	}
	if len(lw.keys) == 0 {
		return false
	}
	t.Scheduler.Go(lw.run)
	return true
}

// judge says what the key means for writes to the windows that it reaches, and forgets
// those that are being revoked. It needs the table's lock, as do the next three.
func (key *strayKey) judge(writes wire.Writes) {
	key.fenced = key.fenced || writes == wire.WritesAllowed
	key.reaches = slices.DeleteFunc(key.reaches, func(w *Window) bool {
		if key.fenced || w.state != open {
			w.judge(key, wire.WritesAllowed)
			return true
		}
		w.judge(key, writes)
		return false
	})
}

// judge has the guests told if that changes anything.
func (w *Window) judge(key *strayKey, writes wire.Writes) {
	if w.lost == nil {
		w.lost = make(map[*strayKey]wire.Writes)
	}
	if w.lost[key] = writes; writes == wire.WritesAllowed {
		delete(w.lost, key)
	}
	before := w.writes
	w.writes = wire.WritesAllowed
	for _, writes := range w.lost {
		w.writes = max(w.writes, writes)
	}
	if w.writes == before {
		return
	}
	for _, a := range w.guests.Values() {
		a.guest.Hand(func() { a.tellPermit(nil) })
	}
	if w.writes == wire.WritesAllowed {
		for _, r := range w.parked {
			r.guest.Hand(func() { r.guest.serveAttach(w, r.id) })
		}
		w.parked = nil
	}
}

// park has an Attach wait if the window takes no new writer, and reports whether it did.
func (w *Window) park(g *Guest, id wire.RequestID) bool {
	if w.writes == wire.WritesAllowed {
		return false
	}
	w.parked = append(w.parked, attachRequest{g, id, w.table.Scheduler.Now()})
	for key := range w.lost {
		sched.Nudge(key.writer.review)
	}
	return true
}

// refuseParked fails the Attaches that came before a review which found no proof.
func (w *Window) refuseParked(reviewed time.Duration) {
	w.parked = slices.DeleteFunc(w.parked, func(r attachRequest) bool {
		if r.since > reviewed {
			return false
		}
		r.guest.Hand(func() {
			if r.guest.Has(wire.Fencing) {
				r.guest.AnswerStatus(r.id, wire.Quarantined)
			} else {
				r.guest.AnswerError(r.id, session.ErrLostWriter)
			}
		})
		return true
	})
}

// tellPermit tells the guest what it may do now, with its new grants unless those are nil. It needs the guest's lock.
func (a *attachment) tellPermit(grants []wire.Grant) {
	g, w := a.guest, a.window
	g.table.mu.Lock()
	writes := w.writes
	g.table.mu.Unlock()
	if a.stands() && g.Has(wire.Fencing) && (writes != a.told || grants != nil) {
		var body [wire.MaxControlBody]byte
		a.told = writes
		g.Frame(wire.Access, 0, uint64(w.ID), (&wire.Permit{Writes: writes, Grants: grants}).Append(body[:0]))
	}
}

// run looks, less and less often, until every window is safe or revoked.
func (lw *lostWriter) run() {
	g, t := lw.guest, lw.guest.table
	began, warned := t.Scheduler.Now(), false
	g.Await(context.Background(), op.OrphanGrace, g.life.Released)
	for pause := time.Millisecond; t.Life.Err() == nil; pause = min(2*pause, time.Second) {
		reviewed, drained := t.Scheduler.Now(), g.life.WritesDrained()
		verdict := wire.WritesHeld
		if reviewed-began >= op.OrphanGrace {
			verdict = wire.WritesRefused
		}
		lw.keys = slices.DeleteFunc(lw.keys, func(key *strayKey) bool {
			if !drained && g.Traits.Hardware {
				key.window.rekey(key)
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			key.fenced = key.fenced || drained
			key.judge(verdict)
			for _, w := range key.reaches {
				if verdict == wire.WritesRefused {
					w.refuseParked(reviewed)
				}
			}
			return len(key.reaches) == 0
		})
		if len(lw.keys) == 0 {
			return
		}
		if !warned && verdict == wire.WritesRefused {
			warned = true
			t.Log.Warn("windows refuse writes until a lost writer is seen to be done", "peer", g.Name, "windows", len(lw.keys))
		}
		t.Scheduler.Park(t.Life, lw.review, pause)
	}
}
