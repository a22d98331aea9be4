package rail

import (
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// TryTap waits briefly for the next packet of a link of the rail's, and offers it to take, under the peer's lock. That
// is a short cut for a step, which gets any packet that is declined. Afterwards the caller must see the
// rails driven that are marked, and this one if it is Dirty.
func (r *Rail) TryTap(l *Link, tap device.Tap, take func(packet []byte) bool) (taken bool, marked op.Rails) {
	if r.Dirty() || r.Stalled() || !r.mu.TryLock() {
		return false, 0
	}
	b := &r.batch
	// One in so many is left to a step, which reads the events.
	if r.state == serving && (b.steps+1)%eventEvery != 0 {
		if packet := tap.Peek(); packet != nil {
			l.owner.Lock()
			taken = l.state == Up && take(packet)
			if marked, _ = l.owner.Release(); taken {
				tap.Consume(packet)
				b.steps++
			}
		}
	}
	r.mu.Unlock()
	return taken, marked
}
