package sdk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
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

	// Set under the progress lock too.
	route    worker.Route
	endpoint *worker.Endpoint // if it has its own
	address  *worker.Address  // otherwise
	receives []*post

	heard   bool // a packet has arrived on it, so it may carry work
	suspect bool // it faulted or lost a packet, and has not been heard since
	retired bool // it is down, and closed as far as it can be
	safe    bool // once retired: the peer can touch no memory through it

	ready           list.Link[*link]
	waiting, flying list.List[*post]
	packets         int // posts of each kind, waiting or flying
	pieces          int
	bytes           int // of those pieces

	signalling bool // a Signal is due, with these flags
	flags      wire.Flags

	stalledSince, retryAt     time.Duration // by now
	heardAt, sentAt, landedAt time.Duration // by Node.clock
}

// schedule has the device's next step look at the link.
func (l *link) schedule() {
	d := l.device
	if l.state != linkUp {
		return
	}
	if !l.ready.Linked() {
		d.ready.PushBack(&l.ready)
	}
	if l.stalledSince == 0 && deviceSet(d.node.dirty.Load())&d.bit == 0 {
		d.node.dirty.Or(uint64(d.bit))
	}
}

// signal sends the acknowledgement and the credit, unless a packet with data
// takes them first.
func (l *link) signal(flags wire.Flags) {
	if l.signalling {
		flags = (l.flags|flags)&wire.AckNow | l.flags&flags&wire.Heartbeat
	}
	l.signalling, l.flags = true, flags
	l.schedule()
}

// fault handles an error from the provider. A connection of the link's own is
// dead after one; a shared endpoint reconnects, losing what was in flight.
func (l *link) fault(err error) {
	switch {
	case l.state == linkDown || errors.Is(err, errDropped) || errors.Is(err, sys.FI_EAGAIN):
	case l.endpoint != nil:
		l.fail(err)
	case !l.peer.isForeign && !l.suspect:
		l.suspect = true
		l.peer.resend()
	}
}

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
	d.inFlight -= l.pieces
	d.expects.Store(d.inFlight > 0)
	if p.err == nil {
		p.linkFailed(l, cause)
	}
	for l.waiting.Len() > 0 {
		d.finish(l.waiting.Front().Value, cause)
	}
	if d.worker.Shared() != nil {
		for _, post := range l.flying.Values() {
			post.orphan = true
			d.orphans++
			if post.kind == postPiece {
				post.piece.orphaned(cause)
			}
		}
	}
	go l.retire(cause)
}

// retire closes a link that is down.
func (l *link) retire(cause error) {
	d, n := l.device, l.peer.node
	n.mu.Lock()
	whole, address := l.peer.err == nil && l.peer.lossCause == nil, l.address
	n.mu.Unlock()
	if whole {
		n.log.Warn("link down", "peer", l.peer, "device", d.info.Name, "reason", cause)
	}
	vanished := address != nil && !errors.Is(cause, ErrClosed) && !errors.Is(cause, ErrPeerLeft) && address.Vanished()
	safe := true
	d.exclusively(func() {
		if l.endpoint != nil {
			l.endpoint.Close()
			delete(d.endpoints, l.endpoint)
		}
		d.drain()
		n.mu.Lock()
		defer n.mu.Unlock()
		safe = l.address == nil || vanished || d.traits.Hardware
		// shm ends operations in order, so one that was answered may yet end, and
		// store its bytes, if it waits behind another peer's.
		if l.endpoint != nil || vanished && d.inFlight == 0 {
			for l.flying.Len() > 0 {
				d.finish(l.flying.Front().Value, cause)
			}
		}
		d.refill = slices.DeleteFunc(d.refill, func(p *post) bool { return p.link == l })
		for _, p := range l.receives {
			d.receives.Put(p.buffer)
			d.freePost(p)
		}
		l.receives = nil
		if l.address != nil {
			d.parting = append(d.parting, parting{l, l.address, n.clock})
		}
	})
	n.mu.Lock()
	l.retired, l.safe = true, safe
	l.peer.releaseIfRetired()
	n.unlockLater()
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
	address *worker.Address
	since   time.Duration
}

// partingGrace lets injected packets leave, and the peer's last ones arrive:
// shm crashes if an address is removed with work in flight.
const partingGrace = 500 * time.Millisecond

