package session

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// incoming is the frames that come from the peer.
type incoming struct {
	receiver sequence.Receiver[memory.HeapBuffer]
	unacked  int // packets used since the last acknowledgement
	frame    wire.Frame
	offered  bool // the peer has been told of wide receives
}

// Expected returns the number of the first packet that is not yet used.
func (s *Session) Expected() sequence.Number { return s.receiver.Expected() }

// ReceiveHeader acts on what every packet says.
func (s *Session) ReceiveHeader(l *rail.Link, h *wire.Header) {
	clock := s.Common.Clock.Now()
	s.Hear(l, clock)
	s.Inlet, l.Heard, l.Suspect, l.Faults = l, true, false, 0
	s.Acknowledge(h.Ack)
	if h.Flags&wire.AckNow != 0 {
		s.SignalOn(l, 0)
	} else if h.Flags&wire.Heartbeat != 0 {
		s.answerBeat(l, h.Flags, clock)
	}
}

// ReceiveData passes on the frames of a Data packet, each once and in order.
func (s *Session) ReceiveData(l *rail.Link, seq sequence.Number, frames []byte) error {
	switch s.receiver.Arrive(seq) {
	case sequence.Repeated:
		s.SignalOn(l, 0)
		return nil
	case sequence.Early:
		s.receiver.Keep(seq, memory.CopyToHeap(frames))
		return nil
	}
	err := s.receiveFrames(frames)
	for early := s.receiver.Next(); early != nil && err == nil; early = s.receiver.Next() {
		err = s.receiveFrames(early.Data)
		early.Recycle()
	}
	if !s.offered && 2*len(frames) > l.Rail.PacketSize {
		s.offerWidth(l)
	}
	s.noteUsed(l)
	return err
}

// noteUsed sees to the acknowledgement of the packets that have been used.
func (s *Session) noteUsed(l *rail.Link) {
	if s.NeedTick(); 4*s.unacked >= l.Rail.Window {
		s.SignalOn(l, 0)
	}
}

// InTurn reports whether a packet has the next frames, which none that came early follows, on a link that has been heard.
func (s *Session) InTurn(l *rail.Link, h *wire.Header) bool {
	return h.Kind == wire.Data && l.Heard && s.receiver.Alone(h.Seq)
}

// UsePacket stands for ReceiveData, for a packet InTurn whose frames the caller has acted on.
func (s *Session) UsePacket(l *rail.Link, h *wire.Header) {
	s.receiver.Arrive(h.Seq)
	s.unacked++
	s.noteUsed(l)
}

func (s *Session) receiveFrames(frames []byte) (err error) {
	s.unacked++
	for len(frames) > 0 && err == nil && s.Err() == nil {
		if frames = s.life.ReceiveRun(frames); len(frames) == 0 {
			break
		}
		if frames, err = s.frame.Parse(frames); err == nil {
			err = s.life.ReceiveFrame(&s.frame)
		}
	}
	return err
}
