package sdk

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/provider"
)

// Stats is a snapshot of a node's counters, which only grow, and of its gauges.
type Stats struct {
	// The operations that have ended, by kind.
	Send, Recv, Read, Write, Atomic, Flush OpStats

	// Served is what peers have moved in this node's windows.
	Served Served

	// Retries counts posts that the provider put off with FI_EAGAIN.
	Retries uint64
	// Resends counts packets that were sent again, and Reroutes chunks of RMA.
	Resends, Reroutes uint64
	// Dropped counts packets that were malformed or came from no peer.
	Dropped uint64
	// LinksLost counts links that failed while their peer had others.
	LinksLost uint64
	// PeersLost counts peers that left, died or fell silent.
	PeersLost uint64
	// Undelivered counts peers that ended without a message that Send had accepted for them.
	Undelivered uint64
	// Discarded counts messages that departed peers had left unreceived, and that were
	// dropped to keep all such within 64 MiB.
	Discarded uint64

	// Peers, Regions and Windows are the numbers open now. A pool counts as a region.
	Peers, Regions, Windows int
	// Operations is the number under way, and Held that of messages that wait for a receive.
	Operations, Held int
	// Registrations is the number that the providers hold for this node.
	Registrations int
	// Keys is how many of them are open to peers: for windows, and for large messages,
	// whose buffers keep theirs for a few seconds after use.
	Keys int
	// RegisteredBytes is the memory of its regions and its own buffers. See also [DeviceStats.Pinned].
	RegisteredBytes int64
	// QuarantinedBytes is the memory of closed regions, revoked windows and large
	// messages that a lost peer may still touch: see [ErrQuarantined].
	QuarantinedBytes int64

	// Devices has an entry for each open device.
	Devices []DeviceStats
}

// OpStats counts the operations of one kind.
type OpStats struct {
	// Count includes those that failed, which Errors counts.
	Count, Errors uint64
	// Bytes is what they moved.
	Bytes uint64
}

// DeviceStats describes one device's share of the work.
type DeviceStats struct {
	// Device describes the device.
	Device provider.Device
	// Bytes is what this node has read and written through it.
	Bytes uint64
	// InFlight is the number of posts of RMA that it has now.
	InFlight int
	// Pinned is what its registrations count against the locked-memory limit: regions, the
	// node's buffers, and each window once more. The provider's own buffers are not in it.
	Pinned int64
}

// Served counts the bytes that peers have moved in a node's windows. No provider shows
// those to their owner, so each peer reports its own: a moment after a transfer, each second
// while transfers go on, and when it leaves. Foreign peers and those of release 85aa94c do not.
type Served struct {
	// Read went to the peers, and Written came from them.
	Read, Written uint64
}

// Stats returns the node's counters and gauges.
func (n *Node) Stats() Stats {
	e := &n.engine
	counts, underway := e.Sum()
	of := &counts.Of
	s := Stats{
		Served: servedOf(&counts), Retries: of[op.Retries], Resends: of[op.Resends], Reroutes: of[op.Reroutes],
		LinksLost: of[op.LinksLost], PeersLost: of[op.PeersLost], Undelivered: of[op.Undelivered], Discarded: of[op.Discarded],
		Peers: int(e.Peers.Load()), Regions: e.Regions(), Windows: e.Windows.Len(), Operations: underway, Held: e.Matcher.Held(),
		RegisteredBytes: e.Registry.Bytes(), QuarantinedBytes: e.Quarantine.Bytes(),
	}
	s.Send, s.Recv, s.Read, s.Write, s.Atomic, s.Flush = byKind(&counts)
	for r := range e.Rails.Rails() {
		all, remote := r.Device.Registrations()
		moved, dropped := r.Stats()
		s.Registrations, s.Keys, s.Dropped = s.Registrations+all, s.Keys+remote, s.Dropped+dropped
		d := DeviceStats{Device: r.Info, Bytes: moved, InFlight: r.InFlight()}
		if pinner, ok := r.Device.(device.Pinner); ok {
			d.Pinned = pinner.Pinned()
		}
		s.Devices = append(s.Devices, d)
	}
	return s
}

func servedOf(c *op.Counts) Served {
	return Served{Read: c.Of[op.ServedRead], Written: c.Of[op.ServedWritten]}
}

func byKind(c *op.Counts) (send, recv, read, write, atomic, flush OpStats) {
	of := func(kind op.Kind) OpStats { return OpStats(c.Ops[kind]) }
	return of(op.Send), of(op.Recv), of(op.Read), of(op.Write), of(op.Atomic), of(op.Flush)
}

// PeerStats is a snapshot of one peer's share of a node's [Stats].
type PeerStats struct {
	// The operations that have ended, by kind. A receive from any peer counts for the sender.
	Send, Recv, Read, Write, Atomic, Flush OpStats
	// Served is what the peer has moved in this node's windows.
	Served Served
	// Held is the number of its messages that wait for a receive, and Windows
	// that of this node's windows which it has attached.
	Held, Windows int
}

// Stats returns the peer's counters and gauges. The counters outlast the peer.
func (p *Peer) Stats() PeerStats {
	p.peer.Lock()
	defer p.peer.Unlock()
	s := PeerStats{Served: servedOf(&p.peer.Counts), Held: p.peer.Messages.Held(), Windows: p.peer.Guest.Attached()}
	s.Send, s.Recv, s.Read, s.Write, s.Atomic, s.Flush = byKind(&p.peer.Counts)
	return s
}

// Observation describes an operation that has ended: see [WithObserver].
type Observation struct {
	// Kind is the kind of operation.
	Kind OpKind
	// Bytes is what it moved.
	Bytes int
	// Duration runs from its start to its end.
	Duration time.Duration
	// Err is its result.
	Err error
}
