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

// Revoke closes the window. Once it returns nil, no remote access touches the
// memory. Each attached peer is told, fails its new operations with [ErrRevoked]
// and finishes those in flight; one that stays silent is lost, as any is.
//
// If a lost peer's link cannot be closed, as on a tcp RDM endpoint, Revoke
// returns [ErrQuarantined]. If ctx ends first, revoking goes on, and a later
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

// receiveRevoked follows a peer's word that it has drained. It needs Node.mu.
func (w *Window) receiveRevoked(p *Peer) {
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
		w.risk.hazard = active // its link is stuck, whatever becomes of it
	}
	if w.exports > 0 && !w.exportsFenced {
		w.risk.hazard = active
	}
	delete(n.windows, w.id)
	w.notices.fail(n, ErrRevoked)
	n.mu.Unlock()

	w.busy.Wait()
	w.keys.Lock()
	w.exposure.close()
	w.keys.Unlock()

	n.mu.Lock()
	defer n.unlockLater()
	r := w.region
	if r.risk.merge(w.risk); w.risk.hazard != harmless && !n.unreachable {
		w.err = opError("revoke", "", errUnstoppable)
	}
	r.windows = slices.DeleteFunc(r.windows, func(other *Window) bool { return other == w })
	close(w.revoked)
}

// detach needs Node.mu.
func (w *Window) detach(p *Peer, h hazard) {
	delete(w.peers, p)
	delete(w.drained, p)
	delete(p.attached, w)
	w.risk.add(p, h)
}
