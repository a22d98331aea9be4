package sdk

import (
	"context"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A lost peer's link on a shared endpoint cannot be closed, so its writes could land
// later, over another peer's that returned nil. Until that is ruled out, the windows that
// it could write to make other writers wait, and then refuse them. A device that checks
// keys rules it out by replacing the window's. Otherwise the peer must be seen to be done.

// lostWriter is an ended peer, and the keys that it may yet write under.
type lostWriter struct {
	peer   *Peer
	keys   []*strayKey
	review chan struct{} // asks for another look now
}

// strayKey is a lost writer's key to one window. It is under Node.mu.
type strayKey struct {
	writer *lostWriter
	window *Window
	// reaches has the writable windows of the region that share bytes with that one, itself included.
	reaches []*Window
	fenced  bool
}

// guard is a window's state toward lost writers. It is under Node.mu.
type guard struct {
	lost   map[*strayKey]wire.Writes
	writes wire.Writes // the strictest of those
	parked []attachRequest
	// rekeyings counts the replacements of its keys.
	rekeyings int
	// unsuspended has the peers that a replacement under way waits for, and is nil otherwise.
	unsuspended map[*Peer]struct{}
}

// attachRequest is an Attach that waits for the verdict on lost writers.
type attachRequest struct {
	peer  *Peer
	id    wire.RequestID
	since time.Duration // by now
}

// loseWriter follows the end of a peer. It needs Node.mu.
func (p *Peer) loseWriter() {
	if !p.links[0].device.shared || p.quiesced || p.node.closing {
		return
	}
	lw := &lostWriter{peer: p, review: make(chan struct{}, 1)}
	for w := range p.attached {
		if _, drained := w.drained[p]; w.rights != ReadWrite || drained {
			continue
		}
		key := &strayKey{writer: lw, window: w}
		for _, other := range w.region.windows.Values() {
			if other.rights == ReadWrite && !other.revoking && memory.Overlap(w.data, other.data) {
				key.reaches = append(key.reaches, other)
			}
		}
		if key.judge(wire.WritesHeld); len(key.reaches) > 0 {
			lw.keys = append(lw.keys, key)
		}
	}
	if len(lw.keys) > 0 {
		p.awaited = p.awaited || p.transport.traits.Listens // its hanging up is part of the proof
		go lw.run()
	}
}

// judge says what the key means for writes to the windows that it reaches, and forgets
// those that are being revoked. It needs Node.mu.
func (key *strayKey) judge(writes wire.Writes) {
	key.fenced = key.fenced || writes == wire.WritesAllowed
	key.reaches = slices.DeleteFunc(key.reaches, func(w *Window) bool {
		if key.fenced || w.revoking {
			w.judge(key, wire.WritesAllowed)
			return true
		}
		w.judge(key, writes)
		return false
	})
}

// judge tells the attached peers if that changes anything.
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
	if w.writes != before {
		for p := range w.peers {
			w.tellPermit(p, nil)
		}
	}
	w.unpark()
}

func (w *Window) tellPermit(p *Peer, grants []wire.Grant) {
	if p.terms.Features.Has(wire.Fencing) {
		var body [wire.MaxControlBody]byte
		p.frame(wire.Access, 0, uint64(w.id), (&wire.Permit{Writes: w.writes, Grants: grants}).Append(body[:0]))
	}
}

// park has an Attach wait if the window takes no new writer, and reports whether it did. It needs Node.mu.
func (w *Window) park(p *Peer, id wire.RequestID) bool {
	if w.writes == wire.WritesAllowed {
		return false
	}
	w.parked = append(w.parked, attachRequest{p, id, now()})
	for key := range w.lost {
		select {
		case key.writer.review <- struct{}{}:
		default:
		}
	}
	return true
}

// unpark serves the Attaches that need wait no more. It needs Node.mu.
func (w *Window) unpark() {
	if w.writes == wire.WritesAllowed {
		parked := w.parked
		w.parked = nil
		for _, r := range parked {
			w.serveAttach(r.peer, r.id)
		}
	}
}

// refuseParked fails the Attaches that came before a review which found no proof. It needs Node.mu.
func (w *Window) refuseParked(reviewed time.Duration) {
	w.parked = slices.DeleteFunc(w.parked, func(r attachRequest) bool {
		switch {
		case r.since > reviewed:
			return false
		case r.peer.terms.Features.Has(wire.Fencing):
			r.peer.answer(r.id, &wire.Reply{Status: wire.Quarantined})
		default:
			r.peer.answer(r.id, failedReply(errLostWriter))
		}
		return true
	})
}

// run looks, less and less often, until every window is safe or revoked.
func (lw *lostWriter) run() {
	p, n := lw.peer, lw.peer.node
	began, refused := now(), false
	n.waitAtMost(orphanGrace, func() bool { return p.released })
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		reviewed, drained := now(), p.writesDrained()
		verdict := wire.WritesHeld
		if reviewed-began >= orphanGrace {
			verdict = wire.WritesRefused
		}
		lw.keys = slices.DeleteFunc(lw.keys, func(key *strayKey) bool {
			if !drained && p.transport.traits.Hardware {
				key.window.rekey(key)
			}
			n.mu.Lock()
			defer n.unlockLater()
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
		if !refused && verdict == wire.WritesRefused {
			refused = true
			n.log.Warn("windows refuse writes until a lost writer is seen to be done", "peer", p, "windows", len(lw.keys))
		}
		select {
		case <-n.life.Done():
			return
		case <-lw.review:
		case <-time.After(pause):
		}
	}
}

// writesDrained reports whether no write of an ended peer's can land any more.
func (p *Peer) writesDrained() bool {
	p.node.mu.Lock()
	h, settled := p.hazard()
	p.node.mu.Unlock()
	return settled && !p.transport.traits.Hardware && (h == harmless || p.accessesArrived())
}

// accessesArrived reports whether all that an ended peer sent over its retired links is in.
func (p *Peer) accessesArrived() bool {
	n, traits := p.node, &p.transport.traits
	n.mu.Lock()
	gone, successor := p.gone, p.successor()
	n.mu.Unlock()
	switch {
	case traits.HostLocal && p.everyLink(func(l *link) bool { return l.address == nil || l.address.Vanished() }):
		return true
	case gone && traits.Listens && p.everyLink((*link).disconnected):
		return true
	case successor == nil || !gone && !successor.terms.Features.Has(wire.Fencing):
		return false
	}
	// Its node ends the old peer, if it has not, and the answer comes behind the last write.
	ctx, cancel := context.WithTimeout(n.life, n.patience())
	defer cancel()
	echo := wire.Request{Verb: wire.Echo, Args: [6]uint64{uint64(p.terms.Conn)}}
	return n.do(ctx, &Op{kind: opAttach, node: n, peer: successor}, func(o *op) { o.request = echo }).Err == nil
}

// forget ends another connection to the peer's node, which that has given up. It needs Node.mu.
func (p *Peer) forget(id wire.ConnID) {
	if old := p.node.peers[id]; old != nil && old != p && old.terms.Incarnation == p.terms.Incarnation {
		old.end(errExpelled)
	}
}

// successor returns a living peer that uses the same one connection as an ended one, or nil. It needs Node.mu.
func (p *Peer) successor() *Peer {
	for _, other := range p.node.peers {
		if other.established && other.terms.Incarnation == p.terms.Incarnation && len(p.links) == 1 && len(other.links) == 1 &&
			other.links[0].device == p.links[0].device && other.links[0].port == p.links[0].port {
			return other
		}
	}
	return nil
}
