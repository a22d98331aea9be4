package ofi

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// Endpoint is a libfabric endpoint.
type Endpoint struct {
	device *Device
	ep     *sys.FidEp
	queue  *queue         // if the device has several
	remote netip.AddrPort // if it is connected
	socket descriptor.Socket
}

// newEndpoint opens and enables an endpoint. other is its address vector or event queue.
func (d *Device) newEndpoint(info *sys.Info, other *sys.Fid) (*Endpoint, error) {
	e := &Endpoint{device: d}
	if d.addsQueues() {
		// libfabric 1.17 sets aside this much of the completion queue, and sends get only what is left.
		info.RxAttr.Size = min(info.RxAttr.Size, uint64(d.traits.Receives))
	}
	if err := sys.Endpoint(d.domain, info, &e.ep, nil); err != nil {
		return nil, fmt.Errorf("fi_endpoint: %w", err)
	}
	d.endpoints[&e.ep.Fid] = e
	err := runAll(
		call{"fi_ep_bind", func() error {
			if d.traits.Aborts {
				if err := sys.EpBind(e.ep, &d.eq.Fid, 0); err != nil {
					return err
				}
			}
			return errors.Join(sys.EpBind(e.ep, other, 0), e.bindQueue())
		}},
		call{"fi_enable", e.enable},
	)
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// enable abandons an endpoint of ofi_rxm that fails. That frees a part of it
// then, and would free it again at the close.
func (e *Endpoint) enable() error {
	err := sys.Enable(e.ep)
	if err != nil && e.device.layered() {
		delete(e.device.endpoints, &e.ep.Fid)
		e.ep = nil
	}
	return err
}

// Close closes the endpoint. Its operations touch no memory afterwards, but
// only some providers complete them.
func (e *Endpoint) Close() {
	if e.ep != nil {
		delete(e.device.endpoints, &e.ep.Fid)
		_ = sys.Close(&e.ep.Fid) // it fails only for objects bound to the endpoint, and there are none
		if e.ep = nil; e.queue != nil {
			e.queue.endpoints--
		}
	}
}

// OpenLink implements [device.Device].
func (d *Device) OpenLink(name wire.Name, hello []byte) (link device.Link, err error) {
	if d.shared != nil {
		link, err = d.lookUp(name)
	} else {
		link, err = d.dial(name, hello)
	}
	if err != nil {
		return nil, err
	}
	return link, nil
}

// dial starts to connect to a peer's passive endpoint.
func (d *Device) dial(name wire.Name, data []byte) (e *Endpoint, err error) {
	if len(name) != len(d.name) {
		return nil, errFamily
	}
	if err := descriptor.Need(1); err != nil {
		return nil, err
	}
	socket := d.connecting(func() { e, err = d.connect(d.inOwnZone(name), data) }, func(s descriptor.Socket) bool {
		if err != nil {
			return false
		}
		local, remote := e.ends()
		return s.Local == local && s.Remote == remote
	})
	if err == nil {
		e.socket = socket
	}
	return e, err
}

func (d *Device) connect(name wire.Name, data []byte) (*Endpoint, error) {
	info, err := sys.Dupinfo(d.info)
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(info)
	clear((*sys.Sockaddr)(info.SrcAddr).Data[:2]) // the port is the passive endpoint's
	sys.Free(info.DestAddr)
	info.DestAddr, info.DestAddrlen, info.Handle = sys.CBytes(name), uint64(len(name)), nil
	e, err := d.newEndpoint(info, &d.eq.Fid)
	if err != nil {
		return nil, err
	}
	e.remote, _ = name.IP()
	if err := sys.Connect(e.ep, info.DestAddr, unsafe.Pointer(&data[0]), uint64(len(data))); err != nil {
		e.Close()
		return nil, fmt.Errorf("fi_connect: %w", err)
	}
	return e, nil
}

var errFamily = errors.New("the peer's fabric address is of another kind than this device's, as IPv6 is to IPv4")

// Request is a peer's wish to connect. It must be accepted or rejected, before
// the next call of NextEvent.
type Request struct {
	hello  []byte
	device *Device
	info   *sys.Info
}

// Hello implements [device.Request].
func (r *Request) Hello() []byte { return r.hello }

// Accept opens an endpoint for the request. An Event says when it is connected.
func (r *Request) Accept() (device.Link, error) {
	defer sys.Freeinfo(r.info)
	e, err := r.device.newEndpoint(r.info, &r.device.eq.Fid)
	if err != nil {
		return nil, err
	}
	if r.device.traits.Listens {
		remote := (*sys.Sockaddr)(r.info.DestAddr).AddrPort()
		e.remote = netip.AddrPortFrom(remote.Addr().WithZone(""), remote.Port())
	}
	if err := sys.Accept(e.ep, nil, 0); err != nil {
		e.Close()
		return nil, fmt.Errorf("fi_accept: %w", err)
	}
	return e, nil
}

// Reject turns the request down.
func (r *Request) Reject() {
	_ = sys.Reject(r.device.passive, r.info.Handle, nil, 0) // the stranger may have left already
	sys.Freeinfo(r.info)
}

var errHungUp = errors.New("the other side closed the link")

// eventBuffer holds an fi_eq_cm_entry and the most data that comes with one.
type eventBuffer struct {
	entry sys.EqCmEntry
	data  [512]byte
}

// NextEvent returns the next connection event, if there is one.
func (d *Device) NextEvent() (device.Event, bool) {
	var kind uint32
	buffer := &d.memory.event
	var size int
	var err error
	d.accepting(func() { size, err = sys.EqRead(d.eq, &kind, unsafe.Pointer(buffer), uint64(unsafe.Sizeof(*buffer)), 0) })
	switch {
	case errors.Is(err, sys.FI_EAVAIL):
		return d.nextFailure()
	case err != nil:
		return device.Event{}, false
	case kind == sys.FI_CONNREQ:
		data := slices.Clone(buffer.data[:max(size-int(unsafe.Sizeof(buffer.entry)), 0)])
		return device.Event{Request: &Request{hello: data, device: d, info: buffer.entry.Info}}, true
	case kind == sys.FI_CONNECTED:
		return device.Event{Link: d.endpoints[buffer.entry.Fid]}, true
	case kind == sys.FI_SHUTDOWN:
		return device.Event{Link: d.endpoints[buffer.entry.Fid], Err: errHungUp}, true
	}
	return device.Event{}, true
}

func (d *Device) nextFailure() (device.Event, bool) {
	entry, detail := &d.memory.eventFault, &d.memory.detail
	*entry = sys.EqErrEntry{ErrData: unsafe.Pointer(detail), ErrDataSize: uint64(len(detail))}
	if _, err := sys.EqReaderr(d.eq, entry, 0); err != nil {
		return device.Event{}, false
	}
	return device.Event{Link: d.endpoints[entry.Fid], Err: fmt.Errorf("connect: %w", newFault(entry.Err, ""))}, true
}
