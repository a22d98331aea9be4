package sdk

import (
	"runtime"
	"time"
)

const (
	maxTick = 100 * time.Millisecond
	// maxRound is the longest that a peer with nothing under way goes unchecked.
	maxRound = 500 * time.Millisecond
)

var epoch = time.Now()

// now is the monotonic time, and never zero.
func now() time.Duration { return time.Since(epoch) + 1 }

// ticker is a node's clock, and the timer that keeps its timeouts. It ticks each
// period, or dozes for a round when nothing is under way. It is under Node.mu.
type ticker struct {
	period, round time.Duration // constant
	timer         *time.Timer
	dozing        bool
	elapsed       time.Duration
	readAt        time.Duration // by now
}

func newTicker(peerTimeout time.Duration) ticker {
	period := min(max(peerTimeout/20, time.Millisecond), maxTick)
	return ticker{period: period, round: max(min(peerTimeout/10, maxRound), period), timer: time.NewTimer(period), readAt: now()}
}

// clock is at most a period old. It stands still while this process is
// suspended, since that time is not the peers' silence.
func (t *ticker) clock() time.Duration {
	if t.dozing {
		t.advance()
	}
	return t.elapsed
}

func (t *ticker) advance() {
	at, expected := now(), t.period
	if t.dozing {
		expected = t.round
	}
	t.elapsed, t.readAt = t.elapsed+min(at-t.readAt, expected+t.period), at
}

// rewind sets the time of the next tick.
func (t *ticker) rewind(doze bool) {
	if t.dozing = doze; doze {
		t.timer.Reset(t.round)
	} else {
		t.timer.Reset(t.period)
	}
}

// runTicker never enters the provider, so peers are timed out and waiters
// failed even if that is stuck.
func (n *Node) runTicker() {
	for {
		processors.Store(int32(runtime.GOMAXPROCS(0)))
		select {
		case <-n.stop:
			return
		case <-n.timer.C:
		}
		n.tick()
		n.drainLibraryLog()
	}
}
