package op

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Waiter is a goroutine that waits for something which happens under a lock.
type Waiter struct {
	// Result is its operation's, once it is done.
	Result Result

	state atomic.Uint32
	wake  chan struct{}
	place list.Link[*Waiter] // among a queue's
	owner atomic.Pointer[Owner]
	op    *Op // under that owner's lock, until it ends
}

// The states of a waiter.
const (
	polling = iota
	parked
	done
)

var waiters = sync.Pool{New: func() any {
	w := &Waiter{wake: make(chan struct{}, 1)}
	w.place.Value = w
	return w
}}

// NewWaiter returns one that has yet to be signalled. Recycle it afterwards.
func NewWaiter() *Waiter {
	w := waiters.Get().(*Waiter)
	w.state.Store(polling)
	return w
}

// Recycle ends the waiter's use.
func (w *Waiter) Recycle() {
	w.Result = Result{}
	waiters.Put(w)
}

// Done reports whether it has been signalled.
func (w *Waiter) Done() bool { return w.state.Load() == done }

// Signal ends the wait, and reports whether its goroutine had parked. Afterwards w belongs to that.
func (w *Waiter) Signal() (woke bool) {
	if woke = w.state.Swap(done) == parked; woke {
		w.wake <- struct{}{}
	}
	return woke
}

// Park sleeps until w is signalled. If ctx ends first it returns false; the caller must then
// take the lock under which that happens, and look at w again.
func (w *Waiter) Park(ctx context.Context, s sched.Scheduler) bool {
	if !w.state.CompareAndSwap(polling, parked) || s.Park(ctx, w.wake, sched.Forever) {
		return true
	}
	return !w.state.CompareAndSwap(parked, polling) && s.Park(context.Background(), w.wake, sched.Forever)
}

// Finish waits for the result of w's operation, and ends that if ctx does.
func (t *Table) Finish(ctx context.Context, w *Waiter, rails Rails) {
	if t.Driver.Await(ctx, w, rails) {
		return
	}
	for !w.Done() {
		owner := w.owner.Load()
		owner.Lock()
		if owner.realize(); w.owner.Load() == owner && !w.Done() {
			w.op.End(ctx.Err())
		}
		owner.UnlockAndPost()
	}
}
