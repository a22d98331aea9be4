package sdk

import (
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// open starts to bring the link up. A link with an endpoint of its own is
// connected by the side that dials; the other side waits for the request.
func (l *link) open(name wire.Name, dial bool) {
	d, n := l.device, l.peer.node
	err := ofi.CheckName(d.info.Provider, name)
	if err == nil && !d.exclusively(func() {
		if d.shared {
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
	if d.broken != nil {
		return fmt.Errorf("device %s has failed: %w", d.info.Name, d.broken)
	}
	if old := d.worker.Displaced(name); old != nil {
		n.displace(old)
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
		d.parting = append(d.parting, parting{l, address, n.clock()})
		return nil
	}
	l.address, l.route, l.state = address, address.Route(), linkUp
	if d.traits.Listens {
		l.port, _ = ofi.IP(name)
	}
	l.heard = l.heard || l.peer.isForeign
	l.schedule()
	l.peer.linkHeard()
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
func (l *link) adopt(endpoint *ofi.Endpoint) (err error) {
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
	for range ofi.MaxBatch {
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
		var socket descriptor.Socket
		if err == nil && event.Request == nil {
			socket = event.Endpoint.Socket()
		}
		d.node.mu.Lock()
		if err != nil {
			l.fail(err)
		} else if event.Request == nil && l.state == linkOpening {
			// Only the caller speaks first, so once it is answered it knows that it was heard.
			if l.state, l.socket = linkUp, socket; l.peer.calls {
				l.signal(wire.AckNow)
			}
			l.schedule()
			l.peer.linkHeard()
		}
		d.node.mu.Unlock()
	}
	return found
}

// answer accepts a connection only for a link that a handshake has promised.
func (d *device) answer(request *ofi.Request) (*link, error) {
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
