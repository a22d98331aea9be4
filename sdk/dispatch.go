package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// receivePacket acts on a packet that arrived on d: on via's own endpoint, or
// on the shared one if via is nil. What names no peer is dropped. It needs
// Node.mu, as does all in this file.
func (n *Node) receivePacket(d *device, via *link, data []byte) activity {
	var h wire.Header
	body, err := h.Parse(data)
	if err == nil && h.Kind == wire.Greet && via == nil {
		n.receiveGreeting(d, body)
		return traffic
	}
	l := via
	if via == nil {
		if p := n.peers[h.Conn]; p != nil && !p.isForeign && int(h.Link) < len(p.links) {
			l = p.links[h.Link]
		}
	}
	if err != nil || l == nil || l.peer.id != h.Conn || l.peer.err != nil {
		n.stats.Dropped++
		return chatter
	}
	if err := l.peer.receive(l, &h, body); err != nil {
		l.peer.end(fmt.Errorf("%w: it broke the protocol: %w", ErrPeerLost, err))
	}
	if h.Flags&wire.Heartbeat != 0 {
		return chatter
	}
	return traffic
}

func (p *Peer) receive(l *link, h *wire.Header, body []byte) error {
	if h.Kind == wire.Welcome {
		return p.receiveWelcome(body)
	}
	if p.terms.Conn == 0 {
		return nil // it overtook the welcome, and will be sent again
	}
	clock := p.node.clock()
	l.hear(clock)
	p.inlet, l.suspect, l.faults = l, false, 0
	if !l.heard {
		l.heard = true
		p.linkHeard()
	}
	p.acknowledge(h.Ack)
	if p.outbox.Refund(h.Freed) {
		p.unblock()
	}
	if h.Flags&wire.AckNow != 0 {
		l.signal(0)
	} else if h.Flags&wire.Heartbeat != 0 {
		p.led = h.Flags&wire.Leads != 0 && p.terms.Timeout >= 10*maxRound
		quiet, flags := p.heartbeat()
		if clock-l.sentAt >= quiet/2 || p.led && clock-l.sentAt >= quiet/16 {
			l.signal(flags) // keeps both sides' beats together, for fewer wake-ups
		}
	}
	switch h.Kind {
	case wire.Bye:
		p.receiveBye(h)
	case wire.Data:
		return p.receiveData(l, h.Seq, body)
	}
	return nil
}

func (p *Peer) receiveData(l *link, seq sequence.Number, frames []byte) error {
	switch p.receiver.Arrive(seq) {
	case sequence.Repeated:
		l.signal(0)
		return nil
	case sequence.Early:
		p.receiver.Keep(seq, copyToHeap(frames))
		return nil
	}
	err := p.receiveFrames(frames)
	for early := p.receiver.Next(); early != nil && err == nil; early = p.receiver.Next() {
		err = p.receiveFrames(early.data)
		early.recycle()
	}
	if 4*p.unacked >= l.device.traits.Window {
		l.signal(0)
	}
	return err
}

func (p *Peer) receiveFrames(frames []byte) (err error) {
	p.unacked++
	p.needTick()
	var f wire.Frame
	for len(frames) > 0 && err == nil && p.err == nil {
		if frames, err = f.Parse(frames); err == nil {
			err = p.receiveFrame(&f)
		}
	}
	return err
}

func (p *Peer) receiveFrame(f *wire.Frame) error {
	switch f.Type {
	case wire.Message:
		return p.receiveMessage(f)
	case wire.Announce:
		return p.receiveAnnouncement(f)
	case wire.Release:
		return p.receiveRelease(wire.MessageID(f.Word), f.Flags&wire.Dropped == 0)
	case wire.Withdraw:
		p.receiveWithdrawal(wire.MessageID(f.Word), f.Flags&wire.Dropped != 0)
	case wire.Want, wire.Unwant, wire.Spent:
		return p.receiveWant(f)
	case wire.UnwantAll:
		p.outbox.RetractAll()
	case wire.Access:
		return p.receivePermit(wire.WindowID(f.Word), f.Body)
	case wire.Detach:
		return p.receiveDetach(wire.WindowID(f.Word), f.Body)
	case wire.Moved:
		return p.receiveReport(f.Word, f.Body)
	case wire.Verify:
		p.confirmations.asked = f.Word != 0
	case wire.Origin:
		if f.Word>>16 >= uint64(len(p.links)) {
			return errors.New("it described a link that does not exist")
		}
		p.links[f.Word>>16].receiveOrigin(uint16(f.Word))
	case wire.LinkDown:
		if f.Word >= uint64(len(p.links)) {
			return errors.New("it gave up a link that does not exist")
		}
		p.links[f.Word].fail(errors.New("the peer gave it up"))
	case wire.Ask:
		return p.serve(wire.RequestID(f.Word), f.Body)
	case wire.Answer:
		return p.receiveAnswer(wire.RequestID(f.Word), f.Body)
	}
	return nil
}
