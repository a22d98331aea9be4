package sim

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

type deviceState uint8

const (
	working deviceState = iota
	// unplugged is cut off for good. Its own process may go on.
	unplugged
)

// Device is a [device.Device] on a network.
type Device struct {
	Conditions
	sleeper
	registrar

	network  *Network
	process  *Process
	state    deviceState
	name     wire.Name
	endpoint *endpoint // the one that has the name
	links    []*link
	pipes    []*pipe

	busyUntil, cutUntil time.Duration

	flights     []*flight
	posted      map[device.Context]bool
	arrived     []*transit // that wait for it to be polled
	events      []device.Event
	completions []device.Completion
	batch       []device.Completion
}

// NewDevice opens a device for a process.
func (n *Network) NewDevice(p *Process, c Conditions) *Device {
	d := &Device{Conditions: c, state: working, network: n, process: p, posted: make(map[device.Context]bool)}
	d.registrar = registrar{world: n.world, profile: &n.profile}
	d.init(p, func() bool { return len(d.arrived)+len(d.events)+len(d.completions) > 0 })
	n.devices = append(n.devices, d)
	d.listen()
	return d
}

func (d *Device) newEndpoint() *endpoint {
	return &endpoint{device: d, paths: make(map[*endpoint]*path)}
}

func (d *Device) listen() {
	d.name, d.endpoint = makeName(len(d.network.endpoints)), d.newEndpoint()
	d.network.endpoints[string(d.name)] = d.endpoint
}

// nameSize is that of EFA's names.
const nameSize = 32

func makeName(index int) wire.Name {
	name := make(wire.Name, nameSize)
	binary.BigEndian.PutUint64(name, uint64(index+1))
	return name
}

func checkName(name wire.Name) error {
	if len(name) != nameSize {
		return fmt.Errorf("a fabric address of %d bytes is not a simulated one, which has %d", len(name), nameSize)
	}
	return nil
}

// Cut holds up all that comes or goes for a time.
func (d *Device) Cut(pause time.Duration) { d.cutUntil = max(d.cutUntil, d.network.world.now+pause) }

// Reset fails what is under way between two devices. It ends their connections, if links have their own.
func (d *Device) Reset(other *Device) {
	for _, l := range slices.Clone(d.links) {
		if l.to.device == other {
			d.network.reset(l.from, l.to)
		}
	}
}

// Unplug cuts the device off for good, and nobody is told.
func (d *Device) Unplug() { d.state = unplugged }

// Kill is Unplug after a Reset with every other device, as when a process dies.
func (d *Device) Kill() {
	for _, p := range d.pipes {
		_ = p.CloseWrite() // it never fails
	}
	for _, other := range d.network.devices {
		if d.network.profile.Ordered {
			d.Reset(other)
		}
	}
	d.Unplug()
}

// take is the end of a transit.
func (d *Device) take(t *transit) {
	switch {
	case d.state == unplugged || t.flight.over:
	case d.network.profile.Hardware || d.closed:
		t.land()
	default:
		d.arrived = append(d.arrived, t)
		d.signal()
	}
}

func (d *Device) complete(c device.Completion) {
	d.completions = append(d.completions, c)
	d.signal()
}

// Capabilities implements [device.Device].
func (d *Device) Capabilities() *device.Capabilities { return &d.network.profile.Capabilities }

// Name implements [device.Device].
func (d *Device) Name() wire.Name { return d.name }

// CheckName implements [device.Device].
func (*Device) CheckName(name wire.Name) error { return checkName(name) }

// idleStep is how long a patient Run takes that starts and finds nothing. It is far longer than a real
// one, so that a spin has few, and never varies, since the engine takes a slower one for work.
const idleStep = 150 * time.Microsecond

// Run gives way between posting and reaping.
func (d *Device) Run(posts []device.Post, patient bool) []device.Completion {
	w := d.network.world
	if d.closed {
		w.Failf("a closed device was run")
	}
	for i := range posts {
		p := &posts[i]
		if p.Follows && posts[i-1].Err == device.ErrAgain || p.Verb != device.Receive && w.Chance(d.Refusal) { //nolint:errorlint // it is never wrapped here
			d.network.Counts.Refused++
			p.Err, p.MayInject = device.ErrAgain, false
		} else {
			p.Err = d.post(p)
		}
	}
	end := w.now
	if patient && !slices.ContainsFunc(posts, func(p device.Post) bool { return p.Verb != device.Receive && p.Err == nil }) {
		end += idleStep
	}
	if w.Chance(0.5) {
		d.process.Yield()
	}
	for d.serveArrived(); len(d.completions) == 0 && w.now < end; d.serveArrived() {
		d.awaitSignal(end - w.now)
	}
	count := min(len(d.completions), device.MaxBatch)
	if count > 1 && w.Chance(0.25) {
		count = 1 + w.IntN(count)
	}
	d.batch, d.completions = append(d.batch[:0], d.completions[:count]...), d.completions[count:]
	for _, c := range d.batch {
		delete(d.posted, c.Context)
		w.Note(uint64(c.Context.Slot)<<32 | uint64(c.Len))
	}
	return d.batch
}

func (d *Device) serveArrived() {
	for len(d.arrived) > 0 {
		t := d.arrived[0]
		if d.arrived = d.arrived[1:]; !t.flight.over {
			t.land()
		}
	}
}

func (d *Device) post(p *device.Post) error {
	n, from := d.network, d.endpoint
	l, _ := p.Link.(*link)
	if l != nil {
		from = l.from
	}
	if n.profile.Shared {
		from = d.endpoint
	}
	p.MayInject = p.MayInject && n.profile.Inject && p.Verb == device.Send
	switch {
	case d.posted[p.Context]:
		n.world.Failf("context %v was posted while it was in flight", p.Context)
	case from.closed || l != nil && l.holders == 0:
		n.world.Failf("a post was made on a closed endpoint or link")
	case !d.knows(p):
		n.world.Failf("%d bytes were posted that their descriptor does not cover", len(p.Local))
	case p.Verb == device.Send && len(p.Local) > n.profile.MaxMessage || p.Verb > device.Send && len(p.Local) > n.profile.MaxTransfer:
		n.world.Failf("a post of %d bytes is too large for the device", len(p.Local))
	case p.Verb != device.Receive && l.state == connecting:
		n.world.Failf("a post was made on a link that is not connected")
	case l != nil && l.state == broken:
		p.MayInject = false
		return &device.Fault{Errno: sys.FI_ENOTCONN}
	case p.Verb == device.Receive:
		d.posted[p.Context] = true
		from.receive(p)
	default:
		if !p.MayInject {
			d.posted[p.Context] = true
		}
		f := &flight{post: *p, from: from, to: l.to, reported: p.MayInject}
		d.flights = append(d.flights, f)
		n.start(f)
	}
	return nil
}

// More implements [device.Device].
func (d *Device) More() bool { return len(d.completions) > 0 }

// CloseEndpoint implements [device.Renewer].
func (d *Device) CloseEndpoint() { d.endpoint.close() }

// Renew implements [device.Renewer].
func (d *Device) Renew() error {
	d.listen()
	for _, l := range d.links {
		l.from = d.endpoint
	}
	return nil
}

// Close implements [device.Device].
func (d *Device) Close() error {
	d.endpoint.close()
	for _, l := range slices.Clone(d.links) {
		if !d.network.profile.Shared {
			l.Close()
		}
	}
	d.closeRegistrar()
	d.serveArrived()
	d.links, d.events, d.completions = nil, nil, nil
	return nil
}
