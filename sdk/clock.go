package sdk

import (
	"runtime"
	"time"
)

const (
	maxTick = 100 * time.Millisecond
	// maxRound is the longest pause between two looks at all of many peers.
	maxRound = 500 * time.Millisecond
	// maxIdleTick is the longest pause between ticks.
	maxIdleTick = time.Second
)

var epoch = time.Now()

// now is the monotonic time, and never zero.
func now() time.Duration { return time.Since(epoch) + 1 }

// ticker is a node's clock, and the timer that keeps its timeouts. It ticks each
// period, or more slowly when nothing is under way. It is under Node.mu.
type ticker struct {
	period, round time.Duration
	timer         *time.Timer
	idle          bool
	nextTick      time.Duration // by the clock
	elapsed       time.Duration
	readAt        time.Duration // by now
}

func periodFor(timeout time.Duration) time.Duration {
	return min(max(timeout/20, time.Millisecond), maxTick)
}

func newTicker(peerTimeout time.Duration) ticker {
	period := periodFor(peerTimeout)
	round := max(min(peerTimeout/10, maxRound), period)
	return ticker{period: period, round: round, timer: time.NewTimer(period), nextTick: period, readAt: now()}
}

// clock is at most a period old. It stands still while this process is
// suspended, since that time is not the peers' silence.
func (t *ticker) clock() time.Duration {
	if t.idle {
		t.advance()
	}
	return t.elapsed
}

func (t *ticker) advance() {
	at := now()
	t.elapsed, t.readAt = min(t.elapsed+at-t.readAt, t.nextTick+t.period), at
}

// rewind sets the next tick to a time by the clock, but at least a period away.
func (t *ticker) rewind(to time.Duration) {
	pause := min(max(to-t.elapsed, t.period), maxIdleTick)
	t.idle, t.nextTick = pause > t.period, t.elapsed+pause
	t.timer.Reset(pause)
}

// runTicker never enters the provider, so peers are timed out and waiters
// failed even if that is stuck.
func (n *Node) runTicker() {
	for {
		processors.Store(int32(runtime.GOMAXPROCS(0)))
		select {
		case <-n.life.Done():
			return
		case <-n.timer.C:
		}
		n.tick()
		n.drainLibraryLog()
	}
}
