package sim

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

type linkState uint8

const (
	connected linkState = iota
	connecting
	broken
)

// link is a [device.Link].
type link struct {
	from, to *endpoint
	state    linkState
	holders  int
}

// OpenLink implements [device.Device].
func (d *Device) OpenLink(name wire.Name, hello []byte) (device.Link, error) {
	to := d.network.endpoints[string(name)]
	if to == nil {
		return nil, errors.New("no simulated device ever had that name")
	}
	if !d.network.profile.Shared {
		l := d.newConnection(to)
		r := &request{caller: l, device: to.device, hello: bytes.Clone(hello)}
		l.signal(func() {
			if to.closed {
				r.Reject()
			} else {
				to.device.tell(device.Event{Request: r})
			}
		})
		return l, nil
	}
	i := slices.IndexFunc(d.links, func(l *link) bool { return l.to == to })
	if i < 0 {
		i, d.links = len(d.links), append(d.links, &link{from: d.endpoint, to: to})
	}
	d.links[i].holders++
	return d.links[i], nil
}

func (d *Device) newConnection(to *endpoint) *link {
	l := &link{from: d.newEndpoint(), to: to, state: connecting, holders: 1}
	l.from.link, d.links = l, append(d.links, l)
	return l
}

// signal has land called at the other end, behind all that was sent before.
func (l *link) signal(land func()) {
	l.from.device.network.travel(new(flight), l.from, l.to, 0, land)
}

func (l *link) breakOff(err error) {
	if l.state != broken {
		l.state = broken
		l.from.device.tell(device.Event{Link: l, Err: err})
	}
}

// Close implements [device.Link].
func (l *link) Close() {
	d := l.from.device
	if l.holders--; l.holders > 0 {
		return
	}
	d.links = slices.DeleteFunc(d.links, func(other *link) bool { return other == l })
	if !d.network.profile.Shared {
		l.from.close()
		l.signal(func() { d.network.reset(l.from, l.to) })
	} else if slices.ContainsFunc(d.flights, func(f *flight) bool { return f.post.Link == l && !f.reported }) {
		d.network.world.Failf("an address was removed with a post in flight to it")
	}
}

// request is a [device.Request].
type request struct {
	caller *link
	device *Device
	hello  []byte
}

func (r *request) Hello() []byte { return r.hello }

func (r *request) Accept() (device.Link, error) {
	l := r.device.newConnection(r.caller.from)
	l.state, r.caller.to = connected, l.from
	r.device.tell(device.Event{Link: l})
	l.signal(func() {
		if r.caller.from.closed {
			r.caller.signal(func() { r.device.network.reset(l.from, l.to) })
		} else if r.caller.state == connecting {
			r.caller.state = connected
			r.caller.from.device.tell(device.Event{Link: r.caller})
		}
	})
	return l, nil
}

func (r *request) Reject() {
	r.device.network.travel(new(flight), r.device.endpoint, r.caller.from, 0, func() {
		r.caller.breakOff(&device.Fault{Errno: sys.FI_ECONNREFUSED})
	})
}

func (d *Device) tell(e device.Event) {
	d.events = append(d.events, e)
	d.signal()
}

// NextEvent implements [device.Device].
func (d *Device) NextEvent() (e device.Event, ok bool) {
	if ok = len(d.events) > 0; ok {
		e, d.events = d.events[0], d.events[1:]
	}
	return e, ok
}
