package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

// Network joins devices of one profile, each to all. It fails its world if one is misused.
type Network struct {
	world     *World
	profile   Profile
	endpoints map[string]*endpoint // by name
	devices   []*Device
	// Counts says what has befallen the traffic, so that a test can tell that its faults struck.
	Counts Counts
}

// Counts counts transits.
type Counts struct{ Delivered, Reordered, Lost, Duplicated, Reset, Refused int }

// Add adds other's counts to c's.
func (c *Counts) Add(other Counts) {
	*c = Counts{
		c.Delivered + other.Delivered, c.Reordered + other.Reordered, c.Lost + other.Lost,
		c.Duplicated + other.Duplicated, c.Reset + other.Reset, c.Refused + other.Refused,
	}
}

// NewNetwork returns one with no devices.
func (w *World) NewNetwork(p Profile) *Network {
	return &Network{world: w, profile: p, endpoints: make(map[string]*endpoint)}
}

// endpoint takes receives, and is where posts come from.
type endpoint struct {
	device     *Device
	closed     bool
	receives   []device.Post
	unexpected [][]byte
	paths      map[*endpoint]*path
	link       *link // that owns it, unless it is shared
}

// path is the way from one endpoint to another.
type path struct {
	transits []*transit // oldest first
	last     time.Duration
}

// flight is a post from its start until the network is done with it.
type flight struct {
	post     device.Post
	from, to *endpoint
	// reported says that it has had its completion or needs none, and over that it has no more effect.
	reported, over bool
}

// transit is a flight on its way out, or back.
type transit struct {
	flight *flight
	land   func()
}

// headerSize is what a transit weighs beside its payload.
const headerSize = 64

// travel has land called at the other endpoint's device, unless the flight is over by then.
func (n *Network) travel(f *flight, from, to *endpoint, size int, land func()) {
	w, d := n.world, from.device
	if d.state == unplugged {
		return
	}
	if d.busyUntil = max(d.busyUntil, w.now); d.Rate > 0 {
		d.busyUntil += time.Duration(size+headerSize) * time.Second / time.Duration(d.Rate)
	}
	p := from.paths[to]
	if p == nil {
		p = new(path)
		from.paths[to] = p
	}
	at := d.busyUntil + d.Latency + w.UpTo(d.Jitter)
	if n.profile.Ordered {
		at = max(at, p.last)
	}
	t := &transit{f, land}
	p.last, p.transits = at, append(p.transits, t)
	var arrive func()
	arrive = func() {
		if cut := max(d.cutUntil, to.device.cutUntil); cut > w.now {
			w.After(cut-w.now+w.UpTo(d.Jitter), arrive)
			return
		}
		i := 0
		if !n.profile.Ordered {
			i = slices.Index(p.transits, t)
			n.Counts.Reordered += min(i, 1)
		}
		next := p.transits[i]
		p.transits = slices.Delete(p.transits, i, i+1)
		n.Counts.Delivered++
		to.device.take(next)
	}
	w.After(at-w.now, arrive)
}

// start sends a post on its way.
func (n *Network) start(f *flight) {
	size := len(f.post.Local)
	switch f.post.Verb {
	case device.Send:
		n.send(f)
		return
	case device.Read:
		size = 0
	}
	n.travel(f, f.from, f.to, size, func() { n.serve(f) })
}

func (n *Network) send(f *flight) {
	d, packet, copies := f.from.device, bytes.Clone(f.post.Local), 1
	switch {
	case n.profile.Ordered:
		f.report(nil) // it is in the socket
	case n.world.Chance(d.Loss):
		n.Counts.Lost++
		f.end(nil)
		return
	case n.world.Chance(d.Duplication):
		n.Counts.Duplicated++
		copies++
	}
	for i := range copies {
		if i > 0 {
			f = &flight{from: f.from, to: f.to, reported: true}
		}
		f := f
		n.travel(f, f.from, f.to, len(packet), func() {
			if f.to.closed {
				n.refuse(f, sys.FI_ECONNREFUSED)
				return
			}
			f.to.deliver(packet)
			if f.reported {
				f.end(nil)
			} else {
				n.answer(f, nil, nil)
			}
		})
	}
}

