package rma

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A large transfer with GPU memory of the peer's that the links cannot reach is relayed through pinned
// buffers which that peer lends. It is cut into legs of one buffer each. A leg is a transfer of its own,
// by RMA, which the owner's driver follows with a copy for a write, and precedes with one for a read.
// This is the side that borrows; lending.go is the owner's.

const (
	// minRelayed is the size from which the copies that RMA saves repay a further round trip.
	minRelayed = 256 << 10
	// maxLoans lets two travel, while two wait for an answer that is behind those on the link, and two are copied.
	maxLoans = 6
	// loanLife is how long an idle buffer is kept from the owner's other peers.
	loanLife = 300 * time.Millisecond
)

var errLoanUnreachable = errors.New("every link to the buffer that the peer had lent went down")

// borrower is the relayed transfers toward one peer.
type borrower struct {
	mover *Mover
	turns list.List[*Transfer] // with legs yet to begin
	legs  []*leg
	idle  []*loan // the longest so first
	state borrowerState
	ask   session.Request
}

type borrowerState uint8

const (
	mayBorrow borrowerState = iota
	borrowing
	refused // until the next tick
)

// loan is a buffer of the peer's.
type loan struct {
	wire.Loan
	target Target
	idleAt time.Duration
}

// leg is the part of a relayed transfer that goes through one loan.
type leg struct {
	Transfer
	// whole is nil once the leg has let go of it. A write is held until its Drain is answered, since until then it could land over a later one.
	whole   *Transfer
	loan    *loan
	extents []wire.Extent
	phase   legPhase
	copy    driverCopy
}

type legPhase uint8

const (
	atOwner legPhase = iota // its Fill or Drain is unanswered
	onWire
	arrived // and its own operation is about to end
)

// driverCopy is a leg's Fill or Drain.
type driverCopy struct {
	session.Request
	leg *leg
}

// mayRelay reports whether a transfer that would be by RMA for host memory is worth relaying, and can be.
func (t *Transfer) mayRelay() bool {
	return t.Target.OnGPU && t.Total >= minRelayed && t.Mover.Has(wire.GPUSharing)
}

// pumpLegs begins legs for as long as there are loans. With none to be had, the owner serves what is left.
func (m *Mover) pumpLegs() {
	for b := &m.borrower; b.turns.Len() > 0 && !m.Doomed(); {
		switch t := b.turns.Front().Value; {
		case t.client.Barred():
		case len(b.idle) > 0:
			last := len(b.idle) - 1
			l := b.idle[last]
			if b.idle = b.idle[:last]; m.reachesAny(l.target.Grants) {
				t.beginLeg(l)
			} else {
				m.giveBack(l)
			}
		case b.state == mayBorrow && len(b.legs) < maxLoans:
			b.mover, b.state = m, borrowing
			b.ask = session.Request{Request: t.Target.Source.request(wire.Borrow, 0), Asker: b}
			m.Ask(&b.ask)
		case b.state == refused && len(b.legs) == 0:
			t.turn.Unlink()
			t.path = byOwner
			t.takePath()
		default:
			return
		}
	}
}

// Answered implements [session.Asker], for a Borrow.
func (b *borrower) Answered(reply *wire.Reply) {
	m, l := b.mover, &loan{Loan: wire.ParseLoan(reply.Value), target: Target{Grants: reply.Grants, lent: true}}
	if b.state = refused; reply.Status == wire.OK && l.Size > 0 && len(reply.Grants) == len(m.Links) {
		b.state = mayBorrow
		m.shelve(l)
	}
	m.NeedTick()
	m.Pump()
}

// shelve readies a loan for the next leg. One that a failed write may yet store into is neither used again nor
// returned: its owner keeps it apart until this node has gone.
func (m *Mover) shelve(l *loan) {
	if !l.target.strayed {
		l.idleAt, m.borrower.idle = m.Common.Clock.Now(), append(m.borrower.idle, l)
		m.NeedTick()
	}
}

func (m *Mover) giveBack(l *loan) { m.Frame(wire.Return, 0, uint64(l.ID), nil) }

// tickLoans returns those that have lain idle.
func (m *Mover) tickLoans(clock time.Duration) {
	b := &m.borrower
	if b.state == refused {
		b.state = mayBorrow
	}
	b.idle = slices.DeleteFunc(b.idle, func(l *loan) bool {
		due := clock-l.idleAt >= loanLife
		if due {
			m.giveBack(l)
		}
		return due
	})
}

