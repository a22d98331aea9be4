package rail

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// maxTap is how long a device is polled for one packet: a round trip between neighbours.
const maxTap = 30 * time.Microsecond

// Taker is offered a packet under its peer's lock, and reports whether it took it. If not, it has done nothing.
type Taker func(packet []byte) bool

// TryTap waits briefly for the next packet of a link that is up, and offers it to take. That is a short cut for
// steps, and ends as soon as one has anything else to do. A packet that is declined goes the usual way. Afterwards
// the caller must see the rails driven that are marked, and this one if it is Dirty.
func (r *Rail) TryTap(l *Link, tap device.Tap, take Taker) (taken bool, marked op.Rails) {
	if r.Dirty() || r.Stalled() || !r.mu.TryLock() {
		return false, 0
	}
	switch {
	case r.state != serving || r.countStep() > Errand:
	case tap == nil:
		taken = r.tapDevice(l, take)
	default:
		if packet := tap.Peek(); packet != nil && r.offer(l, packet, take) {
			tap.Consume(packet)
			taken = true
		}
	}
	marked, r.batch.marked = r.batch.marked, 0
	r.mu.Unlock()
	return taken, marked
}

func (r *Rail) offer(l *Link, packet []byte, take Taker) bool {
	l.owner.Lock()
	taken := l.state == Up && take(packet)
	marked, _ := l.owner.Release()
	r.batch.marked |= marked
	return taken
}

// tapDevice polls until anything completes, and offers that if it is one receive.
func (r *Rail) tapDevice(l *Link, take Taker) bool {
	for began := r.Table.Scheduler.Now(); ; {
		r.restock()
		completions, found := r.run(true)
		if len(completions) == 1 && r.offerReceived(l, &completions[0], take) {
			return true
		}
		if r.reap(completions); len(completions) > 0 || found > Quiet || r.Dirty() || r.Table.Scheduler.Now()-began > maxTap {
			return false
		}
	}
}

func (r *Rail) offerReceived(l *Link, c *device.Completion, take Taker) bool {
	s := r.slots.find(c.Context)
	r.letGo() // a receive that was refused may have left a peer locked
	if s == nil || s.post != nil || c.Err != nil || s.link != nil && s.link != l || l.width == widening || !r.offer(l, s.packet(c), take) {
		return false
	}
	r.faults, s.posted, r.refill = 0, false, append(r.refill, s)
	return true
}
