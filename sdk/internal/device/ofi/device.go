package ofi

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// queueSize is the depth of the completion queue on hardware, which loses
// completions beyond it.
const queueSize = 16384

// Device is one open device. Its methods that only report a fact may be called at any time.
type Device struct {
	provider config.Provider
	traits   traits.Traits
	limits   Description
	name     wire.Name
	message  int // the largest
	keyMask  uint64

	atomics      map[device.Atomic]bool
	operands     operandForm
	capabilities device.Capabilities

	info    *sys.Info
	fabric  *sys.FidFabric
	domain  *sys.FidDomain
	cq      *sys.FidCq // the one that is polled next
	eq      *sys.FidEq
	av      *sys.FidAv
	passive *sys.FidPep
	shared  *Endpoint

	queues []*queue // if it adds queues; then cq is one of them
	polled int

	endpoints map[*sys.Fid]*Endpoint
	addresses map[string]*Address // by identity

	batch
	sleeper
	sockets

	// lifetime is held to read while registering, and to write while closing.
	lifetime              sync.RWMutex
	closed                bool
	registryMu            sync.Mutex
	registrations         map[device.Handle]registration
	openLocal, openRemote int
	registered            int64 // the bytes of both
}

// Open opens a device.
func Open(provider config.Provider, endpoint config.Endpoint, source Source) (*Device, error) {
	d, err := openDevice(provider, endpoint, source)
	if err == nil && d.shared == nil && len(d.atomics) > 0 {
		d.verifyAtomics()
	}
	return d, err
}

func openDevice(provider config.Provider, endpoint config.Endpoint, source Source) (*Device, error) {
	list, usable, err := find(provider, endpoint, source)
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(list)
	d := &Device{
		provider: provider, traits: traits.Of(provider, endpoint), limits: describe(usable[0]),
		endpoints: make(map[*sys.Fid]*Endpoint), addresses: make(map[string]*Address),
		registrations: make(map[device.Handle]registration),
	}
	d.message, d.keyMask = d.limits.MaxTransfer, ^uint64(0)
	if size := usable[0].DomainAttr.MrKeySize; size > 0 && size < 8 {
		d.keyMask >>= 64 - 8*size
	}
	if d.info, err = sys.Dupinfo(usable[0]); err != nil {
		return nil, err
	}
	if err := d.opening(func() error { return d.open(endpoint == config.EndpointMsg) }); err != nil {
		return nil, errors.Join(d.explainLimit(err), d.Close())
	}
	d.capabilities = device.Capabilities{
		Traits: d.traits, Shared: d.shared != nil, Pins: d.limits.Pins, MaxMessage: d.message, MaxTransfer: d.limits.MaxTransfer,
		TransmitDepth: d.limits.TransmitDepth, ReceiveDepth: d.limits.ReceiveDepth, Contexts: maxContexts,
		KeyMask: device.Key(d.keyMask), NativeAtomics: d.atomics,
	}
	if d.traits.Hardware && !d.addsQueues() {
		d.capabilities.Contexts = queueSize
	}
	if d.capabilities.MaxChunks = maxContexts / 2; d.traits.Hardware {
		d.capabilities.MaxChunks = queueSize / 2
	}
	return d, nil
}

// call is a named step, so that an error says which one failed.
type call struct {
	name string
	run  func() error
}

