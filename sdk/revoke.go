package sdk

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errUnstoppable = fmt.Errorf("%w: a peer that had the window's key was lost or is not Weft, and on this "+
	`endpoint what it has begun cannot be stopped; on tcp and verbs, Weft's own peers have no such limit with endpoint = "auto"`, ErrQuarantined)

// Revoke closes the window. Once it returns nil, no remote access touches the memory.
//
// Each attached peer is told, and fails its new operations with [ErrRevoked]. A transfer that
// is wholly in flight finishes. One that has bytes yet to post fails too, with
// [ErrOutcomeUnknown] if it had begun: a part of such a write may be in the window.
//
// Revoke waits for each peer's answer, and one that stays silent is lost, as any is. It does not
// wait for a peer that has called [Remote.Detach]. Nor does it wait beyond 50 ms for a
// read-only window on tcp, if the peer has one link of its own and has taken the bytes that it
// asked for: that peer stays connected, and its reads that had not ended fail.
//
// If a lost peer's link cannot be closed, as on a tcp RDM endpoint, Revoke returns
// [ErrQuarantined]: see [Window.Freed]. If ctx ends first, revoking goes on, and a later
// call waits for it again.
func (w *Window) Revoke(ctx context.Context) error {
	w.beginRevoke()
	select {
	case <-w.revoked:
		return w.err
	default:
	}
	select {
	case <-w.revoked:
		return w.err
	case <-ctx.Done():
		e := opError("revoke", "", ctx.Err())
		e.started = true
		return e
	}
}

// Freed is closed once the window is revoked and no remote access can touch its memory: as
// Revoke returns nil, or some time after [ErrQuarantined], as for [Region.Freed].
func (w *Window) Freed() <-chan struct{} { return w.freed }

func (w *Window) beginRevoke() {
	n := w.region.node
	n.mu.Lock()
	defer n.unlock()
	if w.revoking {
		return
	}
	w.revoking = true
	for p := range w.peers {
		w.recall(p, wire.Withdrawn)
	}
	if len(w.peers) > 0 && w.rights == ReadOnly && w.exports == 0 {
		w.busy.Go(w.divert)
	}
	go w.finishRevoke()
}

// recall asks an attached peer to stop using the window, once. It needs Node.mu.
func (w *Window) recall(p *Peer, reason wire.Reason) {
	if p.attached[w] {
		return
	}
	p.attached[w] = true
	p.askUnwatched(wire.Request{Verb: wire.Revoke, Window: w.id, Args: [6]uint64{uint64(reason)}})
}

// receiveDetach follows a peer's word that it has given up so many of its attachments to a
// window. One more may be on its way to it. A peer that is recalled answers that instead.
// It needs Node.mu.
func (p *Peer) receiveDetach(window wire.WindowID, body []byte) error {
	admissions, err := wire.ParseCount(body)
	w := p.node.windows[window]
	if recalled, attached := p.attached[w]; err == nil && attached && !recalled {
		if w.peers[p] -= admissions; w.peers[p] == 0 {
			w.receiveDrained(p)
		}
	}
	return err
}

// receiveDrained follows a peer's word that it is done with the window. It needs Node.mu.
func (w *Window) receiveDrained(p *Peer) {
	if _, attached := w.peers[p]; !attached {
		return
	}
	if w.drained == nil {
		w.drained = make(map[*Peer]struct{})
	}
	w.drained[p] = struct{}{}
	w.deserted()
}

// deserted detaches the peers that have drained, and reports whether none is
// left. A link that has failed may carry stray bytes until it is closed.
func (w *Window) deserted() bool {
	for p := range w.drained {
		if h, settled := p.hazard(); settled {
			w.detach(p, h)
		}
	}
	return len(w.peers) == 0
}

// awaitDeserted waits for the peers to give the window up. On a slow link that goes
// on for as long as what they may have had in flight keeps moving.
func (w *Window) awaitDeserted() bool {
	n := w.region.node
	first, last := make(map[*Peer]uint64), make(map[*Peer]uint64)
	for {
		moving := false
		n.mu.Lock()
		for p := range w.peers {
			moved := p.moved()
			if _, seen := first[p]; !seen {
				first[p], moving = moved, true
			} else if moved >= last[p]+minMoved && moved-first[p] <= 2*maxLinkBytes*uint64(len(p.links)) {
				moving = true
			}
			last[p] = moved
		}
		deserted := w.deserted()
		n.mu.Unlock()
		if deserted || !moving {
			return deserted
		}
		n.waitAtMost(n.patience(), w.deserted)
	}
}

func (w *Window) finishRevoke() {
	n := w.region.node
	if !w.awaitDeserted() {
		n.mu.Lock()
		for _, p := range slices.Collect(maps.Keys(w.peers)) {
			p.end(fmt.Errorf("%w: it did not give up a revoked window", ErrPeerLost))
		}
		n.unlockLater()
		n.waitAtMost(stuckLimit, w.deserted)
	}

	n.mu.Lock()
	for p := range w.peers {
		w.detach(p, active)
		w.risk.lasting = true // its link is stuck, whatever becomes of it
	}
	if w.exports > 0 && !w.exportsFenced {
		w.risk.lasting = true
	}
	delete(n.windows, w.id)
	w.notices.fail(n, ErrRevoked)
	n.unlockLater()

	w.busy.Wait()
	w.keys.Lock()
	w.exposure.close()
	w.keys.Unlock()

	n.mu.Lock()
	defer n.unlockLater()
	r := w.region
	if r.risk.merge(w.risk); w.risk.hazard() != harmless && !n.unreachable {
		w.err = opError("revoke", "", errUnstoppable)
		n.quarantine.add(&quarantined{risk: &w.risk, size: len(w.data), within: r, free: func() { close(w.freed) }})
	} else {
		close(w.freed)
	}
	w.place.Unlink()
	close(w.revoked)
}

// detach needs Node.mu.
func (w *Window) detach(p *Peer, h hazard) {
	delete(w.peers, p)
	delete(w.drained, p)
	delete(p.attached, w)
	w.risk.add(p, h)
}
