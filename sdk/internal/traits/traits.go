// Package traits is the one table of what the SDK must know about each provider
// beyond what fi_getinfo says. The rows hold for libfabric 1.17 to 2.6.
package traits

import (
	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
)

// Traits describes a provider on one type of endpoint.
type Traits struct {
	// UsesIP says that endpoints have IP addresses, so that bind applies.
	UsesIP bool
	// Connected says that there is an FI_EP_MSG endpoint, and that peers
	// get it by default: closing one is the only way to end a stuck peer's work.
	Connected bool
	// OnDemand says that every interface reaches everywhere, so that a device
	// opens only for an address that a connection or a route uses.
	OnDemand bool
	// Listens says that an endpoint's name is a TCP port, which is open for as long as it is.
	Listens bool
	// Paced says that a packet waits behind the RMA in flight, which moves at the pace
	// of a network or of the peer's processor: see package flow.
	Paced bool
	// HostLocal says that peers must share the host and the user. They meet through a file, and
	// each touches the other's memory with its own processor: see device.Mapper.
	HostLocal bool
	// Hardware says that a device checks keys on every packet, so that closing a
	// registration stops remote access at once; tcp checks only when a write
	// starts. It also says that overrunning the completion queue is fatal.
	Hardware bool
	// LateWrites says that a write may complete before its bytes are visible,
	// whatever flags it had, until some are read back.
	LateWrites bool
	// WritesPerLink says that a write's completion proves only that the peer's device has it. Its
	// bytes are visible to what follows on the same link, and what takes another can overtake them.
	WritesPerLink bool
	// NoRead and NoWrite say that the provider would do that kind of RMA in software, which checks
	// a key only at the start, and crashes the owner on one that is closed. The owner's node serves it
	// instead. Only an open device knows.
	NoRead, NoWrite bool
	// Probes says that a read of nothing works, and ends soon if the peer is dead.
	Probes bool
	// Fences says that closing a local registration stops the reads in flight under
	// it, and harms nothing else. Plain efa may still follow the freed descriptor.
	Fences bool
	// ReusesNames says that a new process may get the queue pair of one that died.
	ReusesNames bool
	// NumbersPackets says that the provider counts the packets to and from each address, and
	// delivers none that is out of turn: see device.Numberer.
	NumbersPackets bool
	// Atomics says that the provider's own are worth using. Asking tcp for them
	// brings in ofi_rxm, and ofi_rxm and plain efa only do what Weft's target does.
	Atomics bool
	// AtomicsStall says that an atomic which is sent again can stop its connection for good, as on
	// Soft-RoCE, whose timer resends what was not lost. Only an open device knows.
	AtomicsStall bool
	// Restless says that the wait descriptor is of no use: after its first event it
	// stays readable, since only fi_cq_sread drains and arms it.
	Restless bool
	// Aborts says that the provider ends the process on a fault of its own traffic,
	// such as a greeting to an absent peer, unless it has an event queue to report to.
	Aborts bool
	// FewReceives says that each peer has few, and that a packet must find one. A miss
	// costs the sender a pause, and with atomics in flight Soft-RoCE may never resume.
	FewReceives bool
	// Diverts says that a key can be moved to other memory, and that a link carries sends and the
	// answers to reads in one stream, in which a send never overtakes an earlier answer.
	Diverts bool
	// Gathers says that RMA is software, in which each post costs a system call and a reply. Small
	// transfers are then quicker as frames that share a send.
	Gathers bool
	// Inject says that fi_inject saves work and cannot overrun anything.
	Inject bool

	// Packet is the largest packet. It stays below the size at which the provider
	// would switch to a protocol of its own, which a dead peer can leave hanging.
	Packet int
	// WidePacket, unless zero, is what packets may grow to on an endpoint of a link's own.
	WidePacket int
	// Eager is the largest message that travels in packets. It is higher where a
	// registration, which a larger message needs, is dear.
	Eager int
	// Receives is the number of buffers posted on each endpoint, and Window the
	// unacknowledged packets that one peer may have.
	Receives, Window int
	// Polls is how often one call into the device polls an empty queue.
	Polls int
}

// Of returns the traits of a provider on EndpointMsg or EndpointRDM.
func Of(provider config.Provider, endpoint config.Endpoint) Traits {
	t := Traits{Packet: 8 << 10, Eager: 64 << 10, Receives: 256, Window: 32, Polls: 1}
	msg := endpoint == config.EndpointMsg
	switch provider {
	case config.TCP:
		t.UsesIP, t.Connected, t.OnDemand, t.Listens, t.Paced, t.Inject = true, true, true, true, true, true
		t.Gathers, t.Packet, t.Window, t.Polls = true, 16<<10, 64, 4
		if msg {
			t.Diverts, t.WidePacket = true, 127<<10 // two of the kernel's largest segments, with no third for a few bytes
			t.Receives = 4                          // a stream only waits when there is none, and each peer has its own
		}
	case config.SHM:
		t.HostLocal, t.Inject = true, true
		t.Packet, t.Window, t.Receives, t.Polls = 16<<10, 64, 4, 192
	case config.Verbs:
		t.UsesIP, t.Connected, t.Hardware, t.Atomics, t.Polls = true, true, true, msg, 4
		t.WritesPerLink = true
		if msg {
			t.FewReceives, t.Receives, t.Window = true, 14, 8 // the rest is for acknowledgements and heartbeats
		}
	case config.EFA, config.EFADirect:
		t.Hardware, t.LateWrites, t.Probes, t.ReusesNames, t.Polls = true, true, true, true, 4
		t.Restless, t.Fences, t.Aborts = provider == config.EFA, provider == config.EFADirect, true
		t.NumbersPackets = provider == config.EFA
	default:
		t.Receives, t.Window = 32, 16
	}
	return t
}

// KeepsBrokenConnections reports whether ofi_rxm goes on using a queue pair that is
// in error, unless its address is removed. From libfabric 1.18.1 verbs reports the fault,
// and the removal must not close the connection: that report would outlive it, and crash.
func KeepsBrokenConnections(provider config.Provider, library sys.Release) bool {
	return provider == config.Verbs && uint32(library) < sys.FI_VERSION(1, 18)
}

// Emulating returns the traits of a device whose provider does reads or writes in software.
func (t Traits) Emulating(reads, writes bool) Traits {
	t.NoRead, t.NoWrite = reads, writes
	t.LateWrites = t.LateWrites && !writes // the owner's CPU has stored what it acknowledges
	t.Probes = t.Probes && !reads          // the device holds none
	return t
}

// Emulates reports whether the provider would carry out some access to a window in software.
func (t Traits) Emulates(writable bool) bool { return t.NoRead || t.NoWrite && writable }
