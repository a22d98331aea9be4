package rail

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// retire closes a link that is down. renews says that its shared endpoint is to be replaced.
func (l *Link) retire(cause error, renews bool) {
	r := l.Rail
	l.owner.Lock()
	news, route := !l.peer.Doomed() && !l.OnTrial(), l.route
	l.owner.Unlock()
	if news {
		r.Table.Log.Warn("link down", "peer", l.owner.Name, "device", r.Info.Name, "reason", cause)
	}
	if route != nil {
		r.Exclusively(func() { l.close(cause, renews) })
	}
	if renews {
		r.endRenewal()
	}

	writing := l.Writing()
	l.owner.Lock()
	if l.state = Abandoned; route == nil || !r.Shared && !writing || renews || r.Hardware {
		l.state = Retired
	}
	l.peer.LinkRetired(l)
	l.owner.Unlock()
	if r.Fences && !renews {
		r.roster.changed.Fire()
		l.fence(cause)
	}
}

// close needs the rail's lock, as does all that follows but Tidy.
func (l *Link) close(cause error, renews bool) {
	r := l.Rail
	if !r.Shared {
		l.endReads()
		r.refill = slices.DeleteFunc(r.refill, func(s *slot) bool { return s.link == l })
		l.route.Close()
		if delete(r.owners, l.route); l.Writing() {
			r.writers = append(slices.DeleteFunc(r.writers, func(l *Link) bool { return !l.Writing() }), l)
		}
		// verbs may have left an event for it, which must not meet a new endpoint at its address.
		r.readEvents()
	}
	if r.drain(); renews {
		r.renew(cause)
	}
	r.hold(l.owner)
	if !r.Shared {
		for l.flying.Len() > 0 {
			r.finish(l.flying.Front().Value.slot, cause)
		}
	}
	for _, s := range l.receives {
		r.freeReceive(s)
	}
	if l.receives, r.batch.lastLink = nil, nil; l.width != narrow {
		l.width = narrow
		r.wideLinks--
	}
	if l.member.Unlink(); r.Shared {
		r.part(l, l.route)
	}
}

// maxFruitless is how many polls may pass a socket over: one serves a hundred, in turn.
const maxFruitless = 64

// endReads has the tcp provider end the link's reads itself, by finding the end of its
// socket. If libfabric 1.17 closes an endpoint while the answer to a read is half there,
// it frees the read's record twice, and other links' operations then share it.
func (l *Link) endReads() {
	if !l.reading() || !l.Socket.Valid() {
		return
	}
	l.Socket.Shut()
	// A provider that takes no more waits for a buffer for a message, and so is not inside an answer.
	for fruitless := 0; fruitless < maxFruitless && l.reading(); fruitless++ {
		unread := l.Socket.Unread()
		if l.Rail.drain(); l.Socket.Unread() < unread {
			fruitless = 0
		}
	}
}

// reading reports whether the device holds a chunk of the link's that brings bytes back.
func (l *Link) reading() bool {
	l.Rail.hold(l.owner)
	defer l.Rail.letGo()
	return slices.ContainsFunc(l.flying.Values(), func(p *Post) bool { return p.Kind != Packet && p.Kind != Write })
}

// parting is a retired link whose address is still in the shared endpoint's table.
type parting struct {
	link  *Link
	route device.Link
	since time.Duration
}

// partingGrace lets injected packets leave, and the peer's last ones arrive.
const partingGrace = 500 * time.Millisecond

func (r *Rail) part(l *Link, route device.Link) {
	r.parting = append(r.parting, parting{l, route, r.Table.Clock.Now()})
	r.untidy.Store(true)
}

// Tidy starts to remove the addresses that nothing is in flight to, and to post the receives that
// were resting. It reports whether there are any, and never enters the device.
func (r *Rail) Tidy() bool {
	untidy := r.untidy.Swap(false)
	if untidy {
		r.Table.Scheduler.Go(func() { r.Exclusively(r.tidy) })
	}
	return untidy
}

func (r *Rail) tidy() {
	r.refill, r.resting = append(r.refill, r.resting...), r.resting[:0]
	r.parting = slices.DeleteFunc(r.parting, func(p parting) bool {
		r.hold(p.link.owner)
		busy := p.link.Flying()
		if r.letGo(); busy || r.claimed(p.route) || r.Table.Clock.Now()-p.since < partingGrace {
			return false
		}
		r.drain()
		p.route.Close()
		return true
	})
	if len(r.parting) > 0 {
		r.untidy.Store(true)
	}
}
