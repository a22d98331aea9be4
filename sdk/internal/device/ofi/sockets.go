package ofi

import (
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

// libfabric opens its sockets without close-on-exec. A child process that inherited
// one would keep a port taken, and a dead peer's connection open. So the calls that
// make them hold syscall.ForkLock until they are marked. An RDM endpoint connects and
// accepts inside its polls, which must not hold up a fork: Survey marks those afterwards.

// openDescriptors is more than any provider takes for one device.
const openDescriptors = 16

// sockets is what a device knows of the provider's own.
type sockets struct {
	census   descriptor.Census
	listener descriptor.Socket
	// accepted has the latest that the passive endpoint took, whose requests come next.
	accepted     [device.MaxBatch]descriptor.Socket
	nextAccepted int
}

// Listener returns the socket that peers connect to, on tcp.
func (d *Device) Listener() descriptor.Socket { return d.listener }

// Survey keeps all the provider's descriptors from child processes, and returns
// its TCP sockets. It takes time for each of them.
func (d *Device) Survey() ([]descriptor.Socket, error) { return d.census.Take(d.waits()) }

// opening runs a call that opens the device or its shared endpoint.
func (d *Device) opening(open func() error) error {
	if d.traits.UsesIP {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	// shm takes the signal handlers when an endpoint opens, and efa opens one of shm's.
	if err := sys.KeepSignalHandlers(open); err != nil {
		return err
	}
	own, _ := d.name.IP()
	d.listener = d.findSocket(own, netip.AddrPort{})
	return nil
}

func (d *Device) findSocket(local, remote netip.AddrPort) descriptor.Socket {
	all, _ := d.Survey() // without /proc there is none to be found
	return pickSocket(all, local, remote)
}

func pickSocket(sockets []descriptor.Socket, local, remote netip.AddrPort) descriptor.Socket {
	if i := slices.IndexFunc(sockets, func(s descriptor.Socket) bool { return s.Local == local && s.Remote == remote }); i >= 0 {
		return sockets[i]
	}
	return descriptor.Socket{}
}

// connecting runs a call that makes one socket. That is nearly always the lowest
// free descriptor, which saves a survey for each peer; isIt must tell it from any other.
func (d *Device) connecting(call func(), isIt func(descriptor.Socket) bool) descriptor.Socket {
	if !d.traits.Listens {
		call()
		return descriptor.Socket{}
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	next, _ := descriptor.Next()
	call()
	if s := descriptor.SocketAt(next); s.Valid() && isIt(s) {
		s.Confine()
		return s
	}
	_, _ = d.Survey() // the connection's event leads to another
	return descriptor.Socket{}
}

// accepting runs a read of the event queue, which accepts a connection if one waits.
func (d *Device) accepting(read func()) {
	if d.passive == nil || !d.listener.Pending() {
		read()
		return
	}
	d.accepted[d.nextAccepted] = d.connecting(read, func(s descriptor.Socket) bool { return s.Local == d.listener.Local })
	d.nextAccepted = (d.nextAccepted + 1) % len(d.accepted)
}

// Socket returns the TCP socket of an endpoint that is connected, if it has one.
func (e *Endpoint) Socket() descriptor.Socket {
	if d := e.device; d.traits.Listens && !e.socket.Valid() {
		local, remote := e.ends()
		e.socket = pickSocket(d.accepted[:], local, remote)
		if _, open := e.socket.Traffic(); !open {
			e.socket = d.findSocket(local, remote)
		}
	}
	return e.socket
}

// ends returns the addresses of the endpoint's connection.
func (e *Endpoint) ends() (local, remote netip.AddrPort) {
	if name, err := getName(&e.ep.Fid); err == nil {
		local, _ = name.IP()
	}
	return local, e.remote
}
