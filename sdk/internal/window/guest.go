package window

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Life is a guest's peer.
type Life interface {
	// Released reports whether it has ended, and its links are closed. It needs the peer's lock.
	Released() bool
	// WritesDrained reports whether no write of its can land any more, once it has ended. It
	// may take long, and needs no lock.
	WritesDrained() bool
}

// Guest is a peer as a user of this node's windows.
type Guest struct {
	*rma.Mover
	table *Table
	life  Life

	attached    map[wire.WindowID]*attachment
	drained     list.List[*attachment] // that wait for a link to be closed
	expected    list.List[*noticeWait] // for notices that it is to write
	diversions  diversions
	keepsHandle bool // it is set before the peer is released, and then never changes
}

// attachment is a guest's hold on a window.
type attachment struct {
	window *Window
	guest  *Guest

	// Under the guest's lock.
	key        device.Key  // on its first link
	admissions uint64      // its Attaches that were granted
	keyless    bool        // it was given no grants
	shared     bool        // it was given the handle of GPU memory
	recalled   bool        // it has been asked to let go
	told       wire.Writes // what it may do, as far as it knows
	draining   list.Link[*attachment]
	grants

	// Under the table's lock.
	place     list.Link[*attachment]
	suspended bool // it has been asked to stop using the keys, and has not answered
}

// Init readies a guest.
func (g *Guest) Init(m *rma.Mover, t *Table, life Life) { g.Mover, g.table, g.life = m, t, life }

// Attached returns the number of windows that it has.
func (g *Guest) Attached() int { return len(g.attached) }

// attachments returns them, oldest window first.
func (g *Guest) attachments() []*attachment {
	return slices.SortedFunc(maps.Values(g.attached), func(a, b *attachment) int { return cmp.Compare(a.window.ID, b.window.ID) })
}

// Serve acts on a request about a window. It answers now, or leaves that to a goroutine.
func (g *Guest) Serve(id wire.RequestID, r *wire.Request) {
	if r.Verb == wire.Attach {
		if w := g.table.find(r.Window); w != nil && w.Secret.Equal(wire.Secret{r.Args[0], r.Args[1]}) {
			g.serveAttach(w, id)
		} else {
			g.AnswerStatus(id, wire.NoWindow)
		}
		return
	}
	a := g.attached[r.Window]
	if a == nil {
		g.AnswerStatus(id, wire.NoWindow)
		return
	}
	switch w, err := a.window, a.window.Memory.Intact(); {
	case err != nil:
		g.AnswerError(id, err)
	case r.Verb == wire.Notify:
		g.AnswerStatus(id, g.serveNotify(w, Notice(r.Args[0])))
	case r.Verb == wire.Share:
		g.serveShare(a, id)
	case r.Verb == wire.Flush:
		g.serveFlush(w, id, int64(r.Args[0]), int64(r.Args[1]))
	default:
		g.serveAtomic(a, id, r)
	}
}

// ServeConfirm answers whether the keys of a window that the guest has still lead to its memory.
func (g *Guest) ServeConfirm(id wire.RequestID, window wire.WindowID) {
	status := wire.NoWindow
	g.table.mu.Lock()
	if a := g.attached[window]; a != nil && a.window.state != diverted {
		status = wire.OK
	}
	g.table.mu.Unlock()
	g.AnswerStatus(id, status)
}

func (g *Guest) serveAttach(w *Window, id wire.RequestID) {
	t := g.table
	t.mu.Lock()
	refused := w.state != open || g.Err() != nil
	parked, rekeyings := !refused && w.park(g, id), w.rekeyings
	if !refused && !parked {
		w.busy.Add()
	}
	t.mu.Unlock()
	if refused {
		g.AnswerStatus(id, wire.NoWindow)
	}
	if refused || parked {
		return
	}
	var grants []wire.Grant
	keyless, links := g.Keyless(w.Memory), g.linksFor(w)
	if !keyless {
		grants = w.knownGrants(g, links)
	}
	if keyless || grants != nil {
		g.admit(w, id, grants, rekeyings)
		w.busy.Done()
		return
	}
	t.Scheduler.Go(func() {
		defer w.busy.Done()
		t.Scheduler.Lock(&w.keys)
		grants, err := w.exposure.Grant(nil, g.Session, links)
		w.keys.Unlock()
		g.Lock()
		defer g.UnlockAndPost()
		if err != nil {
			g.AnswerError(id, err)
		} else {
			g.admit(w, id, grants, rekeyings)
		}
	})
}

// knownGrants returns one for each link, if that takes neither a registration nor a wait.
func (w *Window) knownGrants(g *Guest, links wire.LinkSet) (grants []wire.Grant) {
	if !w.keys.TryLock() {
		return nil
	}
	defer w.keys.Unlock()
	for _, l := range g.Links {
		grant, ok := w.exposure.Find(l.Rail)
		if !links.Has(l.Index) {
			grant = rma.Withheld(g.Session)
		} else if !ok {
			return nil
		}
		grants = append(grants, grant)
	}
	return grants
}

