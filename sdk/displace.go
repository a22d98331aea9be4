package sdk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// On EFA a new process may get the queue pair of one that died, and an address
// vector holds only one of the two. A handshake or a greeting proves that its
// sender is the newer. An address that was handed to us may be either.

// challengeLimit is how long a peer has to show that it still has its queue pair.
const challengeLimit = time.Second

// refuseStale fails if a peer that lives has the queue pair of one of names.
func (n *Node) refuseStale(ctx context.Context, devices []*device, names []wire.Name) error {
	var rivals []*link
	for _, d := range devices {
		if !d.traits.ReusesNames {
			continue
		}
		d.exclusively(func() {
			for _, name := range names {
				if old := d.worker.Displaced(name); old != nil {
					n.mu.Lock()
					rivals = append(rivals, n.linksAt(old)...)
					n.mu.Unlock()
				}
			}
		})
	}
	// A foreign peer cannot be asked.
	if rivals = slices.DeleteFunc(rivals, func(l *link) bool { return l.peer.isForeign }); len(rivals) == 0 {
		return nil
	}

	n.mu.Lock()
	for _, l := range rivals {
		l.suspect = true // until it is heard
		l.peer.needTick()
		l.signal(wire.AckNow)
	}
	n.unlockLater()
	limited, cancel := context.WithTimeout(ctx, challengeLimit)
	defer cancel()
	var holder *Peer
	_ = n.waitUntil(limited, func() bool {
		rivals = slices.DeleteFunc(rivals, func(l *link) bool { return l.state == linkDown })
		if i := slices.IndexFunc(rivals, func(l *link) bool { return !l.suspect }); i >= 0 {
			holder = rivals[i].peer
		}
		return holder != nil || len(rivals) == 0
	})
	// A control connection that stands speaks for a peer that is only suspended.
	if i := slices.IndexFunc(rivals, func(l *link) bool { return l.peer.control != nil }); holder == nil && i >= 0 {
		holder = rivals[i].peer
	}
	if holder != nil {
		return fmt.Errorf("the address is stale: %s has that queue pair now", holder.name)
	}
	return ctx.Err()
}

// displace ends the peers at an address whose queue pair another has taken.
func (n *Node) displace(old *ofi.Address) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.linksAt(old) {
		l.peer.end(fmt.Errorf("%w: another process has taken its place", ErrPeerLost))
	}
}

// linksAt needs Node.mu.
func (n *Node) linksAt(address *ofi.Address) (links []*link) {
	for _, p := range n.peers {
		for _, l := range p.links {
			if l.address == address {
				links = append(links, l)
			}
		}
	}
	return links
}