func runAll(calls ...call) error {
	for _, c := range calls {
		if err := c.run(); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (d *Device) open(connected bool) error {
	err := runAll(
		call{"set-up", func() error { return errors.Join(d.batch.open(), d.sleeper.open()) }},
		call{"fi_fabric", func() error { return opened(&d.fabric, sys.Fabric(d.info.FabricAttr, &d.fabric, nil)) }},
		call{"fi_domain", func() error { return opened(&d.domain, sys.Domain(d.fabric, d.info, &d.domain, nil)) }},
		call{"fi_cq_open", d.openQueue},
	)
	if err != nil {
		return err
	}
	d.findAtomics()
	if connected {
		return d.listen()
	}
	return d.openShared()
}

// opened clears the handle after a failed call, which may have left a freed one there.
func opened[T any](handle **T, err error) error {
	if err != nil {
		*handle = nil
	}
	return err
}

// openQueue falls back to a queue that must be polled: an EFA device
// with one completion vector has no wait descriptor.
func (d *Device) openQueue() error {
	attr := sys.CqAttr{Size: queueSize, Format: sys.FI_CQ_FORMAT_MSG, WaitObj: sys.FI_WAIT_FD}
	if d.traits.OnDemand {
		attr.Size = 4 * device.MaxBatch // tcp keeps what overflows, and a short ring stays in the cache
	}
	if !d.traits.Restless && sys.CqOpen(d.domain, &attr, &d.cq, nil) == nil {
		d.wakes.Store(d.watchObject(&d.cq.Fid) == nil)
		return nil
	}
	attr.WaitObj = sys.FI_WAIT_NONE
	return opened(&d.cq, sys.CqOpen(d.domain, &attr, &d.cq, nil))
}

func (d *Device) watchObject(fid *sys.Fid) error {
	var fd int32
	if err := sys.Control(fid, sys.FI_GETWAIT, unsafe.Pointer(&fd)); err != nil {
		return err
	}
	d.waitable = append(d.waitable, fid)
	return d.watch(int(fd))
}

func (d *Device) listen() error {
	return runAll(
		call{"fi_eq_open", func() error {
			return opened(&d.eq, sys.EqOpen(d.fabric, &sys.EqAttr{WaitObj: sys.FI_WAIT_FD}, &d.eq, nil))
		}},
		call{"fi_control", func() error { return d.watchObject(&d.eq.Fid) }},
		call{"fi_passive_ep", func() error { return opened(&d.passive, sys.PassiveEp(d.fabric, d.info, &d.passive, nil)) }},
		call{"fi_pep_bind", func() error { return sys.PepBind(d.passive, &d.eq.Fid, 0) }},
		call{"fi_listen", func() error { return sys.Listen(d.passive) }},
		call{"fi_getname", func() error { return d.readName(&d.passive.Fid) }},
	)
}

func (d *Device) openShared() error {
	err := runAll(
		call{"fi_av_open", func() error {
			return opened(&d.av, sys.AvOpen(d.domain, &sys.AvAttr{Type: d.info.DomainAttr.AvType}, &d.av, nil))
		}},
		call{"fi_eq_open", func() error {
			if !d.traits.Aborts {
				return nil
			}
			return opened(&d.eq, sys.EqOpen(d.fabric, &sys.EqAttr{WaitObj: sys.FI_WAIT_NONE}, &d.eq, nil))
		}},
		call{"open an endpoint", func() (err error) {
			d.shared, err = d.newEndpoint(d.info, &d.av.Fid)
			return err
		}},
		call{"fi_getname", func() error { return d.readName(&d.shared.ep.Fid) }},
	)
	if d.provider == config.Verbs && errors.Is(err, sys.FI_EINVAL) {
		return fmt.Errorf("%w; if the device's completion queues are too small for FI_UNIVERSE_SIZE peers, lower that", err)
	}
	if err != nil {
		return err
	}
	d.findEmulation()
	// On efa-direct, max_msg_size is the limit for RMA alone.
	if sys.APIVersion() >= sys.FI_VERSION(1, 22) {
		d.readLimit(sys.FI_OPT_MAX_MSG_SIZE, &d.message)
		d.readLimit(sys.FI_OPT_MAX_RMA_SIZE, &d.limits.MaxTransfer)
	}
	return nil
}

// CloseEndpoint implements [device.Renewer].
func (d *Device) CloseEndpoint() { d.shared.Close() }

// Renew opens a shared endpoint in place of one that was closed. It has a new name.
func (d *Device) Renew() error {
	if err := d.renewQueue(); err != nil {
		return err
	}
	return d.opening(func() error {
		e, err := d.newEndpoint(d.info, &d.av.Fid)
		if err != nil {
			return errors.Join(err, d.renewQueue()) // polling must not reach what was abandoned
		}
		d.shared = e
		return d.readName(&e.ep.Fid)
	})
}

// renewQueue replaces a drained completion queue under ofi_rxm, which leaves a
// closed endpoint's objects in the queue's wait set, for fi_trywait to crash on.
func (d *Device) renewQueue() error {
	if !d.layered() {
		return nil
	}
	old := d.cq
	d.unwatch()
	if err := d.openQueue(); err != nil {
		d.cq = old
		return fmt.Errorf("fi_cq_open: %w", err)
	}
	_ = sys.Close(&old.Fid) // at worst it stays open, unused
	return nil
}

// layered reports whether the device runs under ofi_rxm.
func (d *Device) layered() bool { return strings.Contains(d.limits.Stack, "ofi_rxm") }

func (d *Device) readLimit(option int32, limit *int) {
	value, size := uint64(0), uint64(8)
	if sys.Getopt(&d.shared.ep.Fid, sys.FI_OPT_ENDPOINT, option, unsafe.Pointer(&value), &size) == nil && value > 0 {
		*limit = min(*limit, toInt(value))
	}
}

func getName(fid *sys.Fid) (wire.Name, error) {
	name, size := make(wire.Name, wire.MaxName), uint64(wire.MaxName)
	if err := sys.Getname(fid, unsafe.Pointer(&name[0]), &size); err != nil {
		return nil, err
	}
	return name[:size:size], nil
}

func (d *Device) readName(fid *sys.Fid) (err error) {
	if d.name, err = getName(fid); err != nil {
		return err
	}
	return CheckName(d.provider, d.name)
}

// Close closes all that the device has open, in order. Nothing completes afterwards.
func (d *Device) Close() error {
	d.lifetime.Lock()
	defer d.lifetime.Unlock()
	d.closed = true
	d.registryMu.Lock()
	d.openLocal, d.openRemote = 0, 0
	d.registryMu.Unlock()
	d.sleeper.close()
	for _, e := range d.endpoints {
		e.Close()
	}
	var faults []error
	closeObject := func(what string, object unsafe.Pointer) {
		if object == nil {
			return
		}
		// ofi_rxm keeps references for operations that it never ends, so the
		// objects under those stay open. They reach no memory any more.
		if err := sys.Close((*sys.Fid)(object)); err != nil && !errors.Is(err, sys.FI_EBUSY) {
			faults = append(faults, fmt.Errorf("close the %s: %w", what, err))
		}
	}
	d.registryMu.Lock()
	for _, r := range d.registrations {
		closeObject("registration", unsafe.Pointer(r.mr))
	}
	clear(d.registrations)
	d.registryMu.Unlock()
	closeObject("passive endpoint", unsafe.Pointer(d.passive))
	closeObject("address vector", unsafe.Pointer(d.av))
	closeObject("completion queue", unsafe.Pointer(d.cq))
	for _, q := range d.queues {
		if q.cq != d.cq {
			closeObject("completion queue", unsafe.Pointer(q.cq))
		}
	}
	closeObject("event queue", unsafe.Pointer(d.eq))
	closeObject("domain", unsafe.Pointer(d.domain))
	closeObject("fabric", unsafe.Pointer(d.fabric))
	sys.Freeinfo(d.info)
	d.batch.close()
	return errors.Join(faults...)
}

// Name returns the address that peers connect or send to.
func (d *Device) Name() wire.Name { return append(wire.Name(nil), d.name...) }

// Capabilities implements [device.Device].
func (d *Device) Capabilities() *device.Capabilities { return &d.capabilities }

// CheckName implements [device.Device].
func (d *Device) CheckName(name wire.Name) error { return CheckName(d.provider, name) }

// Handles returns the device's libfabric objects.
func (d *Device) Handles() (*sys.Info, *sys.FidFabric, *sys.FidDomain) {
	return d.info, d.fabric, d.domain
}

// CanSleep reports whether the provider has nothing for the caller, and will
// wake Wait when it has.
func (d *Device) CanSleep() bool {
	// These reports name no operation, and silence shows the same fault.
	for i := 0; d.traits.Aborts && i < device.MaxBatch; i++ {
		if _, ok := d.NextEvent(); !ok {
			break
		}
	}
	if !d.wakes.Load() {
		return true
	}
	// One at a time: verbs and efa take only objects of one kind in a call.
	for i := range d.waitable {
		if errors.Is(sys.Trywait(d.fabric, &d.waitable[i], 1), sys.FI_EAGAIN) {
			return false
		}
	}
	return true
}
