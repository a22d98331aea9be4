package sim

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Void joins devices that do no work: RMA completes as it is posted, and moves no byte. Only
// sends are delivered, by one copy, since nodes must hear each other. The zero value is ready.
type Void struct {
	mu      sync.Mutex
	devices map[string]*VoidDevice // by name
}

// VoidDevice is a [device.Device] in a [Void]. Like a NIC, it has a shared endpoint and is not paced.
type VoidDevice struct {
	sleeper
	void         *Void
	capabilities device.Capabilities
	name         wire.Name
	batch        []device.Completion
	all, remote  atomic.Int64 // registrations

	pending    atomic.Bool // received is not empty
	mu         sync.Mutex
	receives   []device.Post
	received   []device.Completion
	unexpected [][]byte
}

// NewDevice opens a device.
func (v *Void) NewDevice() *VoidDevice {
	d := &VoidDevice{void: v, capabilities: Stream().Capabilities}
	d.capabilities.Paced, d.capabilities.Gathers, d.capabilities.Hardware = false, false, true
	d.init(sched.Runtime(), d.pending.Load)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.devices == nil {
		v.devices = make(map[string]*VoidDevice)
	}
	d.name = makeName(len(v.devices))
	v.devices[string(d.name)] = d
	return d
}

type voidLink struct{ to *VoidDevice }

func (voidLink) Close() {}

// OpenLink implements [device.Device].
func (d *VoidDevice) OpenLink(name wire.Name, _ []byte) (device.Link, error) {
	d.void.mu.Lock()
	defer d.void.mu.Unlock()
	if to := d.void.devices[string(name)]; to != nil {
		return voidLink{to}, nil
	}
	return nil, errors.New("no device in this void has that name")
}

// Run implements [device.Device].
func (d *VoidDevice) Run(posts []device.Post, _ bool) []device.Completion {
	d.batch = d.batch[:0]
	for i := range posts {
		p := &posts[i]
		p.Err, p.MayInject = nil, p.MayInject && p.Verb == device.Send
		if p.Verb == device.Receive {
			d.receive(p)
			continue
		}
		if p.Verb == device.Send {
			p.Link.(voidLink).to.deliver(p.Local)
		}
		if !p.MayInject {
			d.batch = append(d.batch, device.Completion{Context: p.Context})
		}
	}
	if d.pending.Load() {
		d.mu.Lock()
		count := min(len(d.received), device.MaxBatch-len(d.batch))
		d.batch = append(d.batch, d.received[:count]...)
		d.received = d.received[:copy(d.received, d.received[count:])]
		d.pending.Store(len(d.received) > 0)
		d.mu.Unlock()
	}
	return d.batch
}

func (d *VoidDevice) deliver(packet []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.receives) - 1; last >= 0 {
		d.fill(&d.receives[last], packet)
		d.receives = d.receives[:last]
	} else {
		d.unexpected = append(d.unexpected, append([]byte(nil), packet...))
	}
}

func (d *VoidDevice) receive(p *device.Post) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unexpected) == 0 {
		d.receives = append(d.receives, *p)
		return
	}
	d.fill(p, d.unexpected[0])
	d.unexpected = d.unexpected[1:]
}

func (d *VoidDevice) fill(receive *device.Post, packet []byte) {
	d.received = append(d.received, device.Completion{Context: receive.Context, Len: copy(receive.Local, packet)})
	d.pending.Store(true)
	d.signal()
}

// Close implements [device.Device].
func (d *VoidDevice) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.receives = nil
	return nil
}

// Register gives the access for a handle, which is all that Deregister needs.
func (d *VoidDevice) Register(_ []byte, access device.Access) (device.Registration, error) {
	d.count(access, 1)
	return device.Registration{Key: 1, Registrar: d, Handle: device.Handle(access)}, nil
}

// Deregister implements [device.Registrar].
func (d *VoidDevice) Deregister(h device.Handle) { d.count(device.Access(h), -1) }

func (d *VoidDevice) count(access device.Access, change int64) {
	if d.all.Add(change); access&(device.RemoteRead|device.RemoteWrite) != 0 {
		d.remote.Add(change)
	}
}

// Registrations implements [device.Registrar].
func (d *VoidDevice) Registrations() (all, remote int) {
	return int(d.all.Load()), int(d.remote.Load())
}

// Capabilities implements [device.Device].
func (d *VoidDevice) Capabilities() *device.Capabilities { return &d.capabilities }

// Name implements [device.Device].
func (d *VoidDevice) Name() wire.Name { return d.name }

// CheckName implements [device.Device].
func (*VoidDevice) CheckName(name wire.Name) error { return checkName(name) }

// NextEvent implements [device.Device].
func (*VoidDevice) NextEvent() (device.Event, bool) { return device.Event{}, false }

// More implements [device.Device].
func (d *VoidDevice) More() bool { return d.pending.Load() }
