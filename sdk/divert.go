package sdk

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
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

// diversions is a peer's diverted keys. It is under Node.mu.
type diversions struct {
	blanks map[wire.WindowID]*blank // until it answers each revocation
	told   sequence.Number          // follows the packet that has it confirm its reads
	paused bool                     // it has answered none since a grace ran out
}

// blank is the memory that a window's keys lead to while paused peers have them.
type blank struct {
	holders int // under Node.mu
	memory  *memory.Mapping
	keys    []ofi.Registration
}

// divert takes a window that is being revoked from the peers that do not answer, once no other is left.
func (w *Window) divert() {
	n := w.region.node
	var peers []*Peer
	every := func(holds func(*Peer) bool) func() bool {
		return func() bool {
			w.deserted()
			peers = slices.AppendSeq(peers[:0], maps.Keys(w.peers))
			return !slices.ContainsFunc(peers, func(p *Peer) bool { return !holds(p) })
		}
	}
	n.waitAtMost(answerGrace, every(func(p *Peer) bool { return p.diversions.paused }))
	b, divertible := &blank{holders: 1}, every((*Peer).divertible)
	_ = n.waitUntil(context.Background(), func() bool { // finishRevoke sees to it that none is left
		if !divertible() {
			return false
		}
		for _, p := range peers {
			p.divert(w.id, b)
		}
		return true
	})
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		b.letGo()
	}()
	if len(peers) == 0 || !w.passBarriers(peers) || !w.moveKeys(b) || !w.passBarriers(peers) {
		return
	}
	n.mu.Lock()
	defer n.unlockLater()
	for _, p := range peers {
		w.detach(p, harmless)
	}
}

// passBarriers sends one to each of the peers that is still attached, and reports whether all passed.
func (w *Window) passBarriers(peers []*Peer) (passed bool) {
	n := w.region.node
	barriers := make(map[*Peer]uint64)
	_ = n.waitUntil(context.Background(), func() bool {
		passed = true
		for _, p := range peers {
			l := p.links[0]
			if _, attached := w.peers[p]; !attached {
				continue
			}
			if !p.divertible() {
				passed = false
				return true
			}
			if barriers[p] == 0 && !p.diversions.told.After(p.sender.Next()) {
				barriers[p] = l.sendBarrier()
				n.wakeBackground(l.device.bit)
			}
			passed = passed && barriers[p] != 0 && l.barriersPassed >= barriers[p]
		}
		return passed
	})
	return passed
}

// moveKeys has the window's keys lead to b, where that can be done, and reports whether there was memory for it.
func (w *Window) moveKeys(b *blank) bool {
	var err error
	if b.memory, err = memory.Map(len(w.data)); err != nil {
		return false
	}
	n := w.region.node
	n.mu.Lock()
	w.diverted = true
	n.mu.Unlock()
	w.keys.Lock()
	defer w.keys.Unlock()
	for i := range w.exposure.keys {
		if key := &w.exposure.keys[i]; key.device.traits.Diverts {
			key.device.exclusively(func() {
				// If it fails, the key is closed all the same, and a late read resets its link.
				moved, _ := key.registration.Divert(b.memory.Data)
				b.keys = append(b.keys, moved)
			})
		}
	}
	return true
}

// All that follows needs Node.mu.

func (p *Peer) divertible() bool {
	l := p.links[0]
	return len(p.links) == 1 && l.device.traits.Diverts && l.state == linkUp && !l.lossy && p.lossCause == nil && p.terms.Features.Has(wire.Confirming)
}

// divert keeps b for the peer, which confirms its reads meanwhile.
func (p *Peer) divert(window wire.WindowID, b *blank) {
	d := &p.diversions
	if len(d.blanks) == 0 {
		p.frame(wire.Verify, 0, 1, nil)
		d.blanks, d.told = make(map[wire.WindowID]*blank), p.sender.Next()+sequence.Number(p.unsent.Len())
	}
	d.blanks[window], d.paused = b, true
	b.holders++
}

// undivert follows the peer's answer to a revocation, or its end.
func (p *Peer) undivert(window wire.WindowID) {
	d := &p.diversions
	d.paused = false
	if b := d.blanks[window]; b != nil {
		if delete(d.blanks, window); len(d.blanks) == 0 {
			p.frame(wire.Verify, 0, 0, nil)
		}
		b.letGo()
	}
}

func (b *blank) letGo() {
	if b.holders--; b.holders == 0 && b.memory != nil {
		go func() {
			for i := range b.keys {
				b.keys[i].Close()
			}
			b.memory.Close()
		}()
	}
}

// sendBarrier returns what barriersPassed will be once it has passed.
func (l *link) sendBarrier() uint64 {
	if pkt, err := l.peer.node.newPacket(l.device.packetSize); err == nil {
		pkt.barrier = true
		l.send(pkt, &wire.Header{Kind: wire.Signal})
		l.schedule()
	} else {
		l.lossy = true
	}
	l.barriers++
	return l.barriers
}