// tidy removes the addresses that nothing is in flight to, and posts the
// receives that were resting. It needs the progress lock.
func (d *device) tidy() {
	n := d.node
	var removable []*worker.Address
	n.mu.Lock()
	d.refill, d.resting = append(d.refill, d.resting...), d.resting[:0]
	d.parting = slices.DeleteFunc(d.parting, func(p parting) bool {
		if p.link.flying.Len() > 0 || n.clock-p.since < partingGrace {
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

// open starts to bring the link up. A link with an endpoint of its own is
// connected by the side that dials; the other side waits for the request.
func (l *link) open(name wire.Name, dial bool) {
	d, n := l.device, l.peer.node
	err := worker.CheckName(d.info.Provider, name)
	if err == nil && !d.exclusively(func() {
		if d.worker.Shared() != nil {
			err = l.insert(name)
		} else if dial {
			err = l.connect(name)
		}
	}) {
		err = ErrClosed
	}
	if err != nil {
		n.mu.Lock()
		l.fail(err)
		n.unlockLater()
	}
}

func (l *link) insert(name wire.Name) error {
	d, n := l.device, l.peer.node
	if old := d.worker.Displaced(name); old != nil {
		n.mu.Lock()
		for _, p := range n.peers {
			if slices.ContainsFunc(p.links, func(l *link) bool { return l.address == old }) {
				p.end(fmt.Errorf("%w: another process has taken its place", ErrPeerLost))
			}
		}
		n.mu.Unlock()
		old.Evict()
	}
	if d.traits.HostLocal {
		d.drain()
	}
	address, err := d.worker.Insert(name)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.state == linkDown {
		d.parting = append(d.parting, parting{l, address, n.clock})
		return nil
	}
	l.address, l.route, l.state = address, address.Route(), linkUp
	l.heard = l.heard || l.peer.isForeign
	l.schedule()
	return nil
}

// A connection request carries the id that the listener gave out, and the
// index of the link.
const requestSize = 8 + 2

func (l *link) connect(name wire.Name) error {
	request := binary.LittleEndian.AppendUint64(nil, uint64(l.peer.terms.Conn))
	endpoint, err := l.device.worker.Connect(name, binary.LittleEndian.AppendUint16(request, uint16(l.index)))
	if err != nil {
		return err
	}
	return l.adopt(endpoint)
}

// adopt gives the link its endpoint. It needs the progress lock.
func (l *link) adopt(endpoint *worker.Endpoint) (err error) {
	d, n := l.device, l.peer.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.state == linkDown {
		endpoint.Close()
		return nil
	}
	l.endpoint, l.route, d.endpoints[endpoint] = endpoint, endpoint.Route(), l
	l.receives, err = d.addReceives(l, endpoint)
	return err
}

// readEvents acts on connection events. It needs the progress lock.
func (d *device) readEvents() activity {
	found := quiet
	for range worker.MaxBatch {
		event, ok := d.worker.NextEvent()
		if !ok {
			break
		}
		found = traffic
		l, err := d.endpoints[event.Endpoint], event.Err
		if event.Request != nil {
			l, err = d.answer(event.Request)
		}
		if l == nil {
			continue
		}
		d.node.mu.Lock()
		if err != nil {
			l.fail(err)
		} else if event.Request == nil && l.state == linkOpening {
			l.state = linkUp
			l.signal(wire.AckNow)
		}
		d.node.mu.Unlock()
	}
	return found
}

// answer accepts a connection only for a link that a handshake has promised.
func (d *device) answer(request *worker.Request) (*link, error) {
	var l *link
	if len(request.Data) >= requestSize {
		id, index := wire.ConnID(binary.LittleEndian.Uint64(request.Data)), int(binary.LittleEndian.Uint16(request.Data[8:]))
		d.node.mu.Lock()
		if p := d.node.peers[id]; p != nil && index < len(p.links) {
			if promised := p.links[index]; promised.device == d && promised.state == linkOpening && promised.endpoint == nil {
				l = promised
			}
		}
		d.node.mu.Unlock()
	}
	if l == nil {
		request.Reject()
		return nil, nil
	}
	endpoint, err := request.Accept()
	if err != nil {
		return l, err
	}
	return l, l.adopt(endpoint)
}