func (t *Transfer) beginLeg(l *loan) {
	m, g := t.Mover, &leg{whole: t, loan: l}
	g.Init(g)
	g.Mover, g.Target, g.copy.leg, g.copy.Asker = m, &l.target, g, &g.copy
	for size := min(t.nextStretch(t.issued), int(l.Size)); g.Total < size && len(g.extents) < wire.MaxExtents; {
		part, _ := t.advance(size - g.Total)
		g.extents = append(g.extents, wire.Extent{Offset: part.Remote, Len: part.Len})
		g.Pages = append(g.Pages, op.Page{Local: part.Local, Remote: int64(g.Total), Len: part.Len})
		g.Total += part.Len
	}
	// Its Drain is to overtake no write, like a notice.
	g.Sum, g.Following, g.Notifies = t.Sum, t.Total-t.issued+t.Following, t.Kind == op.Write
	if t.turn.Unlink(); t.issued < t.Total {
		t.Resume()
	}
	m.borrower.legs = append(m.borrower.legs, g)
	if t.Hold(); t.Kind == op.Write {
		g.travel()
	} else {
		g.askOwner(wire.Fill)
	}
}

func (g *leg) travel() {
	t := g.whole
	if g.phase = onWire; g.Admit(&g.Mover.Owner, t.Kind, &op.Caller{Parent: g}, t.Local, nil) {
		g.Move()
	}
}

func (g *leg) askOwner(verb wire.Verb) {
	m := g.Mover
	for extents := range slices.Chunk(g.extents, m.LongestBody()/wire.ExtentSize) {
		wire.AppendExtents(m.Reserve(wire.Extents, 0, uint64(g.loan.ID), len(extents)*wire.ExtentSize)[:0], extents)
	}
	g.phase, g.copy.Request.Request = atOwner, g.whole.Target.Source.request(verb, g.loan.ID)
	m.Ask(&g.copy.Request)
}

// Answered implements [session.Asker].
func (c *driverCopy) Answered(reply *wire.Reply) {
	g := c.leg
	if err := session.ReplyError(reply); err != nil && g.whole != nil {
		g.whole.End(err)
	}
	if g.whole != nil && c.Verb == wire.Fill {
		g.travel()
	} else {
		g.finish()
	}
	g.Mover.Pump()
}

// Start implements [op.Behaviour]. Nothing is in the way of a leg that was not in that of its whole.
func (*leg) Start() {}

// Barred implements [Client].
func (*leg) Barred() bool { return false }

// ChunkEnded implements [Client].
func (*leg) ChunkEnded() {}

// Transferred implements [Client].
func (g *leg) Transferred() {
	g.phase = arrived
	g.End(nil)
	g.Mover.Pump()
}

// PartEnded implements [op.Parent], for the leg's own operation.
func (g *leg) PartEnded(_ *op.Op, err error) {
	t := g.whole
	if t.CRC ^= g.CRC; t.Kind != op.Write {
		t.Affect(g.Effect)
	}
	if err != nil {
		t.End(err)
	}
}

// Settle implements [op.Behaviour].
func (g *leg) Settle() {
	switch m, t := g.Mover, g.whole; {
	case g.phase == arrived && t.Kind == op.Write:
		t.Affect(op.Partial)
		g.askOwner(wire.Drain)
	case g.phase == arrived:
		g.finish()
	default:
		// Whoever ended it may not go on to pump, and may be going through the peer's operations.
		g.finish()
		m.Common.Scheduler.Go(func() {
			m.Lock()
			defer m.UnlockAndPost()
			m.Pump()
		})
	}
}

// finish follows the leg's last use of its loan. Pump afterwards.
func (g *leg) finish() {
	b := &g.Mover.borrower
	b.legs = slices.DeleteFunc(b.legs, func(other *leg) bool { return other == g })
	g.Mover.shelve(g.loan)
	g.letGoOfWhole()
}

func (g *leg) letGoOfWhole() {
	if t := g.whole; t != nil {
		g.whole = nil
		t.holdEnded()
	}
}

// stopLegs is a relayed transfer's part of Stop.
func (t *Transfer) stopLegs(err error) {
	for _, g := range slices.Clone(t.Mover.borrower.legs) {
		switch {
		case g.whole != t:
		case g.phase != atOwner:
			g.End(err)
		case t.Kind != op.Write:
			g.letGoOfWhole()
		}
	}
}

// dropLegs lets go of the writes whose Drain a peer that has ended will not answer.
func (m *Mover) dropLegs() {
	for _, g := range slices.Clone(m.borrower.legs) {
		if g.phase == atOwner {
			g.finish()
		}
	}
}