// admit hands the guest the keys that the window had after so many replacements. With none, it is keyless.
func (g *Guest) admit(w *Window, id wire.RequestID, grants []wire.Grant, rekeyings int) {
	t, a, info := g.table, g.attached[w.ID], w.describe()
	t.mu.Lock()
	outdated := w.writes != wire.WritesAllowed || w.rekeyings != rekeyings
	admitted := !outdated && w.state == open && g.Err() == nil && g.Intent() < op.Recalling && (a == nil || !a.recalled)
	if admitted && a == nil {
		a = &attachment{window: w, guest: g}
		a.place.Value, a.draining.Value = a, a
		w.guests.PushBack(&a.place)
	}
	if info.Keyless, info.Atomics = grants == nil, wire.AtomicsByOwner; admitted && !info.Keyless {
		info.Atomics, info.ServesWrites = t.atomicsFor(g), g.Traits.NoWrite && g.Has(wire.Serving)
	}
	if t.mu.Unlock(); w.Memory.Kind() == memory.GPU {
		info.Atomics, info.ServesWrites = wire.AtomicsNone, g.Traits.NoWrite && g.Has(wire.Serving)
	}
	switch {
	case outdated:
		g.serveAttach(w, id)
	case !admitted:
		g.AnswerStatus(id, wire.NoWindow)
	default:
		if g.attached == nil {
			g.attached = make(map[wire.WindowID]*attachment)
		}
		g.attached[w.ID], a.admissions, a.keyless = a, a.admissions+1, info.Keyless && (a.keyless || a.admissions == 0)
		if a.draining.Unlink(); len(grants) > 0 {
			a.key = keyOf(grants)
		}
		g.Answer(id, &wire.Reply{Value: info.Word(), Grants: grants})
		a.noteGrants(grants)
	}
}

func (g *Guest) serveFlush(w *Window, id wire.RequestID, offset, length int64) {
	if !w.Writable || op.CheckRange("window", offset, length, int64(w.Memory.Len())) != nil {
		g.AnswerStatus(id, wire.Denied)
		return
	}
	w.busy.Go(g.table.Scheduler, func() {
		err := w.Memory.Slice(int(offset), int(length)).Sync()
		g.Lock()
		defer g.UnlockAndPost()
		g.AnswerError(id, err)
	})
}

// NoteAnswer follows the guest's answer to a request about a window of this node's.
func (g *Guest) NoteAnswer(verb wire.Verb, id wire.WindowID) {
	a := g.attached[id]
	switch {
	case verb == wire.Revoke:
		if g.undivert(id); a != nil {
			a.drain()
		}
	case verb == wire.Suspend && a != nil:
		g.table.mu.Lock()
		a.suspended = false
		g.table.mu.Unlock()
		a.window.changed.Fire()
	}
}

// RecallAll asks the guest to give up its windows, and admits it to no more.
func (g *Guest) RecallAll(reason wire.Reason) {
	g.Intend(op.Recalling)
	for _, a := range g.attachments() {
		a.recall(reason)
	}
}

// stands reports whether the guest still has this attachment.
func (a *attachment) stands() bool { return a.guest.attached[a.window.ID] == a }

// recall asks the guest to stop using the window, once.
func (a *attachment) recall(reason wire.Reason) {
	if a.stands() && !a.recalled {
		a.recalled = true
		a.guest.AskUnwatched(wire.Request{Verb: wire.Revoke, Window: a.window.ID, Args: [6]uint64{uint64(reason)}})
	}
}

// ReceiveDetach follows the guest's word that it has given up so many of its attachments to a
// window. One more may be on its way to it. A guest that is recalled answers that instead.
func (g *Guest) ReceiveDetach(id wire.WindowID, body []byte) error {
	admissions, err := wire.ParseCount(body)
	if a := g.attached[id]; err == nil && a != nil && !a.recalled {
		if a.admissions -= admissions; a.admissions == 0 {
			a.drain()
		}
	}
	return err
}

// drain follows the guest's word that it is done with the window.
func (a *attachment) drain() {
	if !a.draining.Linked() {
		a.guest.drained.PushBack(&a.draining)
	}
	a.guest.DetachDrained()
}

// DetachDrained ends the attachments that the guest is done with, unless a link that has
// failed may still carry stray bytes: that lasts until it is closed.
func (g *Guest) DetachDrained() {
	for h, settled := g.Hazard(); settled && g.drained.Len() > 0; {
		g.drained.Front().Value.detach(h)
	}
}

// Release ends all that a peer had, which has ended and whose links are closed.
func (g *Guest) Release(h memory.Hazard) {
	for _, a := range g.attachments() {
		a.detach(h)
	}
	for id := range g.diversions.blanks {
		g.undivert(id)
	}
}

func (a *attachment) detach(h memory.Hazard) {
	g, w := a.guest, a.window
	if h != memory.Harmless && a.gated() && !a.writing() {
		h = memory.Harmless
	}
	byHandle := a.handleHazard()
	delete(g.attached, w.ID)
	a.draining.Unlink()
	g.table.mu.Lock()
	w.risk.Add(&g.Fate, byHandle)
	a.place.Unlink()
	a.suspended = false
	if !a.keyless {
		w.risk.Add(&g.Fate, h)
	}
	g.table.mu.Unlock()
	w.changed.Fire()
}

// with runs f under the guest's lock, if the attachment still stands. The caller holds no lock.
func (a *attachment) with(f func(g *Guest)) {
	a.guest.Lock()
	defer a.guest.Unlock()
	if a.stands() {
		f(a.guest)
	}
}
