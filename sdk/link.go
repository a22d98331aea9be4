package sdk

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/flow"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

type linkState uint8

const (
	linkOpening linkState = iota
	linkUp
	linkDown // for good
)

// link is the way to a peer over one device: an endpoint of its own, or an
// address on the device's shared endpoint. It is under Node.mu.
type link struct {
	peer   *Peer
	device *device
	index  int
	state  linkState
	// siblings counts the peer's links on this device, this one included.
	siblings int

	// Set under the progress lock too.
	route    ofi.Route
	endpoint *ofi.Endpoint     // if it has its own
	address  *ofi.Address      // otherwise
	port     netip.AddrPort    // of that address, on tcp
	socket   descriptor.Socket // the provider's, if it is known
	receives []*post

	heard     bool // a packet has arrived on it, so it may carry work
	connected bool // to a foreign peer: a chunk has landed, so the provider has a connection
	suspect   bool // it faulted or lost a packet, and has not been heard since
	faults    int  // since then
	lossy     bool // it has dropped a packet for want of memory or a context
	renews    bool // it is down, and its shared endpoint is to be replaced
	retired   bool // it is down, and closed as far as it can be
	safe      bool // once retired: the peer can touch no memory through it

	ready           list.Link[*link]
	waiting, flying list.List[*post]
	packets         int // posts of each kind, waiting or flying
	chunks          int
	bytes           int         // of those chunks
	flow            flow.Window // if it is paced

	barriers, barriersPassed uint64

	signalling bool // a Signal is due, with these flags
	flags      wire.Flags

	// batchCut shortens its batches after EAGAIN, and wears off as posts are taken:
	// shm 1.17 takes some operations only one at a time.
	batchCut  int
	resetting bool // the provider must be polled once more after retryAt

	stalledSince, retryAt     time.Duration // by now
	heardAt, sentAt, landedAt time.Duration // by Node.clock, as are the next two
	askedAt                   time.Duration // for a sign of life
	movedAt                   time.Duration // when moved last grew by more than heartbeats
	moved                     uint64        // bytes on its socket
}

// schedule has the device's next step look at the link.
func (l *link) schedule() {
	d := l.device
	if l.state != linkUp {
		return
	}
	if !l.ready.Linked() {
		d.ready.PushBack(&l.ready)
	} else if l.stalledSince != 0 {
		return // it is tried again when its time comes
	}
	if deviceSet(d.node.dirty.Load())&d.bit == 0 {
		d.node.dirty.Or(uint64(d.bit))
	}
}

// signal sends the acknowledgement and the credit, unless a packet with data
// takes them first.
func (l *link) signal(flags wire.Flags) {
	if l.signalling {
		flags = (l.flags|flags)&wire.AckNow | l.flags&flags&(wire.Heartbeat|wire.Leads)
	}
	l.signalling, l.flags = true, flags
	l.schedule()
}

// fault handles an error from the provider. A connection of the link's own is
// dead after one; a shared endpoint reconnects, losing what was in flight.
// earlier says that the post was made on a connection that has been dropped since.
func (l *link) fault(err error, earlier bool) {
	switch {
	case l.state == linkDown || errors.Is(err, errDropped) || errors.Is(err, sys.FI_EAGAIN):
	case l.endpoint != nil:
		l.fail(err)
	case l.peer.isForeign:
		l.pause()
		if d := l.device; d.traits.Hardware && d.traits.UsesIP && l.address != nil && !earlier && !slices.Contains(d.faulted, l) {
			d.faulted = append(d.faulted, l)
		}
	case !l.suspect:
		l.suspect, l.faults = true, 1
		l.peer.resend()
		l.peer.probePorts(0)
		l.signal(wire.AckNow)
	case !l.device.traits.Hardware:
		l.faults++
	default:
		// A device does not reset and recover, so there is no need to wait for silence.
		if l.faults++; l.faults < maxLinkFaults {
			l.signal(wire.AckNow)
		} else if best := l.peer.leastLoaded(0); best != nil && !best.suspect {
			l.fail(err)
		}
	}
}

func (l *link) pause() { l.stalledSince, l.retryAt, l.resetting = now(), now()+resetPause, true }

// reconnect drops the connections on which foreign peers have refused an access. That must come before
// the next post, and once: dropping the connection that replaces one leaves the other side half connected.
// It needs the progress lock, and not Node.mu.
func (d *device) reconnect() {
	for _, l := range d.faulted {
		l.address.Reconnect()
		d.node.mu.Lock()
		for e := l.flying.Front(); e != nil; e = e.Next() {
			e.Value.dropped = true
		}
		l.pause()
		d.node.mu.Unlock()
	}
	d.faulted = nil
}

// resetPause keeps posts off a foreign peer's link after a fault. ofi_rxm looks
// for broken connections every 10 ms, and until then fails all that it is given.
const resetPause = 15 * time.Millisecond

// maxLinkFaults is how many posts in a row fail on a device before the link is
// given up for another that works.
const maxLinkFaults = 3

// errDropped ends a post that is wanted no more.
var errDropped = errors.New("dropped")

// fail takes the link down. Its work moves to the peer's other links, if any.
func (l *link) fail(cause error) {
	p, d := l.peer, l.device
	if l.state == linkDown {
		return
	}
	l.state = linkDown
	l.ready.Unlink()
	d.links, d.inFlight = d.links-1, d.inFlight-l.chunks
	d.expects.Store(d.inFlight > 0)
	if p.err == nil {
		p.linkFailed(l, cause)
	}
	for l.waiting.Len() > 0 {
		d.finish(l.waiting.Front().Value, cause)
	}
	if d.shared && l.mayRenew() {
		l.renews, d.renewing = true, true
	} else if d.shared {
		for _, post := range l.flying.Values() {
			post.orphan = true
			d.orphans++
			if post.chunk != nil && !post.chunk.mayFence(l) {
				post.chunk.orphaned(cause)
			}
		}
	}
	go l.retire(cause)
}
