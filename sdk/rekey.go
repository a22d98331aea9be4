package sdk

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// rekey fences a lost writer off on devices that check keys: the other peers there
// stop using the window's, the keys are closed, and those peers get new ones. That
// cannot be done while a peer that would not be told holds one.
func (w *Window) rekey(stray *strayKey) {
	n := w.region.node
	w.rekeying.Lock()
	defer w.rekeying.Unlock()

	n.mu.Lock()
	users := slices.DeleteFunc(slices.Collect(maps.Keys(w.peers)), func(p *Peer) bool { return p.err != nil || !p.transport.traits.Hardware })
	select {
	case <-w.revoked:
		stray.fenced = true // its keys are closed for good
	default:
	}
	if stray.fenced || w.revoking || w.exports > 0 || slices.ContainsFunc(users, func(p *Peer) bool { return !p.terms.Features.Has(wire.Fencing) }) {
		n.mu.Unlock()
		return
	}
	w.busy.Add(1)
	defer w.busy.Done()
	w.unsuspended = make(map[*Peer]struct{})
	for _, p := range users {
		w.unsuspended[p] = struct{}{}
		p.askUnwatched(wire.Request{Verb: wire.Suspend, Window: w.id})
	}
	n.unlockLater()
	n.waitAtMost(n.patience(), func() bool {
		maps.DeleteFunc(w.unsuspended, func(p *Peer, _ struct{}) bool { return p.err != nil })
		return len(w.unsuspended) == 0
	})

	w.keys.Lock()
	defer w.keys.Unlock()
	n.mu.Lock()
	for p := range w.unsuspended {
		p.end(fmt.Errorf("%w: it did not give up the key of a window", ErrPeerLost))
	}
	w.unsuspended = nil
	w.rekeyings++
	fenced, exported := append(slices.Collect(maps.Keys(w.lost)), stray), w.exports > 0
	n.unlockLater()
	if !exported {
		w.exposure.closeOnHardware()
	}
	for _, p := range users {
		w.regrant(p)
	}

	n.mu.Lock()
	defer n.unlockLater()
	for _, other := range fenced {
		if !exported && other.window == w && other.writer.peer.transport.traits.Hardware {
			other.judge(wire.WritesAllowed)
		}
	}
}

// regrant ends a peer's suspension. It needs the lock on the keys.
func (w *Window) regrant(p *Peer) {
	n := p.node
	n.mu.Lock()
	live := p.liveLinks()
	n.mu.Unlock()
	grants, err := w.exposure.grant(nil, p, live)

	n.mu.Lock()
	defer n.unlockLater()
	if _, attached := p.attached[w]; attached && err != nil {
		w.recall(p, wire.Withdrawn) // its next Attach is told why
	} else if attached {
		w.tellPermit(p, grants)
	}
}
