package sdk

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
)

// A read into a region cannot be repeated on another link while a device still
// holds the original, which could store old bytes at any later time. Where the
// endpoint must stay open, the read is fenced off instead: the region gets a new
// registration on that device, and the one that the read was posted under is closed.

// mayFence reports whether a chunk in flight on a link that has just gone down
// is left to fence. It needs Node.mu.
func (ch *chunk) mayFence(l *link) bool {
	p := l.peer
	return l.device.traits.Fences && ch.kind == chunkRead && ch.bounce == nil && p.err == nil && p.lossCause == nil
}

// fence ends the reads that a retired link still holds, so that they move to
// the peer's other links. Those that it cannot fence become orphans.
func (l *link) fence(cause error) {
	d, n := l.device, l.peer.node
	// One at a time, so that every earlier registration is closed by now.
	d.fencing.Lock()
	defer d.fencing.Unlock()
	for {
		n.mu.Lock()
		reads := l.unfenced()
		if len(reads) == 0 {
			n.unlockLater()
			return
		}
		region := reads[0].chunk.op.span.region
		region.pins++
		n.unlockLater()

		old, err := region.claim.Reregister(d.worker)
		if err == nil {
			d.retireKey(region, &old)
		} else {
			n.log.Warn("read not repeated", "peer", l.peer, "device", d.info.Name, "reason", err)
		}

		n.mu.Lock()
		for _, p := range l.unfenced() {
			switch ch := p.chunk; {
			case ch == nil || ch.orphan || !ch.op.span.region.claim.Shares(region.claim):
			case err != nil:
				ch.orphaned(cause)
			default:
				// The device goes on counting these bytes against its limit.
				p.chunk, p.fenced = nil, len(ch.local)
				d.pending += p.fenced
				ch.landed(l, true, cause)
			}
		}
		region.pins--
		n.unlockLater()
	}
}

// unfenced returns the link's posts that wait for fence. It needs Node.mu.
func (l *link) unfenced() []*post {
	return slices.DeleteFunc(l.flying.Values(), func(p *post) bool { return p.chunk == nil || p.chunk.orphan })
}

// retireKey closes a registration that a region has just given up, once the
// links that are up have ended what they posted under it.
func (d *device) retireKey(region *Region, old *ofi.Registration) {
	n := d.node
	var users []*post
	// The progress lock waits for a batch that was put together under the old one.
	d.exclusively(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, p := range d.posts {
			if p.state != postFlying || p.chunk == nil {
				continue
			}
			if other := p.chunk.op.span.region; other != nil && other.claim.Shares(region.claim) {
				p.oldKey, users = true, append(users, p)
			}
		}
	})
	// A link that ends nothing goes down within its own time limit.
	_ = n.waitUntil(context.Background(), func() bool {
		users = slices.DeleteFunc(users, func(p *post) bool { return !p.oldKey || p.link.state == linkDown })
		return len(users) == 0
	})
	old.Close()
}
