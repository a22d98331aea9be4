package shm

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// alwaysPolled is how many links are polled however quiet they are. Beyond that, one that has
	// been quiet for coolAfter polls asks for the bell instead, so idle peers cost a poll nothing.
	alwaysPolled = 8
	coolAfter    = 8192
	// socketsEvery paces the system call that looks at the sockets of a device that is awake.
	socketsEvery = 20 * time.Microsecond
)

// Device is one process's end of its links.
type Device struct {
	capabilities device.Capabilities
	name         wire.Name
	listener     int
	reserve      descriptor.Reserve
	beacon       *beacon
	life         *life
	sleeper

	// Under the rail's lock.
	links    map[int]*link // by socket
	polled   []*link
	polls    uint64
	waited   bool // this Run has polled in vain
	events   list.FIFO[device.Event]
	done     []device.Completion
	reaped   int // of done, by the last Run
	lookedAt time.Time
	sockets  [64]unix.EpollEvent
	mailbox  mailbox
	vectors  vectors

	// mu is a leaf. It guards what may be used at any time: registrations, and each link's keys.
	mu            sync.Mutex
	closed        bool
	registrations map[device.Key]*registration
	remote        int // how many of those allow remote access
	spare         *registration
	telling       []*link // that have records in their outbox
	mustTell      atomic.Bool
}

// Open opens a device.
func Open() (device.Device, error) {
	d := &Device{
		capabilities: device.Capabilities{
			Traits: traits.Of(config.SHM, config.EndpointRDM), MaxMessage: MaxMessage, MaxTransfer: MaxTransfer,
			TransmitDepth: Depth, ReceiveDepth: Depth, Contexts: 1 << 20, KeyMask: ^device.Key(0),
		},
		name: freshName(), links: make(map[int]*link), registrations: make(map[device.Key]*registration),
	}
	var err error
	if d.beacon, err = ownBeacon(); err != nil {
		return nil, err
	}
	if d.life, err = newLife(); err != nil {
		return nil, err
	}
	if err = d.open(); err != nil {
		d.life.close()
		return nil, err
	}
	sweep()
	if d.listener, err = listen(pathOf(d.name)); err == nil {
		err = d.watch(d.listener)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.reserve.Fill()
	return d, nil
}

// Capabilities implements device.Device.
func (d *Device) Capabilities() *device.Capabilities { return &d.capabilities }

// Name implements device.Device.
func (d *Device) Name() wire.Name { return slices.Clone(d.name) }

// CheckName implements device.Device.
func (d *Device) CheckName(name wire.Name) error { return CheckName(name) }

// Close implements device.Device.
func (d *Device) Close() error {
	for _, l := range d.links {
		l.Close()
	}
	d.mu.Lock()
	d.closed, d.registrations, d.remote = true, nil, 0
	d.mu.Unlock()
	d.reserve.Close()
	d.life.close()
	if d.listener >= 0 {
		_ = os.Remove(pathOf(d.name)) // someone may have cleaned the folder
		_ = unix.Close(d.listener)
	}
	return d.file.Close()
}

// Run implements device.Device.
func (d *Device) Run(posts []device.Post, patient bool) []device.Completion {
	if d.reaped > 0 {
		d.done, d.reaped = d.done[:copy(d.done, d.done[d.reaped:])], 0
	}
	for i := 0; i < len(posts); {
		i += posts[i].Link.(*link).post(posts[i:])
	}
	if d.readable.Load() {
		d.lookAtSockets()
	}
	if d.mustTell.Load() {
		d.collectOutboxes()
	}
	rounds := 1
	if patient {
		rounds = max(d.capabilities.Polls/max(len(d.polled), 1), 1)
	}
	for d.waited = false; rounds > 0 && len(d.done) < device.MaxBatch; rounds, d.waited = rounds-1, true {
		if d.pollLinks(); len(d.done) > 0 {
			break
		}
	}
	d.reaped = min(len(d.done), device.MaxBatch)
	return d.done[:d.reaped]
}

// More implements device.Device.
func (d *Device) More() bool {
	return len(d.done) > d.reaped || d.reaped > 0 && slices.ContainsFunc(d.polled, (*link).hasWork)
}

func (d *Device) complete(context device.Context, length int, err error) {
	d.done = append(d.done, device.Completion{Context: context, Len: length, Err: err})
}

func (d *Device) pollLinks() {
	for _, l := range d.polled {
		if l.busy || l.in.ready() {
			l.advance()
		}
	}
	if d.polls++; d.polls%coolAfter == 0 && len(d.polled) > alwaysPolled {
		d.polled = slices.DeleteFunc(d.polled, func(l *link) bool {
			l.polled = d.polls-l.activeAt < coolAfter || !l.askForBell()
			return !l.polled
		})
	}
}

// CanSleep implements device.Sleeper.
func (d *Device) CanSleep() bool {
	if len(d.done) > d.reaped || d.events.Len() > 0 || d.mustTell.Load() {
		return false
	}
	for _, l := range d.polled {
		if !l.askForBell() {
			return false
		}
	}
	for len(d.polled) > alwaysPolled {
		last := len(d.polled) - 1
		d.polled[last].polled, d.polled[last], d.polled = false, nil, d.polled[:last]
	}
	return true
}

// NextEvent implements device.Device.
func (d *Device) NextEvent() (device.Event, bool) {
	if d.events.Len() == 0 && (d.readable.Load() || time.Since(d.lookedAt) >= socketsEvery) {
		d.lookAtSockets()
	}
	for d.events.Len() > 0 {
		event := d.events.Pop()
		if l, _ := event.Link.(*link); l == nil || l.state != closed {
			return event, true
		}
	}
	return device.Event{}, false
}

func (d *Device) lookAtSockets() {
	d.readable.Store(false)
	d.lookedAt = time.Now()
	for _, event := range d.poll(d.sockets[:]) {
		if l := d.links[int(event.Fd)]; l != nil {
			l.readSocket()
		} else if int(event.Fd) == d.listener {
			d.acceptCallers()
		}
	}
}
