package rail

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// maxReceiveFaults is how many receives in a row fail before the device counts as failed.
const maxReceiveFaults = 8

var errNoContext = errors.New("too many operations are stuck on this device")

// All in this file needs the rail's lock, and no peer's.

// addReceives gives an endpoint its ring of receives. l is the link that owns
// the endpoint, or nil for the shared one.
func (r *Rail) addReceives(l *Link) (err error) {
	for range min(r.Receives, r.ReceiveDepth) {
		s := r.slots.take(r.Contexts)
		if s == nil {
			return errNoContext
		}
		if s.buffer, err = r.pools.packets.Get(); err != nil {
			r.slots.put(s)
			return err
		}
		if s.link, r.refill = l, append(r.refill, s); l != nil {
			l.receives = append(l.receives, s)
		}
	}
	return nil
}

func (r *Rail) freeReceive(s *slot) {
	s.buffer.Release()
	r.slots.put(s)
}

// restock adds the receives that are due to the batch.
func (r *Rail) restock() {
	for last := len(r.refill) - 1; last >= 0 && len(r.batch.calls) < device.MaxBatch && r.state == serving; last-- {
		s := r.refill[last]
		call := r.enlist(s)
		call.Verb, call.Local, call.Desc, r.refill = device.Receive, s.buffer.Data, s.buffer.Desc(), r.refill[:last]
	}
}

func (r *Rail) received(s *slot, c *device.Completion) Activity {
	if c.Err != nil {
		r.receiveFailed(s, c.Err)
		return Chatter
	}
	r.faults, s.posted = 0, false
	if s.link != nil {
		r.hold(s.link.owner)
	}
	found := r.dispatch(s.link, s.packet(c))
	if s.link == nil || !s.link.IsDown() {
		if r.refill = append(r.refill, s); s.link != nil && s.link.width == widening {
			r.widenReceive(s)
		}
	}
	return found
}

// packet returns what a receive has got.
func (s *slot) packet(c *device.Completion) []byte {
	return s.buffer.Data[:min(c.Len, len(s.buffer.Data))]
}

// dispatch passes on a packet that arrived on l's own endpoint, or on the shared one if l is nil.
func (r *Rail) dispatch(l *Link, packet []byte) Activity {
	h := &r.batch.header
	body, err := h.Parse(packet)
	taken := false
	switch {
	case err != nil:
	case l != nil:
		taken = l.peer.Receive(l, h, body)
	case h.Kind == wire.Greet:
		r.letGo()
		taken = r.Host.Greeted(r, body)
	default:
		if l = r.named(h); l != nil {
			r.hold(l.owner)
			taken = l.peer.Receive(l, h, body)
		}
	}
	if !taken {
		r.dropped.Add(1)
	}
	if !taken || h.Flags&wire.Heartbeat != 0 {
		return Chatter
	}
	return Traffic
}

func (r *Rail) named(h *wire.Header) *Link {
	b := &r.batch
	if b.lastLink == nil || b.lastConn != h.Conn || b.lastLink.Index != int(h.Link) {
		b.lastConn, b.lastLink = h.Conn, r.Host.Link(h.Conn, int(h.Link))
	}
	return b.lastLink
}

// receiveFailed handles a receive that was refused or ended in error. On the
// shared endpoint a stranger can cause that, so one fault proves nothing.
func (r *Rail) receiveFailed(s *slot, err error) {
	l := s.link
	if s.posted = false; l != nil {
		r.hold(l.owner)
	}
	switch {
	case errors.Is(err, device.ErrAgain) && (l == nil || !l.IsDown()):
		r.refill = append(r.refill, s)
	case l != nil:
		l.Fail(err)
	default:
		r.resting = append(r.resting, s)
		if r.untidy.Store(true); !r.Hardware || errors.Is(err, sys.FI_ETRUNC) {
			return
		}
		if r.faults++; r.faults == maxReceiveFaults {
			for _, l := range r.links.Values() {
				r.hold(l.owner)
				l.Fail(fmt.Errorf("device %s failed: %w", r.Info.Name, err))
			}
		}
	}
}
