package connect

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Plain efa numbers the packets between two endpoints, and keeps the count with the address, which all
// connections between them share. A node that removes the address starts at zero again, and is deaf
// to one that has not. The provider also greets each address just once, and starts no RMA until it is greeted.
// So both nodes must keep the count, or both reset it while neither sends: they compare in rounds until they agree.

// The pause between rounds doubles from the first to the last.
const firstPause, lastPause = time.Millisecond, 32 * time.Millisecond

var errUnsettled = errors.New("an earlier connection to that node neither answers nor has ended; try again once it has")

// numbering is one side's part in the rounds of a meeting. It is released once the links are open.
type numbering struct {
	node   *Node
	claims []*rail.Claim // by link, and nil where there is no count to agree on
	quiet  wire.LinkSet  // on both sides, in the last round
}

// newNumbering is for a meeting that has its pairs, with a node whose devices have these names.
func (n *Node) newNumbering(m *meeting, with wire.Incarnation, names []wire.Name) *numbering {
	u := &numbering{node: n, claims: make([]*rail.Claim, len(m.pairs))}
	ours, theirs := m.sides()
	for i, pair := range m.pairs {
		// A node has only one count with itself.
		if r, name := m.rails[pair[ours]], names[pair[theirs]]; r.NumbersPackets && with != n.Incarnation && r.Device.CheckName(name) == nil {
			u.claims[i] = r.NewClaim(name)
		}
	}
	return u
}

// each calls f for the links that have a count.
func (u *numbering) each(f func(link int, c *rail.Claim)) {
	for i, c := range u.claims {
		if c != nil {
			f(i, c)
		}
	}
}

// challenge has older connections show that their counts still match.
func (u *numbering) challenge() { u.each(func(_ int, c *rail.Claim) { challenge(c.Heard()) }) }

// take returns the counts, and reports whether it got every claim.
func (u *numbering) take() (counts []wire.Count, held bool) {
	counts, held = slices.Repeat([]wire.Count{wire.Kept}, len(u.claims)), true
	u.each(func(i int, c *rail.Claim) {
		if held {
			counts[i], held = c.Take()
		}
	})
	return counts, held
}

func (u *numbering) release() { u.each(func(_ int, c *rail.Claim) { c.Release() }) }

// conclude ends a round, as the other side does, and reports whether it was the last. A count is reset
// only after two quiet rounds: what the first one reads may make the provider send packets of its own.
func (u *numbering) conclude(ours, theirs []wire.Count) bool {
	reset, agreed := wire.CompareCounts(ours, theirs)
	unconfirmed := reset &^ u.quiet
	if u.quiet = reset; !agreed {
		u.release() // two dials that cross may each hold what the other lacks
	}
	if !agreed || unconfirmed != 0 {
		return false
	}
	u.each(func(i int, c *rail.Claim) {
		if reset.Has(i) {
			c.Reset()
		}
	})
	return true
}

// lead runs the dialer's rounds.
func (u *numbering) lead(ctx context.Context, h *handshake.Dialer, terms handshake.Join) error {
	u.challenge()
	return u.repeat(ctx, func() (bool, error) {
		terms.Counts, _ = u.take()
		theirs, err := h.Compare(terms)
		return err == nil && u.conclude(terms.Counts, theirs), err
	})
}

// follow runs the listener's rounds, if the dialer has begun any.
func (u *numbering) follow(h *handshake.Listener, theirs []wire.Count) (err error) {
	if theirs != nil {
		u.challenge()
	}
	for theirs != nil && err == nil {
		ours := theirs
		if !slices.Contains(theirs, wire.Busy) { // or its claims would only be in the way of a round that can succeed
			ours, _ = u.take()
		}
		u.conclude(ours, theirs)
		theirs, err = h.Compare(ours)
	}
	return err
}

// await is for a connection that has no rounds. It keeps that from starting in the middle of another's.
func (u *numbering) await(ctx context.Context) error {
	return u.repeat(ctx, func() (bool, error) {
		_, held := u.take()
		if !held {
			u.release()
		}
		return held, nil
	})
}

// repeat calls try until that is done, and gives up a little before the handshake would.
func (u *numbering) repeat(ctx context.Context, try func() (done bool, err error)) error {
	s := u.node.Scheduler
	budget := sched.NewBudget(s, u.node.handshakeTimeout()-time.Second/2)
	for pause := firstPause; budget.Left() > 0; pause = min(2*pause, lastPause) {
		if done, err := try(); done || err != nil {
			return err
		}
		if u.quiet != 0 { // the claims are held, and others wait
			pause = firstPause
		}
		if !sched.Sleep(ctx, s, pause+time.Duration(s.Random()%uint64(pause))) {
			return ctx.Err()
		}
	}
	return errUnsettled
}
