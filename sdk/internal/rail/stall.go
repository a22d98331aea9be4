package rail

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/traits"
)

const (
	// maxRetryGap is the longest pause before a stalled link tries again.
	maxRetryGap = 10 * time.Millisecond
	// briefStall is how long a stall lasts before its operations are timed.
	briefStall = 100 * time.Microsecond
	// resetPause keeps posts off a foreign peer's link after a fault. ofi_rxm looks
	// for broken connections every 10 ms, and until then fails all that it is given.
	resetPause = 15 * time.Millisecond
)

// stall is a time in which the device puts a link's posts off. The zero value is none.
// Times are the scheduler's, and all here needs both locks.
type stall struct {
	since, retryAt time.Duration
	resetting      bool // the device must be polled once more after retryAt
}

func (s *stall) begin(at time.Duration) {
	if s.since == 0 {
		*s = stall{since: at}
	}
}

func (l *Link) pause() {
	at := l.Rail.Table.Scheduler.Now()
	l.stall = stall{since: at, retryAt: at + resetPause, resetting: true}
}

// retry returns how many posts a stalled link may try now: one, after a pause
// that grows with the stall. It fails the operations that have waited too long.
func (l *Link) retry() int {
	s, at := &l.stall, l.Rail.Table.Scheduler.Now()
	if at < s.retryAt {
		return 0
	}
	if s.resetting {
		s.resetting = false
		return 0
	}
	if s.retryAt = at + min((at-s.since)/8, maxRetryGap); at-s.since < briefStall {
		return 1
	}
	deadline := l.Rail.ProgressDeadline
	var late []*Post
	for e := l.waiting.Front(); e != nil; e = e.Next() {
		p := e.Value
		if p.since == 0 {
			p.since = at
		}
		if p.Kind != Packet && at-max(p.since, s.since) > deadline && l.peer.Unresponsive(deadline) {
			late = append(late, p)
		}
	}
	for _, p := range late {
		if p.since != 0 { // or it has ended with an earlier one
			p.Sender.(Chunk).Overdue(fmt.Errorf("%w: the provider would not take it for %v; %s: %w", op.ErrStalled, deadline, l.likelyCause(), device.ErrAgain))
		}
	}
	return 1
}

func (l *Link) likelyCause() string {
	const absent = "the peer may be absent or stopped"
	if other := traits.Unanswered(l.Rail.Info.Layers); l.Foreign && !l.reached && other != "" {
		return absent + ", or " + other
	}
	return absent
}

// reconnect drops the connections on which foreign peers have refused an access. That must come before
// the next post, and once: dropping the connection that replaces one leaves the other side half connected.
// It needs only the rail's lock.
func (r *Rail) reconnect() {
	for _, l := range r.faulted {
		if route, ok := l.route.(device.Reconnecter); ok {
			route.Reconnect()
		}
		r.hold(l.owner)
		for e := l.flying.Front(); e != nil; e = e.Next() {
			e.Value.slot.dropped = true
		}
		l.pause()
		r.letGo()
	}
	r.faulted = nil
}
