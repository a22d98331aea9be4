package sdk

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
)

// retire closes a link that is down.
func (l *link) retire(cause error) {
	d, n := l.device, l.peer.node
	n.mu.Lock()
	whole, address, orderly := l.peer.err == nil && l.peer.lossCause == nil, l.address, l.peer.quiesced || errors.Is(cause, ErrClosed)
	n.mu.Unlock()
	if whole {
		n.log.Warn("link down", "peer", l.peer, "device", d.info.Name, "reason", cause)
	}
	vanished := address != nil && !orderly && address.Vanished()
	safe := true
	d.exclusively(func() {
		if l.endpoint != nil {
			l.endReads()
			d.refill = slices.DeleteFunc(d.refill, func(p *post) bool { return p.link == l })
			l.endpoint.Close()
			delete(d.endpoints, l.endpoint)
			// verbs may have left an event for it, which must not meet a new endpoint at its address.
			d.readEvents()
		}
		if d.drain(); l.renews {
			d.renew(cause)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		safe = l.address == nil || l.renews || vanished || d.traits.Hardware
		// shm ends operations in order, so one that was answered may yet end, and
		// store its bytes, if it waits behind another peer's.
		// It also keeps them queued, and would crash on them without their address.
		queued := vanished && l.flying.Len() > 0
		if l.endpoint != nil || vanished && d.inFlight == 0 {
			for l.flying.Len() > 0 {
				d.finish(l.flying.Front().Value, cause)
			}
		}
		for _, p := range l.receives {
			d.receives.Put(p.buffer)
			d.freePost(p)
		}
		l.receives = nil
		if l.address != nil && !queued {
			d.parting = append(d.parting, parting{l, l.address, n.clock()})
		}
	})
	n.mu.Lock()
	l.retired, l.safe = true, safe
	d.renewing = d.renewing && !l.renews
	l.peer.releaseIfRetired()
	n.unlockLater()
	if d.traits.Fences && !l.renews {
		l.fence(cause)
	}
}

// maxFruitless is how many polls may pass a socket over: one serves a hundred, in turn.
const maxFruitless = 64

// endReads has the tcp provider end the link's reads itself, by finding the end of its
// socket. If libfabric 1.17 closes an endpoint while the answer to a read is half there,
// it frees the read's record twice, and other links' operations then share it.
// It needs the progress lock.
func (l *link) endReads() {
	n := l.peer.node
	n.mu.Lock()
	socket := l.socket
	n.mu.Unlock()
	if !socket.Valid() || !l.reading() {
		return
	}
	socket.Shut()
	// A provider that takes no more waits for a buffer for a message, and so is not inside an answer.
	for fruitless := 0; fruitless < maxFruitless && l.reading(); fruitless++ {
		unread := socket.Unread()
		if l.device.drain(); socket.Unread() < unread {
			fruitless = 0
		}
	}
}

// reading reports whether the provider holds a chunk of the link's that brings bytes back.
func (l *link) reading() bool {
	n := l.peer.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for at := l.flying.Front(); at != nil; at = at.Next() {
		if p := at.Value; p.chunk != nil && p.chunk.kind != chunkWrite {
			return true
		}
	}
	return false
}

// drain steps until the completion queue has been empty once, or has given up
// more than all that it held at the start.
func (d *device) drain() {
	d.node.mu.Lock()
	most := len(d.posts) - len(d.free) + 1
	d.node.mu.Unlock()
	for range most {
		if d.step(false); !d.worker.More() {
			return
		}
	}
}

// parting is a retired link whose address is still in the address vector.
type parting struct {
	link    *link
	address *ofi.Address
	since   time.Duration
}

// partingGrace lets injected packets leave, and the peer's last ones arrive:
// shm crashes if an address is removed with work in flight.
const partingGrace = 500 * time.Millisecond

// tidy removes the addresses that nothing is in flight to, and posts the
// receives that were resting. It needs the progress lock.
func (d *device) tidy() {
	n := d.node
	var removable []*ofi.Address
	n.mu.Lock()
	d.refill, d.resting = append(d.refill, d.resting...), d.resting[:0]
	d.parting = slices.DeleteFunc(d.parting, func(p parting) bool {
		if p.link.flying.Len() > 0 || n.clock()-p.since < partingGrace {
			return false
		}
		removable = append(removable, p.address)
		return true
	})
	d.tidying = false
	n.mu.Unlock()
	for _, address := range removable {
		d.drain()
		address.Release()
	}
}
