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

// InjectMessage sends a message in a packet of its own, which is made in the device's memory, and reports whether it could.
func (s *Session) InjectMessage(tag matching.Tag, payload []byte) bool {
	l, size := s.Links[0], wire.HeaderSize+wire.FrameHeaderSize+len(payload)
	if l.Injector == nil || l.State() != rail.Up || len(s.Links) > 1 || size > s.packetSize ||
		s.unsent.Len()+l.Packets > 0 || s.sender.Len() >= maxInjected || s.sender.Full() || s.Intent() != op.Staying {
		return false
	}
	data := l.Injector.Reserve(size)
	if data == nil {
		return false
	}
	h := wire.Header{Conn: s.Terms.Conn, Kind: wire.Data, Seq: s.sender.Next(), Ack: s.receiver.Expected(), Freed: s.Inbox.Report()}
	h.Put(data)
	wire.AppendFrame(data[:wire.HeaderSize], wire.Message, 0, uint64(tag), payload)
	l.Injector.Inject(size)

	// The link delivers it or fails, so one empty packet stands for all of these until they are acknowledged.
	if s.injected == nil {
		s.injected = &packet{session: s, data: make([]byte, wire.HeaderSize), holders: 1}
	}
	s.injected.link = l
	s.keep(s.injected)
	s.unacked, l.SentAt, s.lastMessage, s.hasMessages = 0, s.Common.Clock.Now(), s.sender.Next(), true
	return true
}
