package session

import "github.com/weft-fabric/weft/sdk/internal/wire"

const (
	// minRoom is the least that is worth cutting a frame to fit.
	minRoom = 512
	// bulkBacklog is enough to keep a link busy from one step to the next.
	bulkBacklog = 256 << 10
)

// OnPacketSent has f called, under the lock, whenever a device has finished with a packet.
func (s *Session) OnPacketSent(f func()) { s.packetSent = f }

// Backlogged reports whether so much waits for a link that bulk data should wait to be framed.
func (s *Session) Backlogged() bool { return s.unsent.Len() > max(bulkBacklog/s.packetSize, 1) }

// LongestBody returns the longest that a frame may have. It never shrinks.
func (s *Session) LongestBody() int {
	return min(s.packetSize-wire.HeaderSize-wire.FrameHeaderSize, wire.MaxBody)
}

// Room returns the longest body that fits in the open packet, or in the next if that is nearly full.
func (s *Session) Room() int {
	if last := s.unsent.Back(); last != nil {
		if room := last.Value.room(); room >= minRoom {
			return min(room, wire.MaxBody)
		}
	}
	return s.LongestBody()
}

// Reserve queues a frame, and returns its body for the caller to fill before it unlocks.
func (s *Session) Reserve(typ wire.FrameType, flags wire.FrameFlags, word uint64, size int) []byte {
	pkt := s.openPacket(size)
	if pkt == nil {
		return make([]byte, size)
	}
	head := wire.AppendFrameHeader(pkt.data, typ, flags, word, size)
	pkt.data = head[:len(head)+size]
	return pkt.data[len(head):]
}
