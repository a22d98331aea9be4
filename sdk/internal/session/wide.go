package session

import (
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Packets grow for a peer that fills them, in each direction by itself. That takes a single link,
// since a packet must fit whichever it is sent again on.

// offerWidth follows a packet that was over half full.
func (s *Session) offerWidth(l *rail.Link) {
	if len(s.Links) == 1 && s.Has(wire.Widening) && l.Widen() {
		s.offered = true
		s.Frame(wire.Widen, 0, uint64(l.Rail.WidePacket), nil)
	}
}

// ReceiveWiden takes the peer's offer, as far as this side's device can.
func (s *Session) ReceiveWiden(word uint64) error {
	size, err := wire.ParseWidth(word)
	r := s.Links[0].Rail
	if size = min(size, r.WidePacket); err == nil && len(s.Links) == 1 && size > s.packetSize {
		s.Trim()
		s.packetSize, s.pool = size, r.WidePackets()
	}
	return err
}
