package sdk

import (
	"time"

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
	// RegisteredBytes is the memory of its regions and its own buffers. On verbs
	// and EFA that is pinned, once for each device.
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
}

// Stats returns the node's counters and gauges.
func (n *Node) Stats() Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.stats
	s.Send, s.Recv, s.Read, s.Write, s.Atomic, s.Flush = n.counts.split()
	s.Peers, s.Windows, s.Held, s.RegisteredBytes = len(n.peers), len(n.windows), n.unexpected.Len(), n.memory.Bytes()
	s.QuarantinedBytes = n.quarantine.bytes()
	for d := range n.each(n.allDevices()) {
		all, remote := d.worker.Registrations()
		s.Registrations, s.Keys = s.Registrations+all, s.Keys+remote
		s.Devices = append(s.Devices, DeviceStats{Device: d.info, Bytes: d.bytes, InFlight: d.inFlight})
	}
	return s
}

// opCounts has the operations that have ended, by kind.
type opCounts [OpFlush + 1]OpStats

func (counts *opCounts) split() (send, recv, read, write, atomic, flush OpStats) {
	return counts[OpSend], counts[OpRecv], counts[OpRead], counts[OpWrite], counts[OpAtomic], counts[OpFlush]
}

func (s *OpStats) add(bytes int, err error) {
	if s.Count, s.Bytes = s.Count+1, s.Bytes+uint64(bytes); err != nil {
		s.Errors++
	}
}

// count adds an operation that has ended to the node's figures, and to its peer's
// unless that is nil. It needs Node.mu.
func (n *Node) count(p *Peer, kind OpKind, bytes int, err error) {
	if kind < OpSend || kind > OpFlush {
		return
	}
	if n.counts[kind].add(bytes, err); p != nil {
		p.counts[kind].add(bytes, err)
	}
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

// account counts and observes an operation that has no op of its own.
func (n *Node) account(p *Peer, c *Completion) {
	n.mu.Lock()
	n.count(p, c.Kind, c.N, c.Err)
	n.mu.Unlock()
	n.observe(c)
}

func (n *Node) observe(c *Completion) {
	if observe := n.options.observer; observe != nil && c.Kind >= OpSend && c.Kind <= OpFlush {
		observe(Observation{Kind: c.Kind, Bytes: c.N, Duration: c.took, Err: c.Err})
	}
}
