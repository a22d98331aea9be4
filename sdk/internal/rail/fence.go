package rail

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// A read into a region cannot be repeated on another link while a device still
// holds the original, which could store old bytes at any later time. Where the
// endpoint must stay open, the read is fenced off instead: the region gets a new
// registration on that device, and the one that the read was posted under is closed.

// mayFence reports whether a chunk in flight on a link that has just gone down is left to fence.
func (l *Link) mayFence(p *Post) bool {
	return l.Rail.Fences && p.Kind == Read && p.bounce == nil && !l.peer.Doomed()
}

// unfenced returns the link's posts that wait for fence.
func (l *Link) unfenced() []*Post {
	return slices.DeleteFunc(l.flying.Values(), func(p *Post) bool { return p.Kind != Read || p.state == Orphaned })
}

// fence ends the reads that a retired link still holds, so that they move to the
// peer's other links. Those that it cannot fence become orphans. The caller holds no lock.
func (l *Link) fence(cause error) {
	r := l.Rail
	// One at a time, so that every earlier registration is closed by now.
	r.Table.Scheduler.Lock(&r.fencing)
	defer r.fencing.Unlock()
	for open := true; open; {
		l.owner.Lock()
		reads := l.unfenced()
		if len(reads) == 0 {
			l.owner.Unlock()
			return
		}
		region := reads[0].Local.Region()
		region.Sublease()
		l.owner.Unlock()

		old, err := region.Reregister(r.Domain)
		if err == nil {
			r.retireKey(region, &old)
		} else {
			r.Table.Log.Warn("read not repeated", "peer", l.owner.Name, "device", r.Info.Name, "reason", err)
		}
		open = r.Exclusively(func() {
			r.hold(l.owner)
			for _, p := range l.unfenced() {
				switch {
				case p.state != Flying || !p.Local.Region().Shares(region.Claim):
				case err != nil:
					p.orphan(cause)
				default:
					l.replace(p, cause)
				}
			}
		})
		region.EndLease()
	}
}

// replace ends a read that is fenced off. The device goes on counting its bytes against
// its limit, and so a ghost keeps its place. It needs both locks.
func (l *Link) replace(p *Post, cause error) {
	g := &ghost{size: p.Local.Len()}
	g.post = Post{Sender: g, state: Orphaned, link: l, slot: p.slot}
	g.post.place.Value, p.slot.post, p.slot = &g.post, &g.post, nil
	l.flying.PushBack(&g.post.place)
	l.Packets++
	l.Rail.load.add(0, g.size)
	l.end(p, true, cause)
}

type ghost struct {
	post Post
	size int
}

func (g *ghost) Landed(l *Link, _ bool, _ *memory.Buffer, _ error) { l.Rail.load.add(0, -g.size) }

// retireKey closes a registration that a region has just given up, once the
// links that are up have ended what they posted under it.
func (r *Rail) retireKey(region *memory.Region, old *device.Registration) {
	// users marks them, or looks for those that are marked. The rail's lock waits for a batch that was put together under the old one.
	users := func(mark bool) (left bool) {
		r.Table.Scheduler.Lock(&r.mu)
		for _, s := range r.slots.flying() {
			r.hold(s.link.owner)
			other := s.post.Local.Region()
			s.oldKey = s.oldKey || mark && other != nil && other.Shares(region.Claim)
			left = left || s.oldKey && !s.link.IsDown()
		}
		r.Table.Driver.Wake(r.unlock() | r.Bit)
		return left
	}
	// A link that ends nothing goes down within its own time limit.
	if users(true) {
		r.roster.changed.Await(context.Background(), r.Table.Scheduler, sched.Forever, func() bool { return !users(false) })
	}
	old.Close()
}