// serve carries out RMA at its target.
func (n *Network) serve(f *flight) {
	p, target := &f.post, f.to.device
	if f.to.closed {
		// EFA holds a read from a dead device for minutes, unless it is of nothing.
		if !n.profile.Probes || p.Verb != device.Read || len(p.Local) == 0 {
			n.refuse(f, sys.FI_ECONNREFUSED)
		}
		return
	}
	size, access := len(p.Local), device.RemoteRead
	switch p.Verb {
	case device.Write:
		access = device.RemoteWrite
	case device.FetchAtomic:
		size, access = int(p.Atomic.Width), device.RemoteRead|device.RemoteWrite
	}
	memory, ok := target.resolve(p.Key, p.Address, size, access)
	switch {
	case !ok && size > 0:
		n.refuse(f, sys.FI_EACCES)
	case p.Verb == device.Write && !f.from.device.knows(p):
		if !f.from.device.fenced(p) { // as it is beside a read of its region, on a link that is down
			n.world.Failf("the source of a write was deregistered in flight")
		}
		n.refuse(f, sys.FI_EINVAL)
	case p.Verb == device.Write:
		target.store(memory, p.Local)
		n.answer(f, nil, nil)
	case p.Verb == device.Read:
		target.settleWrites()
		n.answer(f, bytes.Clone(memory), nil)
	default:
		target.settleWrites()
		n.answer(f, applyAtomic(p, memory), nil)
	}
}

// refuse fails a flight from the far end. That breaks a stream.
func (n *Network) refuse(f *flight, errno sys.Errno) {
	if !n.profile.Ordered {
		n.answer(f, nil, &device.Fault{Errno: errno})
		return
	}
	n.travel(f, f.to, f.from, 0, func() { n.reset(f.from, f.to) })
}

// answer sends the outcome back, with the bytes for the post's own memory.
func (n *Network) answer(f *flight, data []byte, err error) {
	n.travel(f, f.to, f.from, len(data), func() {
		switch {
		case len(data) == 0:
		case f.from.device.knows(&f.post):
			copy(f.post.Local, data)
		case n.profile.Fences:
			err = &device.Fault{Errno: sys.FI_EINVAL}
		default:
			n.world.Failf("the target of a read was deregistered in flight")
		}
		f.end(err)
	})
}

// reset fails what is under way between two endpoints, whether or not it has had its effect.
func (n *Network) reset(a, b *endpoint) {
	err := &device.Fault{Errno: sys.FI_ECONNRESET}
	for _, e := range [][2]*endpoint{{a, b}, {b, a}} {
		d := e[0].device
		for _, f := range slices.Clone(d.flights) {
			if f.from == e[0] && f.to == e[1] {
				n.Counts.Reset++
				f.end(err)
			}
		}
		if l := e[0].link; l != nil && !e[0].closed {
			l.breakOff(err)
		}
	}
}

func (f *flight) report(err error) {
	if !f.reported {
		f.reported = true
		f.from.device.complete(device.Completion{Context: f.post.Context, Err: err})
	}
}

func (f *flight) end(err error) {
	f.report(err)
	f.over = true
	d := f.from.device
	d.flights = slices.DeleteFunc(d.flights, func(other *flight) bool { return other == f })
}

// deliver puts a packet in a receive, or keeps it for the next one.
func (e *endpoint) deliver(packet []byte) {
	if len(e.receives) == 0 {
		e.unexpected = append(e.unexpected, packet)
		return
	}
	post := e.receives[0]
	e.receives = e.receives[1:]
	c := device.Completion{Context: post.Context, Len: copy(post.Local, packet)}
	if c.Len < len(packet) {
		c.Err = &device.Fault{Errno: sys.FI_ETRUNC}
	}
	e.device.complete(c)
}

func (e *endpoint) receive(post *device.Post) {
	if e.receives = append(e.receives, *post); len(e.unexpected) > 0 {
		packet := e.unexpected[0]
		e.unexpected = e.unexpected[1:]
		e.deliver(packet)
	}
}

// close ends the endpoint's posts with no completion. Packets that have left still arrive.
func (e *endpoint) close() {
	d := e.device
	for _, post := range e.receives {
		delete(d.posted, post.Context)
	}
	e.closed, e.receives, e.unexpected = true, nil, nil
	for _, f := range slices.Clone(d.flights) {
		if f.from != e {
			continue
		}
		if !f.reported {
			delete(d.posted, f.post.Context)
		}
		if f.reported = true; f.post.Verb != device.Send {
			f.end(nil)
		}
	}
}
