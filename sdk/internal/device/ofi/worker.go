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

// Worker is one open device. Its methods that only report a fact may be called at any time.
type Worker struct {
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
func Open(provider config.Provider, endpoint config.Endpoint, source Source) (*Worker, error) {
	w, err := openWorker(provider, endpoint, source)
	if err == nil && w.shared == nil && len(w.atomics) > 0 {
		w.verifyAtomics()
	}
	return w, err
}

func openWorker(provider config.Provider, endpoint config.Endpoint, source Source) (*Worker, error) {
	list, usable, err := find(provider, endpoint, source)
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(list)
	w := &Worker{
		provider: provider, traits: traits.Of(provider, endpoint), limits: describe(usable[0]),
		endpoints: make(map[*sys.Fid]*Endpoint), addresses: make(map[string]*Address),
		registrations: make(map[device.Handle]registration),
	}
	w.message, w.keyMask = w.limits.MaxTransfer, ^uint64(0)
	if size := usable[0].DomainAttr.MrKeySize; size > 0 && size < 8 {
		w.keyMask >>= 64 - 8*size
	}
	if w.info, err = sys.Dupinfo(usable[0]); err != nil {
		return nil, err
	}
	if err := w.opening(func() error { return w.open(endpoint == config.EndpointMsg) }); err != nil {
		return nil, errors.Join(w.explainLimit(err), w.Close())
	}
	w.capabilities = device.Capabilities{
		Traits: w.traits, Shared: w.shared != nil, Pins: w.limits.Pins, MaxMessage: w.message, MaxTransfer: w.limits.MaxTransfer,
		TransmitDepth: w.limits.TransmitDepth, ReceiveDepth: w.limits.ReceiveDepth, Contexts: maxContexts,
		KeyMask: device.Key(w.keyMask), NativeAtomics: w.atomics,
	}
	if w.traits.Hardware && !w.addsQueues() {
		w.capabilities.Contexts = queueSize
	}
	if w.capabilities.MaxChunks = maxContexts / 2; w.traits.Hardware {
		w.capabilities.MaxChunks = queueSize / 2
	}
	return w, nil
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

func (w *Worker) open(connected bool) error {
	err := runAll(
		call{"set-up", func() error { return errors.Join(w.batch.open(), w.sleeper.open()) }},
		call{"fi_fabric", func() error { return opened(&w.fabric, sys.Fabric(w.info.FabricAttr, &w.fabric, nil)) }},
		call{"fi_domain", func() error { return opened(&w.domain, sys.Domain(w.fabric, w.info, &w.domain, nil)) }},
		call{"fi_cq_open", w.openQueue},
	)
	if err != nil {
		return err
	}
	w.findAtomics()
	if connected {
		return w.listen()
	}
	return w.openShared()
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
func (w *Worker) openQueue() error {
	attr := sys.CqAttr{Size: queueSize, Format: sys.FI_CQ_FORMAT_MSG, WaitObj: sys.FI_WAIT_FD}
	if w.traits.OnDemand {
		attr.Size = 4 * device.MaxBatch // tcp keeps what overflows, and a short ring stays in the cache
	}
	if !w.traits.Restless && sys.CqOpen(w.domain, &attr, &w.cq, nil) == nil {
		w.wakes.Store(w.watchObject(&w.cq.Fid) == nil)
		return nil
	}
	attr.WaitObj = sys.FI_WAIT_NONE
	return opened(&w.cq, sys.CqOpen(w.domain, &attr, &w.cq, nil))
}

func (w *Worker) watchObject(fid *sys.Fid) error {
	var fd int32
	if err := sys.Control(fid, sys.FI_GETWAIT, unsafe.Pointer(&fd)); err != nil {
		return err
	}
	w.waitable = append(w.waitable, fid)
	return w.watch(int(fd))
}

func (w *Worker) listen() error {
	return runAll(
		call{"fi_eq_open", func() error {
			return opened(&w.eq, sys.EqOpen(w.fabric, &sys.EqAttr{WaitObj: sys.FI_WAIT_FD}, &w.eq, nil))
		}},
		call{"fi_control", func() error { return w.watchObject(&w.eq.Fid) }},
		call{"fi_passive_ep", func() error { return opened(&w.passive, sys.PassiveEp(w.fabric, w.info, &w.passive, nil)) }},
		call{"fi_pep_bind", func() error { return sys.PepBind(w.passive, &w.eq.Fid, 0) }},
		call{"fi_listen", func() error { return sys.Listen(w.passive) }},
		call{"fi_getname", func() error { return w.readName(&w.passive.Fid) }},
	)
}

func (w *Worker) openShared() error {
	err := runAll(
		call{"fi_av_open", func() error {
			return opened(&w.av, sys.AvOpen(w.domain, &sys.AvAttr{Type: w.info.DomainAttr.AvType}, &w.av, nil))
		}},
		call{"fi_eq_open", func() error {
			if !w.traits.Aborts {
				return nil
			}
			return opened(&w.eq, sys.EqOpen(w.fabric, &sys.EqAttr{WaitObj: sys.FI_WAIT_NONE}, &w.eq, nil))
		}},
		call{"open an endpoint", func() (err error) {
			w.shared, err = w.newEndpoint(w.info, &w.av.Fid)
			return err
		}},
		call{"fi_getname", func() error { return w.readName(&w.shared.ep.Fid) }},
	)
	if w.provider == config.Verbs && errors.Is(err, sys.FI_EINVAL) {
		return fmt.Errorf("%w; if the device's completion queues are too small for FI_UNIVERSE_SIZE peers, lower that", err)
	}
	if err != nil {
		return err
	}
	w.findEmulation()
	// On efa-direct, max_msg_size is the limit for RMA alone.
	if sys.APIVersion() >= sys.FI_VERSION(1, 22) {
		w.readLimit(sys.FI_OPT_MAX_MSG_SIZE, &w.message)
		w.readLimit(sys.FI_OPT_MAX_RMA_SIZE, &w.limits.MaxTransfer)
	}
	return nil
}

// CloseEndpoint implements [device.Renewer].
func (w *Worker) CloseEndpoint() { w.shared.Close() }

// Renew opens a shared endpoint in place of one that was closed. It has a new name.
func (w *Worker) Renew() error {
	if err := w.renewQueue(); err != nil {
		return err
	}
	return w.opening(func() error {
		e, err := w.newEndpoint(w.info, &w.av.Fid)
		if err != nil {
			return errors.Join(err, w.renewQueue()) // polling must not reach what was abandoned
		}
		w.shared = e
		return w.readName(&e.ep.Fid)
	})
}

// renewQueue replaces a drained completion queue under ofi_rxm, which leaves a
// closed endpoint's objects in the queue's wait set, for fi_trywait to crash on.
func (w *Worker) renewQueue() error {
	if !w.layered() {
		return nil
	}
	old := w.cq
	w.unwatch()
	if err := w.openQueue(); err != nil {
		w.cq = old
		return fmt.Errorf("fi_cq_open: %w", err)
	}
	_ = sys.Close(&old.Fid) // at worst it stays open, unused
	return nil
}

// layered reports whether the device runs under ofi_rxm.
func (w *Worker) layered() bool { return strings.Contains(w.limits.Stack, "ofi_rxm") }

func (w *Worker) readLimit(option int32, limit *int) {
	value, size := uint64(0), uint64(8)
	if sys.Getopt(&w.shared.ep.Fid, sys.FI_OPT_ENDPOINT, option, unsafe.Pointer(&value), &size) == nil && value > 0 {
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

func (w *Worker) readName(fid *sys.Fid) (err error) {
	if w.name, err = getName(fid); err != nil {
		return err
	}
	return CheckName(w.provider, w.name)
}

// Close closes all that the worker has open, in order. Nothing completes afterwards.
func (w *Worker) Close() error {
	w.lifetime.Lock()
	defer w.lifetime.Unlock()
	w.closed = true
	w.registryMu.Lock()
	w.openLocal, w.openRemote = 0, 0
	w.registryMu.Unlock()
	w.sleeper.close()
	for _, e := range w.endpoints {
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
	w.registryMu.Lock()
	for _, r := range w.registrations {
		closeObject("registration", unsafe.Pointer(r.mr))
	}
	clear(w.registrations)
	w.registryMu.Unlock()
	closeObject("passive endpoint", unsafe.Pointer(w.passive))
	closeObject("address vector", unsafe.Pointer(w.av))
	closeObject("completion queue", unsafe.Pointer(w.cq))
	for _, q := range w.queues {
		if q.cq != w.cq {
			closeObject("completion queue", unsafe.Pointer(q.cq))
		}
	}
	closeObject("event queue", unsafe.Pointer(w.eq))
	closeObject("domain", unsafe.Pointer(w.domain))
	closeObject("fabric", unsafe.Pointer(w.fabric))
	sys.Freeinfo(w.info)
	w.batch.close()
	return errors.Join(faults...)
}

// Name returns the address that peers connect or send to.
func (w *Worker) Name() wire.Name { return append(wire.Name(nil), w.name...) }

// Capabilities implements [device.Device].
func (w *Worker) Capabilities() *device.Capabilities { return &w.capabilities }

// CheckName implements [device.Device].
func (w *Worker) CheckName(name wire.Name) error { return CheckName(w.provider, name) }

// Handles returns the device's libfabric objects.
func (w *Worker) Handles() (*sys.Info, *sys.FidFabric, *sys.FidDomain) {
	return w.info, w.fabric, w.domain
}

// CanSleep reports whether the provider has nothing for the caller, and will
// wake Wait when it has.
func (w *Worker) CanSleep() bool {
	// These reports name no operation, and silence shows the same fault.
	for i := 0; w.traits.Aborts && i < device.MaxBatch; i++ {
		if _, ok := w.NextEvent(); !ok {
			break
		}
	}
	if !w.wakes.Load() {
		return true
	}
	// One at a time: verbs and efa take only objects of one kind in a call.
	for i := range w.waitable {
		if errors.Is(sys.Trywait(w.fabric, &w.waitable[i], 1), sys.FI_EAGAIN) {
			return false
		}
	}
	return true
}
