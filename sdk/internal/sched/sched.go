// Package sched is the engine's only source of time, goroutines and waiting, so that a
// simulation can stand in for Go's runtime and replay a run exactly. Its types have leaf
// locks of their own, and nothing may park under a peer's lock or a leaf.
package sched

import (
	"context"
	"math"
	"sync"
	"time"
)

// Forever is the limit of a wait that has none.
const Forever = time.Duration(math.MaxInt64)

// Scheduler runs a node's goroutines.
type Scheduler interface {
	// Now is the monotonic time, and never zero.
	Now() time.Duration
	// Go runs f beside its caller, which may hold any lock.
	Go(f func())
	// Park blocks until it receives from wake, which may be nil, and reports whether it did
	// before ctx ended and limit passed.
	Park(ctx context.Context, wake <-chan struct{}, limit time.Duration) bool
	// Lock takes a lock whose holder may park, or enter a device.
	Lock(mu *sync.Mutex)
	// AfterFunc is context.AfterFunc.
	AfterFunc(ctx context.Context, f func()) (stop func() bool)
	// Yield lets other goroutines run, and YieldCore other threads that wait for this core.
	Yield()
	YieldCore()
	// Processors returns how many goroutines can run at once. It may take a lock.
	Processors() int
	// Random returns 64 unpredictable bits that are not all zero.
	Random() uint64
}

// Sleep pauses for a time, and reports whether ctx outlasted that.
func Sleep(ctx context.Context, s Scheduler, pause time.Duration) bool {
	s.Park(ctx, nil, pause)
	return ctx.Err() == nil
}

// Closed reports whether a channel on which nothing is sent has been closed.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Nudge leaves a token in a channel that has room for one, unless one is there.
func Nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
