package message

import (
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// In a conversation, the next packet is nearly always one message for the very receive that is about to wait.
// That receive takes it straight from the link, and is never posted.

// MayTap reports whether a receive may try that.
func (c *Channel) MayTap(s *RecvSpec) bool {
	return len(c.Links) == 1 && c.Links[0].State() == rail.Up && !s.Pooled && s.Local.Kind() == memory.Heap && c.unobstructed()
}

// unobstructed reports whether no message and no receive is ahead of those that come now.
func (c *Channel) unobstructed() bool {
	return c.unexpected.Len()+c.landing.messages.Len()+c.line.waiting.Len() == 0 && c.partial == nil &&
		c.matcher.waiting.Load() == 0 && c.Working() && !c.Common.AnyStale()
}

// TakePacket receives a packet that holds only a message for the receive, and reports whether it was one. If not, it has done nothing.
func (c *Channel) TakePacket(packet []byte, conn wire.ConnID, s *RecvSpec, got *op.Received) bool {
	var h wire.Header
	frames, _ := h.Parse(packet) // with none, it has no message
	tag, payload, rest, whole := wire.CutMessage(frames)
	l, load := c.Links[0], credit.Load{Held: len(payload)}
	if !whole || len(rest) > 0 || h.Conn != conn || !s.holds(matching.Tag(tag), payload) || !c.InTurn(l, &h) || !c.Inbox.Covers(load) || !c.unobstructed() {
		return false
	}
	s.take(got, matching.Tag(tag), payload)
	c.Counts.Count(op.Recv, len(payload), nil)
	c.ReceiveHeader(l, &h)
	c.Refund(h.Freed)
	if c.UsePacket(l, &h); c.Inbox.Pass(load) {
		c.Signal(0)
	}
	return true
}
