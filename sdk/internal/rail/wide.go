package rail

import "github.com/weft-fabric/weft/sdk/internal/memory"

// A link with an endpoint of its own starts with receives of PacketSize, so that a peer which says
// little costs little. One that sends bulk data has them replaced, as each is used, by wide ones.

// maxWideLinks bounds the memory that a rail's wide receives take.
const maxWideLinks = 64

// width is how far a link's receives have been widened. It is under the rail's lock.
type width uint8

const (
	narrow width = iota
	widening
	wide
)

// Widen starts to replace the link's receives, and reports whether all are wide. It may only be
// called from [Peer.Receive].
func (l *Link) Widen() bool {
	if r := l.Rail; l.width == narrow && r.WidePacket > 0 && r.wideLinks < maxWideLinks {
		l.width = widening
		r.wideLinks++
	}
	return l.width == wide
}

// WidePackets returns the pool of buffers of WidePacket bytes.
func (r *Rail) WidePackets() *memory.Pool { return r.pools.wide }

// widenReceive replaces the buffer of one that has been used. With no memory for that, it keeps the old one.
func (r *Rail) widenReceive(s *slot) {
	if len(s.buffer.Data) < r.WidePacket {
		r.letGo()
		if buffer, err := r.pools.wide.Get(); err == nil {
			s.buffer.Release()
			s.buffer = buffer
		}
	}
	for _, each := range s.link.receives {
		if len(each.buffer.Data) < r.WidePacket {
			return
		}
	}
	s.link.width = wide
}
