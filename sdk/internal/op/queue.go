package op

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// Queue bounds the operations that are under way together, and keeps their results.
type Queue struct {
	table  *Table
	depth  int
	closed atomic.Bool
	rails  atomic.Uint64 // of the operations under way

	mu       sync.Mutex
	underway int // counts those that have a place, and are yet to be admitted
	results  []Result
	taken    int // of results
	waiters  list.List[*Waiter]
	watch    *Watch // for the last context that was submitted with
	lasting  Watch  // for contexts that never end
}

// Watch is the operations that were submitted to one queue with one context.
type Watch struct {
	queue *Queue
	done  <-chan struct{}
	stop  func() bool
	err   atomic.Pointer[error] // once the context has ended
	ops   int                   // under the queue's lock
}

// NewQueue returns a queue for up to depth operations.
func (t *Table) NewQueue(depth int) *Queue {
	q := &Queue{table: t, depth: depth}
	q.lasting.queue = q
	return q
}

// Ended returns why the watch, which may be nil, takes no new operation.
func (w *Watch) Ended() error {
	if w == nil {
		return nil
	}
	if err := w.err.Load(); err != nil {
		return *err
	}
	if w.queue.closed.Load() {
		return ErrClosed
	}
	return nil
}

// Reserve waits for room, and takes places for up to wanted operations. Each must then
// be given the watch, and deliver a result.
func (q *Queue) Reserve(ctx context.Context, wanted int) (w *Watch, places int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed.Load() && q.underway >= q.depth {
		if !q.sleep(ctx) {
			return nil, 0, ctx.Err()
		}
	}
	if q.closed.Load() {
		return nil, 0, ErrClosed
	}
	w, places = q.watchFor(ctx), min(wanted, q.depth-q.underway)
	w.ops, q.underway = w.ops+places, q.underway+places
	return w, places, nil
}

// Expect names rails that whoever waits must poll for an operation that has a place.
func (q *Queue) Expect(rails Rails) {
	if Rails(q.rails.Load())&rails != rails {
		q.rails.Or(uint64(rails))
	}
}

// watchFor keeps the last watch, so that a steady caller allocates nothing. It needs mu.
func (q *Queue) watchFor(ctx context.Context) *Watch {
	done := ctx.Done()
	if done == nil {
		return &q.lasting
	}
	if q.watch == nil || q.watch.done != done {
		q.dropWatch()
		w := &Watch{queue: q, done: done}
		w.stop = q.table.Scheduler.AfterFunc(ctx, func() { q.cancel(w, ctx.Err()) })
		q.watch = w
	}
	return q.watch
}

func (q *Queue) dropWatch() {
	if q.watch != nil && q.watch.ops == 0 {
		q.watch.stop()
	}
	q.watch = nil
}

func (q *Queue) cancel(w *Watch, err error) {
	w.err.Store(&err)
	q.mu.Lock()
	busy := w.ops > 0
	q.mu.Unlock()
	if busy {
		q.table.EndWhere(func(o *Op) bool { return o.Caller.Watch == w }, err)
	}
}

// complete reports whether it woke a parked goroutine.
func (q *Queue) complete(r *Result, w *Watch) (woke bool) {
	q.mu.Lock()
	q.vacate(w, 1)
	if len(q.results) == cap(q.results) && q.taken > len(q.results)/2 {
		q.results, q.taken = slices.Delete(q.results, 0, q.taken), 0
	}
	q.results = append(q.results, *r)
	woke = q.wake()
	q.mu.Unlock()
	return woke
}

// vacate gives up the places of operations that have ended. It needs mu.
func (q *Queue) vacate(w *Watch, places int) {
	if w.ops -= places; w.ops == 0 && w != q.watch && w.stop != nil {
		w.stop()
	}
	if q.underway -= places; q.underway == 0 && q.rails.Load() != 0 {
		q.rails.Store(0)
	}
}

func (q *Queue) wake() (woke bool) {
	for q.waiters.Len() > 0 {
		w, _ := q.waiters.Pop()
		woke = w.Signal() || woke
	}
	return woke
}

// Wake has those who wait look again, so that they poll for operations that are new.
func (q *Queue) Wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake()
}

// sleep releases mu until the queue changes, and reports whether ctx lasted.
func (q *Queue) sleep(ctx context.Context) bool {
	w := NewWaiter()
	q.waiters.PushBack(&w.place)
	q.mu.Unlock()
	woken := q.table.Driver.Await(ctx, w, Rails(q.rails.Load()))
	q.mu.Lock()
	w.place.Unlink()
	w.Recycle()
	return woken
}

// Take waits for at least one result, and passes up to room of them to use, under the queue's lock.
func (q *Queue) Take(ctx context.Context, room int, use func([]Result)) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.taken == len(q.results) {
		if q.closed.Load() && q.underway == 0 {
			return 0, ErrClosed
		}
		if !q.sleep(ctx) && q.taken == len(q.results) {
			return 0, ctx.Err()
		}
	}
	results := q.results[q.taken:min(q.taken+room, len(q.results))]
	use(results)
	clear(results)
	if q.taken += len(results); q.taken == len(q.results) {
		q.results, q.taken = q.results[:0], 0
	}
	return len(results), nil
}

// Pending returns the number of results still to be taken.
func (q *Queue) Pending() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.underway + len(q.results) - q.taken
}

// Close refuses new operations, and fails those under way.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed.Store(true)
	busy := q.underway > 0
	q.dropWatch()
	q.wake()
	q.mu.Unlock()
	if busy {
		q.table.EndWhere(func(o *Op) bool { return o.Caller.Watch != nil && o.Caller.Watch.queue == q }, ErrClosed)
	}
}
