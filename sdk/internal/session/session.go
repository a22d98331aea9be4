// Package session owns the reliable, ordered flow of frames between two nodes: it packs them,
// numbers and acknowledges the packets, resends them, keeps the links from falling silent, and
// pairs requests with their answers. What a frame means is for the packages above it.
//
// A Session is under its peer's lock, which it embeds. It starts no goroutine, and its only time is the node's clock.
package session

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Common is what a node's sessions share.
type Common struct {
	*op.Table
	// Packets is mapped, and registered nowhere: a rail that needs that copies.
	Packets *memory.Pool
	// Peers counts those that have not ended.
	Peers atomic.Int32
}

// Life is the peer that a session belongs to.
type Life interface {
	// End fails all that waits on the peer.
	End(err error)
	// ReceiveRun acts on any frames at the start that are quicker to take together, and returns the rest.
	ReceiveRun(frames []byte) []byte
	// ReceiveFrame acts on one. An error ends the peer.
	ReceiveFrame(f *wire.Frame) error
}

// Session is the base of a peer, on which its messages, transfers and windows build.
type Session struct {
	op.Owner
	// These never change.
	Common *Common
	Links  []*rail.Link
	// Traits are those of every link's device.
	Traits *device.Capabilities
	// Fate needs no lock.
	Fate memory.Fate
	life Life

	// Terms are the peer's. They have no Conn until those are known.
	Terms wire.Party
	// Inbox is the credit that the peer has here, which each packet reports on.
	Inbox credit.Inbox
	// HeardAt is its last sign of life on any link, and ResumedAt when that last ended a doubt.
	HeardAt, ResumedAt time.Duration
	// Inlet is where the last packet arrived.
	Inlet *rail.Link

	doom   error // it will end with this
	doomAt time.Duration
	// Copying counts the copies that a GPU's driver is making to or from the peer's memory.
	Copying  int
	quiesced bool // it said goodbye with no RMA in flight
	led      bool // it has many peers, and sets the beat

	outgoing
	incoming
	requests
}

// Init readies a session whose links have been made.
func (s *Session) Init(c *Common, life Life, links []*rail.Link) {
	s.Common, s.life, s.Links, s.Traits = c, life, links, links[0].Rail.Capabilities
	s.HeardAt, s.packetSize, s.signals = c.Clock.Now(), wire.MaxPacket, make([]signal, len(links))
	s.pool = c.Packets
	for _, l := range links {
		s.Rails, s.packetSize = s.Rails|l.Rail.Bit, min(s.packetSize, l.Rail.PacketSize)
	}
}

// Agree takes the peer's terms.
func (s *Session) Agree(terms *wire.Party) {
	s.Terms = *terms
	s.Terms.Names = nil
	s.packetSize, s.sender.Window = min(s.packetSize, terms.Packet), terms.Window
	s.Common.Clock.Shorten(sched.PeriodFor(terms.Timeout))
}

// Foreign reports whether the peer is not Weft, and so is never sent a packet. It needs no lock.
func (s *Session) Foreign() bool { return s.Links[0].Foreign }

// Has reports whether the peer named a feature.
func (s *Session) Has(f wire.Features) bool { return s.Terms.Features.Has(f) }

// End ends the peer.
func (s *Session) End(err error) { s.life.End(err) }

// Lose has a tick end the peer, after a grace. Unlike End, it is safe anywhere under the lock.
func (s *Session) Lose(cause error, grace time.Duration) {
	if !s.Doomed() {
		s.NeedTick()
		s.doom, s.doomAt = fmt.Errorf("%w: %w", op.ErrPeerLost, cause), s.Common.Clock.Now()+grace
	}
}

// Doom returns what Lose will end the peer with, or nil, and when.
func (s *Session) Doom() (at time.Duration, err error) { return s.doomAt, s.doom }

// Doomed reports whether the peer has ended, or is about to.
func (s *Session) Doomed() bool { return s.doom != nil || s.Err() != nil }

// Working reports whether it is neither Doomed, nor has a Refusal.
func (s *Session) Working() bool {
	return s.doom == nil && s.Err() == nil && s.Intent() == op.Staying && !s.Table().Closing()
}

// Quiesce notes that the peer has said goodbye with no RMA in flight.
func (s *Session) Quiesce() { s.quiesced = true }

// Quiesced reports whether it has.
func (s *Session) Quiesced() bool { return s.quiesced }

// Hazard judges the links that are down, and reports whether all of those have
// been closed as far as they can be.
func (s *Session) Hazard() (h memory.Hazard, settled bool) {
	for _, l := range s.Links {
		switch {
		case l.State() == rail.Down:
			return memory.Active, false
		case !l.MayStray() || s.quiesced:
		case s.Fate.Gone():
			h = memory.Trailing
		default:
			h = memory.Active
		}
	}
	return h, true
}

// EveryLink reports whether something holds of them all.
func (s *Session) EveryLink(holds func(*rail.Link) bool) bool {
	return !slices.ContainsFunc(s.Links, func(l *rail.Link) bool { return !holds(l) })
}

// Moving reports whether any link has a chunk.
func (s *Session) Moving() bool {
	return s.Copying > 0 || slices.ContainsFunc(s.Links, func(l *rail.Link) bool { return l.Chunks > 0 })
}

// LeastLoaded returns the usable link with the least in flight, or nil. Of
// equals it takes the first from start on. Suspect links are the last resort.
func (s *Session) LeastLoaded(start int) *rail.Link {
	var best *rail.Link
	for i := range s.Links {
		if i += start; i >= len(s.Links) {
			i -= len(s.Links)
		}
		l := s.Links[i]
		if !l.Usable() {
			continue
		}
		if best == nil || best.Suspect && !l.Suspect || best.Suspect == l.Suspect && l.Load() < best.Load() {
			best = l
		}
	}
	return best
}

// Close drops the packets and requests of a peer that has ended.
func (s *Session) Close() {
	for pkt, ok := s.unsent.Pop(); ok; pkt, ok = s.unsent.Pop() {
		pkt.release()
	}
	s.Acknowledge(s.sender.Next())
	s.requests = requests{}
	s.Trim()
}
