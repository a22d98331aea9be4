package rail

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A request to connect carries the id that the listener gave out, and the index of the link.
const helloSize = 8 + 2

// Open starts to bring the link up, to the device with a name. dial is the id that the other side
// gave out if this side connects, and zero if it waits. The caller holds no lock.
func (l *Link) Open(name wire.Name, dial wire.ConnID) {
	r, err := l.Rail, l.Rail.Device.CheckName(name)
	if err == nil && (r.Shared || dial != 0) && !r.Exclusively(func() { err = l.open(name, dial) }) {
		err = op.ErrClosed
	}
	if err != nil {
		l.owner.Lock()
		l.Fail(err)
		l.owner.Unlock()
	}
}

// All that follows needs the rail's lock, except Rivals.

func (l *Link) open(name wire.Name, dial wire.ConnID) error {
	r := l.Rail
	if r.broken != nil {
		return fmt.Errorf("device %s has failed: %w", r.Info.Name, r.broken)
	}
	if d, ok := r.Device.(device.Displacer); ok {
		if old := d.Displaced(name); old != nil {
			for _, rival := range r.linksAt(old) {
				r.hold(rival.owner)
				rival.peer.End(fmt.Errorf("%w: another process has taken its place", op.ErrPeerLost))
			}
			r.letGo()
			d.Evict(old)
		}
	}
	hello := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint64(nil, uint64(dial)), uint16(l.Index))
	route, err := r.Device.OpenLink(name, hello)
	if err != nil {
		return err
	}
	if err = l.adopt(route); err == nil && r.Shared && l.state == Opening {
		if r.Listens {
			port, _ := name.IP()
			l.movePort(port)
		}
		l.up()
	}
	return err
}

// adopt gives the link its route, and returns with the peer locked.
func (l *Link) adopt(route device.Link) error {
	r := l.Rail
	r.hold(l.owner)
	down := l.IsDown()
	if !down {
		l.route = route
		l.Injector, _ = route.(device.Injector)
		l.Tap, _ = route.(device.Tap)
	}
	var err error
	switch r.letGo(); {
	case down && r.Shared:
		r.part(l, route)
	case down:
		route.Close()
	case r.Shared:
		r.links.PushBack(&l.member)
	default:
		r.links.PushBack(&l.member)
		r.owners[route] = l
		err = r.addReceives(l)
	}
	r.hold(l.owner)
	return err
}

func (l *Link) up() {
	l.state, l.Heard = Up, l.Heard || l.Foreign
	l.Schedule()
	l.peer.LinkUp(l)
}

// Rivals returns the links to a process that must be gone, if name is a living one's.
func (r *Rail) Rivals(name wire.Name) (links []*Link) {
	if d, ok := r.Device.(device.Displacer); ok && r.ReusesNames {
		r.Exclusively(func() {
			if old := d.Displaced(name); old != nil {
				links = r.linksAt(old)
			}
		})
	}
	return links
}

func (r *Rail) linksAt(route device.Link) []*Link {
	return slices.DeleteFunc(r.links.Values(), func(l *Link) bool { return l.route != route })
}

// readEvents acts on news of connections.
func (r *Rail) readEvents() Activity {
	found := Quiet
	for range device.MaxBatch {
		event, ok := r.Device.NextEvent()
		if !ok {
			break
		}
		found = Traffic
		if event.Request != nil {
			r.answer(event.Request)
		} else if l := r.owners[event.Link]; l != nil {
			l.connected(event.Err)
		}
		r.letGo()
	}
	return found
}

func (l *Link) connected(err error) {
	var socket descriptor.Socket
	if route, ok := l.route.(device.Socketed); ok && err == nil {
		socket = route.Socket()
	}
	if l.Rail.hold(l.owner); err != nil {
		l.Fail(err)
	} else if l.state == Opening {
		l.Socket = socket
		l.up()
	}
}

// answer accepts a connection only for a link that a handshake has promised.
func (r *Rail) answer(request device.Request) {
	var l *Link
	if hello := request.Hello(); len(hello) >= helloSize {
		l = r.Host.Link(wire.ConnID(binary.LittleEndian.Uint64(hello)), int(binary.LittleEndian.Uint16(hello[8:])))
	}
	promised := l != nil && l.Rail == r && l.route == nil
	if promised {
		r.hold(l.owner)
		promised = l.state == Opening
		r.letGo()
	}
	if !promised {
		request.Reject()
		return
	}
	route, err := request.Accept()
	if err == nil {
		err = l.adopt(route)
	}
	if r.hold(l.owner); err != nil {
		l.Fail(err)
	}
}
