package session

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// firstResend is longer than any peer delays an acknowledgement.
	firstResend = 4 * sched.MaxPeriod
	maxResend   = 2 * time.Second
	// maxBacklog bounds the frames other than messages that wait for a peer
	// which asks and asks, and never acknowledges.
	maxBacklog = 64 << 20
	// maxLinkFaults is how many tries in a row fail on a device before the link is
	// given up for another that works.
	maxLinkFaults = 3
)

// outgoing is the frames on their way to the peer.
type outgoing struct {
	packetSize int
	pool       *memory.Pool // of buffers that hold so much
	packetSent func()
	unsent     list.List[*packet] // the last one takes more frames until it is posted
	sender     sequence.Sender[packet]
	outlet     *rail.Link // the link that takes unsent packets
	signals    []signal   // by link
	spare      []*packet
	injected   *packet
	head       [device.MaxHead]byte // of the one that is being injected

	timeout  time.Duration
	resendAt time.Duration // when the unacknowledged packets go out again
	lossy    bool

	// lastMessage follows the last packet that holds a message, while hasMessages says
	// that the peer has yet to acknowledge it.
	lastMessage sequence.Number
	hasMessages bool

	barriers, barriersPassed Barrier
}

// openPacket returns the packet to add a frame to, with room for a body of at
// least size. It returns nil for a peer that is doomed.
func (s *Session) openPacket(size int) *packet {
	if last := s.unsent.Back(); last != nil && last.Value.room() >= size {
		return last.Value
	}
	if s.unsent.Len()*s.packetSize > maxBacklog+4*int(s.Terms.Credit.Bytes) {
		s.Lose(errors.New("it does not acknowledge what it is sent"), 0)
	}
	if s.Doomed() {
		return nil
	}
	pkt := s.newPacket(s.packetSize)
	if s.unsent.PushBack(&pkt.place); s.unsent.Len() == 1 {
		s.ChooseOutlet()
	}
	return pkt
}

// Frame queues a frame, which must fit in the smallest packet.
func (s *Session) Frame(typ wire.FrameType, flags wire.FrameFlags, word uint64, body []byte) {
	if pkt := s.openPacket(len(body)); pkt != nil {
		pkt.data = wire.AppendFrame(pkt.data, typ, flags, word, body)
	}
}

// FrameCount queues a frame whose body is one number.
func (s *Session) FrameCount(typ wire.FrameType, word, count uint64) {
	var body [8]byte
	s.Frame(typ, 0, word, wire.AppendCount(body[:0], count))
}

// FrameMessage queues a small message, in parts if no packet can hold it.
func (s *Session) FrameMessage(tag matching.Tag, flags wire.FrameFlags, payload []byte) {
	for most := s.packetSize - wire.HeaderSize - wire.FrameHeaderSize; len(payload) > most; {
		pkt := s.openPacket(1)
		if pkt == nil {
			return
		}
		part := pkt.room()
		pkt.data = wire.AppendFrame(pkt.data, wire.Message, flags|wire.More, uint64(tag), payload[:part])
		payload = payload[part:]
	}
	s.Frame(wire.Message, flags, uint64(tag), payload)
	s.lastMessage, s.hasMessages = s.Position(), true
}

// AppendMessage is FrameMessage for one that fits in the open packet, and reports whether it did.
func (s *Session) AppendMessage(tag matching.Tag, payload []byte) bool {
	last := s.unsent.Back()
	if last == nil || last.Value.room() < len(payload) {
		return false
	}
	pkt := last.Value
	at := len(pkt.data)
	pkt.data = pkt.data[:at+wire.FrameHeaderSize+len(payload)]
	s.lastMessage, s.hasMessages = s.Position(), true
	wire.AppendFrameHeader(pkt.data[:at], wire.Message, 0, uint64(tag), len(payload))
	copy(pkt.data[at+wire.FrameHeaderSize:], payload)
	return true
}

// Position follows the packet that has the last frame.
func (s *Session) Position() sequence.Number {
	return s.sender.Next() + sequence.Number(s.unsent.Len())
}

// Emitted reports whether all before a position has gone to a link.
func (s *Session) Emitted(position sequence.Number) bool { return !position.After(s.sender.Next()) }

// OwesMessages reports whether a small message has yet to be acknowledged.
func (s *Session) OwesMessages() bool { return s.hasMessages }

// Unacknowledged returns the number of packets that have been sent, and are.
func (s *Session) Unacknowledged() int { return s.sender.Len() }

