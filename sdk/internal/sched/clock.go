package sched

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxPeriod is the longest pause between the ticks of a clock that is busy.
	MaxPeriod = 100 * time.Millisecond
	// maxIdle is that of one which is not.
	maxIdle = time.Second
)

// PeriodFor returns the period that keeps a timeout.
func PeriodFor(timeout time.Duration) time.Duration {
	return min(max(timeout/20, time.Millisecond), MaxPeriod)
}

// Clock is the time by which a node keeps its timeouts. It is at most a period old, and stands
// still while the process is suspended, since that time is not the peers' silence. It ticks
// each period, or more slowly when nothing is under way.
type Clock struct {
	scheduler Scheduler
	wake      chan struct{}
	elapsed   atomic.Int64
	idle      atomic.Bool

	mu       sync.Mutex
	period   time.Duration
	nextTick time.Duration // by the clock
	readAt   time.Duration // by the scheduler
}

// NewClock returns a clock that one goroutine must keep going with Tick and Rewind.
func NewClock(s Scheduler, period time.Duration) *Clock {
	return &Clock{scheduler: s, wake: make(chan struct{}, 1), period: period, nextTick: period, readAt: s.Now()}
}

// Now returns the time.
func (c *Clock) Now() time.Duration {
	if c.idle.Load() {
		return c.read()
	}
	return time.Duration(c.elapsed.Load())
}

func (c *Clock) read() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.advance()
}

func (c *Clock) advance() time.Duration {
	at, before := c.scheduler.Now(), time.Duration(c.elapsed.Load())
	elapsed := max(min(before+at-c.readAt, c.nextTick+c.period), before)
	c.elapsed.Store(int64(elapsed))
	c.readAt = at
	return elapsed
}

// SetPeriod sets the period.
func (c *Clock) SetPeriod(period time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.period = period
}

// Shorten is SetPeriod if that makes the period shorter.
func (c *Clock) Shorten(period time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.period = min(c.period, period)
}

// Tick waits for the next tick, and reports whether ctx outlasted that.
func (c *Clock) Tick(ctx context.Context) bool {
	for hastened := true; hastened; {
		c.mu.Lock()
		pause := c.nextTick - time.Duration(c.elapsed.Load()) - (c.scheduler.Now() - c.readAt)
		c.mu.Unlock()
		hastened = c.scheduler.Park(ctx, c.wake, max(pause, 0))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.idle.Store(false)
	return ctx.Err() == nil
}

// Rewind sets the next tick to a time by the clock, but at least a period away.
func (c *Clock) Rewind(to time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := time.Duration(c.elapsed.Load())
	pause := min(max(to-elapsed, c.period), maxIdle)
	c.nextTick = elapsed + pause
	c.idle.Store(pause > c.period)
}

// Hasten has the next tick come within a period.
func (c *Clock) Hasten() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle.Swap(false) {
		c.nextTick = min(c.nextTick, c.advance()+c.period)
		Nudge(c.wake)
	}
}
