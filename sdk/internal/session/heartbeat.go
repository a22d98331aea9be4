package session

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// JointBeatPeers is the number of peers from which a node leads their heartbeats: those
	// then leave together and are answered together, not each with a wake-up of its own.
	JointBeatPeers = 64
	// slowBeatPeers is the number from which it also beats as slowly as an outage allows.
	slowBeatPeers = 512
	// MaxRound is the longest pause between two looks at all of many peers.
	MaxRound = 500 * time.Millisecond
)

// Doubt returns how long a peer may be silent before it is asked after.
func (c *Common) Doubt() time.Duration { return c.PeerTimeout * 3 / 5 }

// Hear notes a sign of life that came over a link.
func (s *Session) Hear(l *rail.Link, at time.Duration) {
	if at-s.HeardAt > s.Common.Doubt() {
		s.ResumedAt = at
	}
	l.HeardAt, s.HeardAt = max(l.HeardAt, at), max(s.HeardAt, at)
}

// signal is a Signal packet that is due on a link.
type signal struct {
	pending bool
	flags   wire.Flags
}

func (g *signal) take() wire.Flags {
	flags := g.flags
	*g = signal{}
	return flags
}

// SignalOn sends the acknowledgement and the credit on a link, unless a packet with data takes them first.
func (s *Session) SignalOn(l *rail.Link, flags wire.Flags) {
	due := &s.signals[l.Index]
	if due.pending {
		flags = (due.flags|flags)&wire.AckNow | due.flags&flags&(wire.Heartbeat|wire.Leads)
	}
	*due = signal{true, flags}
	l.Schedule()
}

// AnswerLink returns the link for acknowledgements: the one last heard on,
// which is the likeliest to work. It may be nil.
func (s *Session) AnswerLink() *rail.Link {
	if s.Inlet != nil && s.Inlet.State() == rail.Up {
		return s.Inlet
	}
	return s.LeastLoaded(0)
}

// Signal is SignalOn that link.
func (s *Session) Signal(flags wire.Flags) {
	if l := s.AnswerLink(); l != nil {
		s.SignalOn(l, flags)
	}
}

// Heartbeat returns how long a link may be quiet before the peer needs a sign of
// life, and the flags of that. Very many are led at a slower beat, for its cost.
func (s *Session) Heartbeat() (time.Duration, wire.Flags) {
	switch timeout, peers := s.Terms.Timeout, s.Common.Peers.Load(); {
	case peers >= slowBeatPeers && timeout >= 10*MaxRound:
		return timeout / 2, wire.Heartbeat | wire.Leads
	case s.led:
		return timeout * 11 / 20, wire.Heartbeat
	case peers >= JointBeatPeers:
		return timeout / 3, wire.Heartbeat
	default:
		return timeout * 2 / 5, wire.Heartbeat
	}
}

// answerBeat keeps both sides' beats together, for fewer wake-ups.
func (s *Session) answerBeat(l *rail.Link, theirs wire.Flags, clock time.Duration) {
	s.led = theirs&wire.Leads != 0 && s.Terms.Timeout >= 10*MaxRound
	if quiet, flags := s.Heartbeat(); clock-l.SentAt >= quiet/2 || s.led && clock-l.SentAt >= quiet/16 {
		s.SignalOn(l, flags)
	}
}

// Beat sends what keeps a link from being silent. hailing says that this side speaks first,
// and together that the beats of all peers are due.
func (s *Session) Beat(l *rail.Link, clock time.Duration, hailing, together bool) {
	switch {
	case l.Packets > 0 || s.Terms.Conn == 0:
	case !l.Heard && hailing, l.Suspect && clock-l.SentAt >= firstResend:
		s.SignalOn(l, wire.AckNow)
	case l.Heard:
		quiet, flags := s.Heartbeat()
		if together && (!s.led || flags&wire.Leads != 0) {
			quiet /= 8 // so that the beats fall into step
		}
		if clock-l.SentAt >= quiet {
			l.SentAt = clock
			s.SignalOn(l, flags)
		}
	}
}

// MinMoved is how many bytes on a socket are more than heartbeats.
const MinMoved = 4 << 10

// SocketBytes returns what the peer's sockets have carried, as far as that is known.
func (s *Session) SocketBytes() (bytes uint64) {
	for _, l := range s.Links {
		if l.State() != rail.Up {
			continue
		}
		if traffic, ok := l.Socket.Traffic(); ok {
			bytes += traffic.Moved
		}
	}
	return bytes
}
