package op

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Intent is how far this side has come in leaving a peer. It only grows.
type Intent uint8

const (
	// Staying is the start.
	Staying Intent = iota
	// Leaving means that it takes no new operations.
	Leaving
	// Recalling means no new Attach either: the peer has been asked to give up its windows.
	Recalling
	// Aborting means that it does not finish the operations under way.
	Aborting
	// Closing is Aborting at the word of the application, which so gives up the peer's messages.
	Closing
)

// Owner is a peer's lock, and the operations under it. Receives from any peer have one of their own.
//
// Nobody holds two peers' locks: work for another peer goes by Hand. Work for a rail goes by
// Mark, and is posted after unlocking.
type Owner struct {
	// Name is the peer's, Rails those of its links, and Handle what the application knows it by. They never change.
	Name   string
	Rails  Rails
	Handle fmt.Stringer

	table   *Table
	changed sched.Event
	hasMail atomic.Bool
	mail    []func()          // under the table's lock
	listing list.Link[*Owner] // the same
	folded  Counts            // under both: the part of Counts that the table has too

	mu        sync.Mutex
	Counts    Counts
	intent    Intent
	err       error
	ops       list.List[*Op] // oldest first
	deferred  list.List[*Op]
	underway  int
	promisers [ForTransfers + 1]Promiser
	successes successes
	shared    sharedLease
	marked    Rails
	woke      bool // a parked goroutine, since the lock was taken
	timer     Timer
}

// Table returns the node's.
func (o *Owner) Table() *Table { return o.table }

// Lock takes the lock, and first does what has been handed over.
func (o *Owner) Lock() {
	if o.mu.Lock(); o.hasMail.Load() {
		o.readMail()
	}
}

// Hand has a job done under the lock, soon, and before whatever takes that after Hand has
// returned. It may be called under any lock but the table's.
func (o *Owner) Hand(job func()) {
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	if o.mail = append(o.mail, job); !o.hasMail.Swap(true) {
		o.table.Scheduler.Go(func() {
			o.Lock() // which reads the mail
			defer o.Unlock()
		})
	}
}

func (o *Owner) readMail() {
	o.table.mu.Lock()
	jobs := o.mail
	o.mail = nil
	o.hasMail.Store(false)
	o.table.mu.Unlock()
	for _, job := range jobs {
		job()
	}
	o.changed.Fire()
}

// Mark notes that rails have been given something to post.
func (o *Owner) Mark(rails Rails) { o.marked |= rails }

// Release gives up the lock. It returns the rails that the caller must see driven, and
// whether a parked goroutine has been woken.
func (o *Owner) Release() (marked Rails, woke bool) {
	o.changed.Fire()
	return o.release()
}

func (o *Owner) release() (marked Rails, woke bool) {
	o.passSuccesses()
	marked, woke, o.marked, o.woke = o.marked, o.woke, 0, false
	if o.err != nil {
		o.table.fold(o)
	}
	o.mu.Unlock()
	return marked, woke
}

// Unlock gives up the lock, and leaves the posting to the rails' own goroutines. It never enters a device.
func (o *Owner) Unlock() {
	if marked, _ := o.Release(); marked != 0 {
		o.table.Driver.Wake(marked)
	}
}

// UnlockAndPost gives up the lock, and posts what was queued under it. The caller must hold no other.
func (o *Owner) UnlockAndPost() {
	if marked, _ := o.Release(); marked != 0 {
		o.table.Driver.Post(marked)
	}
}

// Await blocks until done, which is called under the lock, returns true. It reports whether that
// was before ctx ended and limit passed. It is for closing and draining, not for the data path.
func (o *Owner) Await(ctx context.Context, limit time.Duration, done func() bool) bool {
	budget := sched.NewBudget(o.table.Scheduler, limit)
	for wake := o.Rails; ; wake = 0 {
		var changed <-chan struct{}
		if o.Lock(); !done() {
			changed = o.changed.Next()
			o.Mark(wake)
		}
		if marked, _ := o.release(); marked != 0 {
			o.table.Driver.Wake(marked)
		}
		if changed == nil || !o.table.Scheduler.Park(ctx, changed, budget.Left()) {
			return changed == nil
		}
	}
}

// All that follows needs the lock.

// Intent returns how far this side has come in leaving.
func (o *Owner) Intent() Intent { return o.intent }

// Intend moves that on.
func (o *Owner) Intend(i Intent) { o.intent = max(o.intent, i) }

// Err returns why the peer has ended, or nil.
func (o *Owner) Err() error { return o.err }

// Fail sets Err. The caller then ends the operations.
func (o *Owner) Fail(err error) { o.err = err }

// Refusal returns why the peer takes no new operation, or nil.
func (o *Owner) Refusal() error {
	switch {
	case o.table.Closing():
		return ErrClosed
	case o.err != nil:
		return o.err
	case o.intent != Staying:
		return ErrClosed
	}
	return nil
}

// Ops returns the first of the running operations, oldest first.
func (o *Owner) Ops() *list.Link[*Op] {
	o.realize()
	return o.ops.Front()
}

// EndAll fails the newest first, so that no older one's end lets a newer one start.
func (o *Owner) EndAll(err error) {
	for o.realize(); o.ops.Len() > 0; {
		o.ops.Back().Value.End(err)
	}
}

// Deliver counts a result, and gives it to its caller. An operation that ends at once needs no Op.
func (o *Owner) Deliver(c *Caller, r *Result) {
	o.passSuccesses()
	r.ID, r.Owner = c.ID, o
	if c.Began != 0 {
		r.Took = o.table.Scheduler.Now() - c.Began
	}
	switch {
	case c.Watch != nil:
		o.Counts.Count(r.Kind, r.N, r.Err)
		o.woke = c.Watch.queue.complete(r, c.Watch) || o.woke
	case c.Waiter != nil:
		o.Counts.Count(r.Kind, r.N, r.Err)
		c.Waiter.op, c.Waiter.Result = nil, *r
		o.woke = c.Waiter.Signal() || o.woke
	}
}

// Woke notes that a parked goroutine has been woken, which whoever polls should yield to.
func (o *Owner) Woke() { o.woke = true }

// NeedTick has the next tick look at the peer.
func (o *Owner) NeedTick() {
	if o.timer != nil {
		o.table.addTimer(o.timer)
		o.timer = nil
	}
}

// SetTimer says what NeedTick gives the next tick. A tick that has taken it calls SetTimer again.
func (o *Owner) SetTimer(t Timer) { o.timer = t }
