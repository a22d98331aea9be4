package connect

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Plain efa numbers the packets between two endpoints, and keeps the count with the address, which all
// connections between them share. A node that removes the address starts at zero again, and is
// deaf to one that has not. So before a new connection, each side waits until its older ones have
// answered or ended. The caller then drops what is left over, and names the links on which the listener must too.

const renumberPause = time.Millisecond

var errUnsettled = errors.New("an earlier connection to that node neither answers nor has ended; try again once it has")

// renumber sees to some links of a meeting, and then calls open, which is to open them all, with those that start at zero.
func (n *Node) renumber(ctx context.Context, m *meeting, names []wire.Name, links wire.LinkSet, open func(fresh wire.LinkSet) error) error {
	if !m.rails[0].NumbersPackets {
		return open(0)
	}
	ends := func(yield func(int, farEnd) bool) {
		ours, theirs := m.sides()
		for i, pair := range m.pairs {
			end := farEnd{m.rails[pair[ours]], names[pair[theirs]]}
			if links.Has(i) && end.rail.Device.CheckName(end.name) == nil && !yield(i, end) {
				return
			}
		}
	}
	var older []*rail.Link
	for _, end := range ends {
		older = append(older, end.rail.HeardAt(end.name)...)
	}
	challenge(older)
	for budget := sched.NewBudget(n.Scheduler, n.handshakeTimeout()); budget.Left() > 0; {
		if older = slices.DeleteFunc(older, challengeEnded); len(older) == 0 {
			if opened, err := n.tryRenumber(m.Calls, ends, open); opened {
				return err
			}
		}
		if !sched.Sleep(ctx, n.Scheduler, renumberPause) {
			return ctx.Err()
		}
	}
	return errUnsettled
}

// farEnd is the endpoint that a link is to lead to.
type farEnd struct {
	rail *rail.Rail
	name wire.Name
}

func challengeEnded(l *rail.Link) bool {
	p := l.Peer().(*peer.Peer)
	p.Lock()
	defer p.Unlock()
	return answeredOrDown(l)
}

// tryRenumber calls open, unless it is too soon. Only a caller waits for another's first answer, so two that cross do not wait for each other.
func (n *Node) tryRenumber(calls bool, ends iter.Seq2[int, farEnd], open func(wire.LinkSet) error) (opened bool, err error) {
	n.Scheduler.Lock(&n.numbering)
	defer n.numbering.Unlock()
	var fresh wire.LinkSet
	for i, end := range ends {
		switch state := end.rail.Renumber(end.name); {
		case state == rail.Draining, state == rail.Untried && calls:
			return false, nil
		case state == rail.Fresh:
			fresh |= 1 << i
		}
	}
	return true, open(fresh)
}
