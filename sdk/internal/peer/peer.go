// Package peer owns one peer's life: it puts its session, transfers, messages and windows
// together, hands each what arrives for it, judges whether the peer lives, and ends it.
//
// A Peer is under its own lock, which comes after a rail's and before the leaves. The Table's lock is one of those.
package peer

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/window"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Stage is how far a peer has come in connecting. It stays as it was when the peer ends.
type Stage uint8

const (
	// Waiting means that this side has yet to speak, or only answers.
	Waiting Stage = iota
	// Hailing means that it repeats its first signal on each link until that is heard.
	Hailing
	// Established means that the peer can be used.
	Established
)

// Spec is what it takes to make a peer. It never changes.
type Spec struct {
	// ID is what its packets carry.
	ID       wire.ConnID
	Provider config.Provider
	Endpoint config.Endpoint
	// Control is the connection of its handshake, if it had one.
	Control net.Conn
	// Calls says that this side opened the connection.
	Calls bool
	Kind  Kind
	// Gone, unless nil, is called with no lock held once the peer has ended.
	Gone func(*Peer)
}

// Kind is how a peer was met.
type Kind uint8

const (
	// Dialled is by Dial or Accept.
	Dialled Kind = iota
	// Private is the same, with its messages hidden from receives from any peer.
	Private
	// ByAddress is by AddPeer, of either side.
	ByAddress
	// Foreign is a program that is not Weft.
	Foreign
)

// Peer is a connection to another node.
type Peer struct {
	session.Session
	Spec
	// Serial orders it among the node's.
	Serial uint64

	Mover    rma.Mover
	Messages message.Channel
	Guest    window.Guest
	Remotes  window.Remotes

	table *Table
	ready chan struct{} // closed once it can be used, or has ended
	done  chan struct{}
	place list.Link[*Peer] // on one of the table's lists, and under its lock

	stage      Stage
	ending     ending
	born       time.Duration
	greeting   greeting
	watch      watch
	clearance  clearance
	vitals     vitals
	use        use
	reopenings []reopening  // by link, once one has failed
	request    wire.Request // that is being served
}

// Agree takes the peer's terms.
func (p *Peer) Agree(terms *wire.Party) {
	p.Session.Agree(terms)
	p.Mover.Limit(terms.Transfer)
	p.Messages.SetCredit(terms.Credit)
}

// Stage returns how far it has come in connecting.
func (p *Peer) Stage() Stage { return p.stage }

// Done is closed when the peer has ended. It needs no lock.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Hail asks for an answer on every link.
func (p *Peer) Hail() {
	p.stage = max(p.stage, Hailing)
	for _, l := range p.Links {
		l.HeardAt = p.Common.Clock.Now()
		p.SignalOn(l, wire.AckNow)
	}
}

// LinkUp implements [rail.Peer].
func (p *Peer) LinkUp(l *rail.Link) {
	// Only the caller speaks first, so once it is answered it knows that it was heard.
	if p.Calls && !l.Rail.Shared {
		p.SignalOn(l, wire.AckNow)
	}
	p.linksChanged()
}

// linksChanged follows a link's opening, its first packet, and its failure.
func (p *Peer) linksChanged() {
	p.ChooseOutlet()
	p.Mover.ReviewRoutes()
	if p.Inlet != nil && p.EveryLink(func(l *rail.Link) bool { return l.Heard || l.IsDown() }) {
		p.Establish()
	}
}

// Establish lets the peer be used.
func (p *Peer) Establish() {
	if p.stage == Established {
		return
	}
	p.stage = Established
	p.table.supersede(p)
	p.table.lookAgain(func(old *Peer) bool { return old.Terms.Incarnation == p.Terms.Incarnation }) // it can speak for those
	if !p.Links[0].Rail.HasSockets() || p.Foreign() {
		p.announce()
		return
	}
	p.Common.Scheduler.Go(func() {
		p.FindSockets()
		p.Lock()
		defer p.Unlock()
		p.announce()
	})
}

func (p *Peer) announce() {
	if !sched.Closed(p.ready) {
		close(p.ready)
	}
}

// AwaitReady waits until the peer can be used, or has ended without that. The caller holds no lock.
func (p *Peer) AwaitReady(ctx context.Context) error {
	woken := p.Common.Scheduler.Park(ctx, p.ready, sched.Forever)
	p.Lock()
	defer p.Unlock()
	switch {
	case p.stage == Established:
		return nil
	case woken:
		return p.Err()
	}
	return ctx.Err()
}

// FindSockets follows the first contact over shared endpoints. It tells the peer
// which of its incoming connections are this node's. The caller holds no lock.
func (p *Peer) FindSockets() {
	for _, l := range p.Links {
		l.FindSocket(func() {
			if p.Has(wire.Fencing) {
				p.Frame(wire.Origin, 0, uint64(l.Index)<<16|uint64(l.Socket.Local.Port()), nil)
			}
		})
	}
}

// LinkFaulted implements [rail.Peer].
func (p *Peer) LinkFaulted(l *rail.Link, err error) {
	if l.OnTrial() {
		l.Fail(err)
	} else if p.Recover(l, err) {
		p.probePorts(0)
	}
}

// LinkDown implements [rail.Peer]. It moves the link's packets to the others, and tells the peer.
func (p *Peer) LinkDown(l *rail.Link, cause error) {
	switch {
	case p.Err() != nil:
	case l.OnTrial():
		p.Frame(wire.LinkDown, 0, uint64(l.Index), nil)
		p.planReopening(l)
	case slices.ContainsFunc(p.Links, (*rail.Link).Standing):
		p.Counts.Of[op.LinksLost]++
		p.Frame(wire.LinkDown, 0, uint64(l.Index), nil)
		p.planReopening(l)
		p.Guest.ReviewGrants()
		p.Resend()
		p.linksChanged()
	case p.Control != nil:
		p.Lose(cause, byeGrace)
	default:
		p.Lose(cause, 0)
	}
}
