package connect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// On EFA a new process may get the queue pair of one that died, and an address
// vector holds only one of the two. A handshake or a greeting proves that its
// sender is the newer. An address that was handed to us may be either.

// challengeLimit is how long a peer has to show that it still has its queue pair.
const challengeLimit = time.Second

// refuseStale fails if a peer that lives has the queue pair of one of names.
func (n *Node) refuseStale(ctx context.Context, rails []*rail.Rail, names []wire.Name) error {
	var rivals []*rail.Link
	for _, r := range rails {
		for _, name := range names {
			rivals = append(rivals, r.Rivals(name)...)
		}
	}
	rivals = slices.DeleteFunc(rivals, func(l *rail.Link) bool { return l.Foreign }) // those cannot be asked
	challenge(rivals)
	budget := sched.NewBudget(n.Scheduler, challengeLimit)
	for _, l := range rivals {
		p, holds := l.Peer().(*peer.Peer), false
		p.Await(ctx, budget.Left(), func() bool {
			// A control connection that stands speaks for a peer that is only suspended.
			holds = !l.IsDown() && (!l.Suspect || p.Control != nil)
			return answeredOrDown(l)
		})
		if holds {
			return fmt.Errorf("the address is stale: %s has that queue pair now", p.Name)
		}
	}
	return ctx.Err()
}

// challenge asks for an answer on each link.
func challenge(links []*rail.Link) {
	for _, l := range links {
		p := l.Peer().(*peer.Peer)
		p.Lock()
		l.Suspect = true // until it is heard
		p.NeedTick()
		p.SignalOn(l, wire.AckNow)
		p.UnlockAndPost()
	}
}

// answeredOrDown needs the peer's lock.
func answeredOrDown(l *rail.Link) bool { return l.IsDown() || !l.Suspect }
