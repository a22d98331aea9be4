package message

import (
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// In a conversation, the next packet is nearly always one message for the very receive that is about to wait.
// Where a link can be tapped, that receive takes it from there, and is never posted.

// Tap returns the tap of the peer's link if a receive may try that, or else nil.
func (c *Channel) Tap(s *RecvSpec) device.Tap {
	if len(c.Links) > 1 || s.Pooled || s.Local.Kind() != memory.Heap || !c.unobstructed() {
		return nil
	}
	return c.Links[0].Tap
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
