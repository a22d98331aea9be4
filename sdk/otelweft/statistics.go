package otelweft

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/weft-fabric/weft/sdk"
)

// statistic is one metric that comes from sdk.Stats.
type statistic struct {
	name, unit, description string
	grows                   bool
	read                    func(*sdk.Stats, report)
}

// report takes the value of one series.
type report func(value int64, attributes ...attribute.KeyValue)

const counter, gauge = true, false

var succeeded, failed = attribute.String("outcome", "ok"), attribute.String("outcome", "error")

var statistics = []statistic{
	{"weft.operations", "{operation}", "Operations that have ended.", counter, func(s *sdk.Stats, r report) {
		for kind, op := range byKind(s) {
			r(int64(op.Count-op.Errors), kindOf(kind), succeeded)
			r(int64(op.Errors), kindOf(kind), failed)
		}
	}},
	{"weft.io", "By", "Bytes that operations have moved.", counter, func(s *sdk.Stats, r report) {
		for kind, op := range byKind(s) {
			r(int64(op.Bytes), kindOf(kind))
		}
	}},
	{"weft.retries", "{retry}", "Posts that the provider put off, and packets and pieces of RMA that were sent again.", counter, func(s *sdk.Stats, r report) {
		r(int64(s.Retries), attribute.String("kind", "post"))
		r(int64(s.Resends), attribute.String("kind", "packet"))
		r(int64(s.Reroutes), attribute.String("kind", "rma"))
	}},
	{"weft.packets.dropped", "{packet}", "Packets that were malformed or came from no peer.", counter, func(s *sdk.Stats, r report) { r(int64(s.Dropped)) }},
	{"weft.links.lost", "{link}", "Links that failed while their peer had others.", counter, func(s *sdk.Stats, r report) { r(int64(s.LinksLost)) }},
	{"weft.peers.lost", "{peer}", "Peers that left, died or fell silent.", counter, func(s *sdk.Stats, r report) { r(int64(s.PeersLost)) }},
	{"weft.peers.undelivered", "{peer}", "Peers that ended without a message that was accepted for them.", counter, func(s *sdk.Stats, r report) { r(int64(s.Undelivered)) }},
	{"weft.messages.discarded", "{message}", "Unreceived messages of departed peers that were dropped.", counter, func(s *sdk.Stats, r report) { r(int64(s.Discarded)) }},
	{"weft.peers", "{peer}", "Connected peers.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Peers)) }},
	{"weft.operations.active", "{operation}", "Operations under way.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Operations)) }},
	{"weft.messages.held", "{message}", "Messages that wait for a receive.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Held)) }},
	{"weft.regions", "{region}", "Open regions and pools.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Regions)) }},
	{"weft.windows", "{window}", "Open windows.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Windows)) }},
	{"weft.registrations", "{registration}", "Registrations that the providers hold.", gauge, func(s *sdk.Stats, r report) { r(int64(s.Registrations)) }},
	{"weft.memory.registered", "By", "Memory of the node's regions and its own buffers.", gauge, func(s *sdk.Stats, r report) { r(s.RegisteredBytes) }},
	{"weft.memory.pinned", "By", "Registered memory, once for each device that pins it.", gauge, func(s *sdk.Stats, r report) {
		var pinned int64
		for _, d := range s.Devices {
			if d.Device.PinsMemory {
				pinned += s.RegisteredBytes
			}
		}
		r(pinned)
	}},
	{"weft.device.io", "By", "Bytes that the node has read and written through a device.", counter, func(s *sdk.Stats, r report) {
		for _, d := range s.Devices {
			r(int64(d.Bytes), attribute.String("device", d.Device.Name),
				attribute.Stringer("provider", d.Device.Provider), attribute.Stringer("endpoint", d.Device.Endpoint))
		}
	}},
}

func byKind(s *sdk.Stats) map[sdk.OpKind]sdk.OpStats {
	return map[sdk.OpKind]sdk.OpStats{
		sdk.OpSend: s.Send, sdk.OpRecv: s.Recv, sdk.OpRead: s.Read, sdk.OpWrite: s.Write, sdk.OpAtomic: s.Atomic, sdk.OpFlush: s.Flush,
	}
}

func kindOf(kind sdk.OpKind) attribute.KeyValue { return attribute.Stringer("operation", kind) }