// Flushed reports whether the peer has acknowledged every frame.
func (s *Session) Flushed() bool { return s.unsent.Len()+s.sender.Len() == 0 }

// ChooseOutlet picks the link for the unsent packets, if there are any.
func (s *Session) ChooseOutlet() {
	if s.unsent.Len() == 0 {
		return
	}
	if s.outlet = s.LeastLoaded(0); s.outlet != nil {
		s.outlet.Schedule()
	}
}

// Emit implements [rail.Peer].
func (s *Session) Emit(l *rail.Link) {
	due := &s.signals[l.Index]
	for l == s.outlet && s.unsent.Len() > 0 && !s.sender.Full() {
		pkt, _ := s.unsent.Pop()
		h := wire.Header{Kind: wire.Data, Seq: s.keep(pkt), Flags: due.take() & wire.AckNow}
		if s.Intent() != op.Staying {
			h.Flags |= wire.AckNow
		}
		pkt.link = l
		s.send(l, pkt, &h)
	}
	if due.pending && s.Terms.Conn != 0 && l.Packets < 2*sequence.MaxWindow {
		s.send(l, s.newPacket(wire.HeaderSize), &wire.Header{Kind: wire.Signal, Flags: due.take()})
	}
}

// keep numbers a packet, and holds it until it is acknowledged.
func (s *Session) keep(pkt *packet) sequence.Number {
	if s.sender.Len() == 0 {
		s.NeedTick()
		s.timeout, s.resendAt = firstResend, s.Common.Clock.Now()+firstResend
	}
	pkt.holders++
	return s.sender.Add(pkt)
}

// Acknowledge lets go of the packets before expected.
func (s *Session) Acknowledge(expected sequence.Number) {
	pkt := s.sender.Acknowledge(expected)
	if pkt == nil {
		return
	}
	for ; pkt != nil; pkt = s.sender.Acknowledge(expected) {
		pkt.release()
	}
	s.timeout, s.resendAt = firstResend, s.Common.Clock.Now()+firstResend
	s.hasMessages = s.hasMessages && s.lastMessage.After(expected)
	s.ChooseOutlet()
}

// Resend sends every unacknowledged packet again, on the best link. It sends
// copies, since the device may still be reading the originals.
func (s *Session) Resend() {
	s.resendAt, s.timeout = s.Common.Clock.Now()+s.timeout, min(2*s.timeout, maxResend)
	s.ChooseOutlet()
	l := s.LeastLoaded(0)
	for i := 0; l != nil && i < s.sender.Len() && l.Packets < 2*sequence.MaxWindow; i++ {
		pkt := s.sender.At(i)
		// A connection of the link's own delivers all that it took, or fails.
		if pkt.link == l && (!l.Rail.Shared && !s.lossy || pkt.holders > 1 && !l.Suspect) {
			continue
		}
		s.Counts.Of[op.Resends]++
		pkt.link = l
		seq := s.sender.Next() - sequence.Number(s.sender.Len()-i)
		s.SendLoose(l, &wire.Header{Kind: wire.Data, Flags: wire.AckNow, Seq: seq}, pkt.data[wire.HeaderSize:])
	}
}

// TickPackets sends what the peer has not acknowledged in time again, and then reports true.
// Otherwise it acknowledges what has waited a tick for a packet to go with.
func (s *Session) TickPackets(clock time.Duration) (resent bool) {
	if resent = s.sender.Len() > 0 && clock >= s.resendAt; resent {
		s.sender.At(0).link.Suspect = true
		s.Resend()
	} else if s.unacked > 0 {
		s.Signal(0)
	}
	return resent
}

// Recover follows a fault on a shared endpoint, and reports whether that put the link under suspicion.
func (s *Session) Recover(l *rail.Link, err error) (first bool) {
	if first = !l.Suspect; first {
		l.Suspect, l.Faults = true, 1
		s.Resend()
		s.SignalOn(l, wire.AckNow)
		return true
	}
	// One reset fails all that is in flight, and counts once. Or both sides could give up a sound link, each another.
	if l.Rail.Hardware && (l.Packets > 1 || s.signals[l.Index].pending) {
		return false
	}
	// A device that moves the bytes itself does not reset and recover, so there is no need to wait for silence.
	if l.Faults++; l.Rail.Hardware && l.Faults < maxLinkFaults {
		s.SignalOn(l, wire.AckNow)
	} else if best := s.LeastLoaded(0); l.Rail.Hardware && best != nil && !best.Suspect {
		l.Fail(err)
	}
	return false
}
