package sched

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Event wakes the goroutines that wait for some state to change. The zero value is ready.
type Event struct{ next atomic.Pointer[chan struct{}] }

// Fire follows a change. It costs one load while nobody waits.
func (e *Event) Fire() {
	if e.next.Load() != nil {
		if next := e.next.Swap(nil); next != nil {
			close(*next)
		}
	}
}

// Next returns a channel that the next Fire closes. Call it before looking at the state, or
// under the lock that guards both the state and Fire.
func (e *Event) Next() <-chan struct{} {
	for {
		if next := e.next.Load(); next != nil {
			return *next
		}
		next := make(chan struct{})
		if e.next.CompareAndSwap(nil, &next) {
			return next
		}
	}
}

// Await blocks until done returns true, and reports whether it did before ctx ended and limit passed.
func (e *Event) Await(ctx context.Context, s Scheduler, limit time.Duration, done func() bool) bool {
	if done() {
		return true
	}
	for budget := NewBudget(s, limit); ; {
		changed := e.Next()
		if done() {
			return true
		}
		if !s.Park(ctx, changed, budget.Left()) {
			return false
		}
	}
}

// Budget is a time limit that several waits share.
type Budget struct {
	scheduler Scheduler
	deadline  time.Duration
}

// NewBudget starts to spend limit, which may be Forever.
func NewBudget(s Scheduler, limit time.Duration) Budget {
	if limit == Forever {
		return Budget{}
	}
	return Budget{s, s.Now() + limit}
}

// Left returns the limit for the next wait.
func (b Budget) Left() time.Duration {
	if b.scheduler == nil {
		return Forever
	}
	return max(b.deadline-b.scheduler.Now(), 0)
}

// Group is a sync.WaitGroup that waits through a Scheduler. The zero value is ready.
type Group struct {
	running atomic.Int64
	changed Event
}

// Add counts one more task, until Done.
func (g *Group) Add() { g.running.Add(1) }

// Done undoes Add.
func (g *Group) Done() {
	if g.running.Add(-1) == 0 {
		g.changed.Fire()
	}
}

// Go runs f as a task.
func (g *Group) Go(s Scheduler, f func()) {
	g.Add()
	s.Go(func() {
		defer g.Done()
		f()
	})
}

// Wait blocks until no task is left, and reports whether that was within limit.
func (g *Group) Wait(s Scheduler, limit time.Duration) bool {
	return g.changed.Await(context.Background(), s, limit, func() bool { return g.running.Load() == 0 })
}

// Once is a sync.Once whose function may park. The zero value is ready.
type Once struct {
	mu   sync.Mutex
	done bool
}

// Do calls f unless an earlier call has, and returns once that has finished.
func (o *Once) Do(s Scheduler, f func()) {
	s.Lock(&o.mu)
	defer o.mu.Unlock()
	if !o.done {
		o.done = true
		f()
	}
}
