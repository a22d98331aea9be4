package session

import (
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// maxInjected is how many packets may be unacknowledged before messages are gathered instead. So a
// conversation never waits for its rail, while a flood shares packets and polls for its acknowledgements.
const maxInjected = 32

// InjectMessage sends a message in a packet of its own, straight from the caller's memory, and reports whether it could.
func (s *Session) InjectMessage(tag matching.Tag, payload []byte) bool {
	l, size := s.Links[0], wire.HeaderSize+wire.FrameHeaderSize+len(payload)
	if l.Injector == nil || l.State() != rail.Up || len(s.Links) > 1 || size > s.packetSize ||
		s.unsent.Len()+l.Packets > 0 || s.sender.Len() >= maxInjected || s.sender.Full() || s.Intent() != op.Staying {
		return false
	}
	var h wire.Header // a literal would be built apart, and its copy would stall
	h.Conn, h.Kind, h.Seq, h.Ack, h.Freed = s.Terms.Conn, wire.Data, s.sender.Next(), s.receiver.Expected(), s.Inbox.Freed()
	h.Put(s.head[:])
	if !l.Injector.Inject(wire.AppendFrameHeader(s.head[:wire.HeaderSize], wire.Message, 0, uint64(tag), len(payload)), payload) {
		return false
	}
	s.Inbox.Report()

	// The link delivers it or fails, so one empty packet stands for all of these until they are acknowledged.
	if s.injected == nil {
		s.injected = &packet{session: s, data: make([]byte, wire.HeaderSize), holders: 1}
	}
	s.injected.link = l
	s.keep(s.injected)
	s.unacked, l.SentAt, s.lastMessage, s.hasMessages = 0, s.Common.Clock.Now(), s.sender.Next(), true
	return true
}
