package otelweft

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/weft-fabric/weft/sdk"
)

// snapshot is a node's figures, and those of its connected peers.
type snapshot struct {
	sdk.Stats
	peers []peerSnapshot
}

type peerSnapshot struct {
	name string
	sdk.PeerStats
}

func snapshotOf(node *sdk.Node) *snapshot {
	s := &snapshot{Stats: node.Stats()}
	for _, peer := range node.Peers() {
		s.peers = append(s.peers, peerSnapshot{peer.String(), peer.Stats()})
	}
	return s
}

// statistic is one metric that comes from a snapshot.
type statistic struct {
	name, unit, description string
	grows                   bool
	read                    func(*snapshot, report)
}

// report takes the value of one series.
type report func(value int64, attributes ...attribute.KeyValue)

const counter, gauge = true, false

var succeeded, failed = attribute.String("outcome", "ok"), attribute.String("outcome", "error")

var statistics = []statistic{
	{"weft.operations", "{operation}", "Operations that have ended.", counter, func(s *snapshot, r report) { reportOperations(r, ofNode(s)) }},
	{"weft.io", "By", "Bytes that operations have moved.", counter, func(s *snapshot, r report) { reportIO(r, ofNode(s)) }},
	{"weft.served", "By", "Bytes that peers have moved in the node's windows.", counter, func(s *snapshot, r report) { reportServed(r, s.Served) }},
	{"weft.retries", "{retry}", "Posts that the provider put off, and packets and chunks of RMA that were sent again.", counter, func(s *snapshot, r report) {
		r(int64(s.Retries), attribute.String("kind", "post"))
		r(int64(s.Resends), attribute.String("kind", "packet"))
		r(int64(s.Reroutes), attribute.String("kind", "rma"))
	}},
	{"weft.packets.dropped", "{packet}", "Packets that were malformed or came from no peer.", counter, func(s *snapshot, r report) { r(int64(s.Dropped)) }},
	{"weft.links.lost", "{link}", "Links that failed while their peer had others.", counter, func(s *snapshot, r report) { r(int64(s.LinksLost)) }},
	{"weft.peers.lost", "{peer}", "Peers that left, died or fell silent.", counter, func(s *snapshot, r report) { r(int64(s.PeersLost)) }},
	{"weft.peers.undelivered", "{peer}", "Peers that ended without a message that was accepted for them.", counter, func(s *snapshot, r report) { r(int64(s.Undelivered)) }},
	{"weft.messages.discarded", "{message}", "Unreceived messages of departed peers that were dropped.", counter, func(s *snapshot, r report) { r(int64(s.Discarded)) }},
	{"weft.peers", "{peer}", "Connected peers.", gauge, func(s *snapshot, r report) { r(int64(s.Peers)) }},
	{"weft.operations.active", "{operation}", "Operations under way.", gauge, func(s *snapshot, r report) { r(int64(s.Operations)) }},
	{"weft.messages.held", "{message}", "Messages that wait for a receive.", gauge, func(s *snapshot, r report) { r(int64(s.Held)) }},
	{"weft.regions", "{region}", "Open regions and pools.", gauge, func(s *snapshot, r report) { r(int64(s.Regions)) }},
	{"weft.windows", "{window}", "Open windows.", gauge, func(s *snapshot, r report) { r(int64(s.Windows)) }},
	{"weft.registrations", "{registration}", "Registrations that the providers hold.", gauge, func(s *snapshot, r report) { r(int64(s.Registrations)) }},
	{"weft.memory.registered", "By", "Memory of the node's regions and its own buffers.", gauge, func(s *snapshot, r report) { r(s.RegisteredBytes) }},
	{"weft.memory.quarantined", "By", "Memory that is closed or revoked, and that a lost peer may still touch.", gauge, func(s *snapshot, r report) { r(s.QuarantinedBytes) }},
	{"weft.memory.pinned", "By", "Regions, windows and buffers, once for each device that pins them.", gauge, func(s *snapshot, r report) {
		var pinned int64
		for _, d := range s.Devices {
			pinned += d.Pinned
		}
		r(pinned)
	}},
	{"weft.device.io", "By", "Bytes that the node has read and written through a device.", counter, func(s *snapshot, r report) {
		for _, d := range s.Devices {
			r(int64(d.Bytes), attribute.String("device", d.Device.Name),
				attribute.Stringer("provider", d.Device.Provider), attribute.Stringer("endpoint", d.Device.Endpoint))
		}
	}},
	{"weft.peer.operations", "{operation}", "Operations with a peer that have ended.", counter, eachPeer(func(p *sdk.PeerStats, r report) { reportOperations(r, ofPeer(p)) })},
	{"weft.peer.io", "By", "Bytes that operations with a peer have moved.", counter, eachPeer(func(p *sdk.PeerStats, r report) { reportIO(r, ofPeer(p)) })},
	{"weft.peer.served", "By", "Bytes that a peer has moved in the node's windows.", counter, eachPeer(func(p *sdk.PeerStats, r report) { reportServed(r, p.Served) })},
	{"weft.peer.messages.held", "{message}", "A peer's messages that wait for a receive.", gauge, eachPeer(func(p *sdk.PeerStats, r report) { r(int64(p.Held)) })},
	{"weft.peer.windows", "{window}", "The node's windows that a peer has attached.", gauge, eachPeer(func(p *sdk.PeerStats, r report) { r(int64(p.Windows)) })},
}

// eachPeer labels a peer's series with its name, and leaves out those at zero: a node may have thousands of peers.
func eachPeer(read func(*sdk.PeerStats, report)) func(*snapshot, report) {
	return func(s *snapshot, r report) {
		for i := range s.peers {
			read(&s.peers[i].PeerStats, func(value int64, attributes ...attribute.KeyValue) {
				if value != 0 {
					r(value, append(attributes, attribute.String("peer", s.peers[i].name))...)
				}
			})
		}
	}
}

type byKind map[sdk.OpKind]sdk.OpStats

func ofNode(s *snapshot) byKind {
	return byKind{sdk.OpSend: s.Send, sdk.OpRecv: s.Recv, sdk.OpRead: s.Read, sdk.OpWrite: s.Write, sdk.OpAtomic: s.Atomic, sdk.OpFlush: s.Flush}
}

func ofPeer(s *sdk.PeerStats) byKind {
	return byKind{sdk.OpSend: s.Send, sdk.OpRecv: s.Recv, sdk.OpRead: s.Read, sdk.OpWrite: s.Write, sdk.OpAtomic: s.Atomic, sdk.OpFlush: s.Flush}
}

func reportOperations(r report, ops byKind) {
	for kind, op := range ops {
		r(int64(op.Count-op.Errors), kindOf(kind), succeeded)
		r(int64(op.Errors), kindOf(kind), failed)
	}
}

func reportIO(r report, ops byKind) {
	for kind, op := range ops {
		r(int64(op.Bytes), kindOf(kind))
	}
}

func reportServed(r report, served sdk.Served) {
	r(int64(served.Read), kindOf(sdk.OpRead))
	r(int64(served.Written), kindOf(sdk.OpWrite))
}

func kindOf(kind sdk.OpKind) attribute.KeyValue { return attribute.Stringer("operation", kind) }
