package sdk

import (
	"context"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// Queue runs many operations at once, on any of a node's peers. Each that
// [Queue.Submit] takes yields exactly one [Completion], in the order that they
// end in. Operations submitted together are posted together, and small messages
// to one peer share packets.
type Queue struct {
	node  *Node
	depth int
	queueOptions
	hooked sync.WaitGroup

	// Under Node.mu.
	closed      bool
	ops         list.List[*op]
	completions []Completion
	taken       int // of completions
	waiters     list.List[*waiter]
	watch       *watch // for the last context that was submitted with
}

// watch cancels the operations that were submitted with one context.
type watch struct {
	done <-chan struct{}
	stop func() bool
	ops  int
}

// QueueOption changes how [Node.NewQueue] makes a queue. A nil one does nothing.
type QueueOption func(*queueOptions)

type queueOptions struct{ hook func([]Completion) }

// WithHook has completions passed to hook, in place of [Queue.Wait]. It is
// called with batches, on one goroutine and with no lock held; it may submit, but
// must not close the queue or keep the slice.
func WithHook(hook func([]Completion)) QueueOption {
	return func(o *queueOptions) { o.hook = hook }
}

// NewQueue returns a queue that has up to depth operations under way, and at least one.
func (n *Node) NewQueue(depth int, options ...QueueOption) *Queue {
	q := &Queue{node: n, depth: max(depth, 1)}
	applyAll(&q.queueOptions, options)
	n.mu.Lock()
	defer n.mu.Unlock()
	if q.closed = n.closing; !q.closed {
		n.queues[q] = struct{}{}
	}
	if q.hook != nil {
		q.hooked.Go(q.runHook)
	}
	return q
}

// Submit starts the operations in order, waiting for room when depth of them
// are under way. It returns how many it took: all, unless ctx ends or the queue
// is closed. A fault in an operation shows in its completion.
//
// The context governs the operations too: if it ends, so do they. Their buffers
// belong to them until they complete. Completions are kept until they are taken.
func (q *Queue) Submit(ctx context.Context, ops ...Op) (int, error) {
	n := q.node
	if err := ctx.Err(); err != nil {
		return 0, opError("submit", "", err)
	}
	n.mu.Lock()
	defer n.unlock()
	for i := range ops {
		if err := q.submit(ctx, &ops[i]); err != nil {
			return i, opError("submit", "", err)
		}
	}
	if q.hook != nil {
		q.wake() // so that it polls for these
	}
	return len(ops), nil
}

// submit needs Node.mu, which it may release and take again.
func (q *Queue) submit(ctx context.Context, spec *Op) error {
	n := q.node
	for !q.closed && q.ops.Len() >= q.depth {
		if !q.sleep(ctx) {
			return ctx.Err()
		}
	}
	if q.closed {
		return ErrClosed
	}
	small := spec.kind != OpSend || len(spec.span.data) <= spec.peer.transport.traits.Eager
	if span := &spec.span; spec.kind == OpSend && spec.node == n && n.options.observer == nil && span.fault == nil &&
		(span.region == nil || span.region.node == n && !span.region.closed && !span.inFile()) && spec.peer.sendNow(spec.tag, span.data) {
		q.complete(&Completion{ID: spec.id, Kind: OpSend, N: len(span.data)}, nil)
		return nil
	}

	var ready prepared
	if small {
		ready = n.prepare(ctx, spec)
	} else {
		n.unlock()
		ready = n.prepare(ctx, spec)
		n.mu.Lock()
		if q.closed { // whoever took completions may have finished
			if ready.rendezvous != nil {
				ready.rendezvous.recycle()
			}
			return ErrClosed
		}
	}
	o := n.newOp(spec)
	o.node, o.queue, o.watch = n, q, q.watchFor(ctx)
	q.ops.PushBack(&o.batch)
	o.begin(&ready)
	return nil
}

// watchFor returns the watch on a context that can end, or nil. The last one is
// kept, so that a steady caller allocates nothing.
func (q *Queue) watchFor(ctx context.Context) *watch {
	done := ctx.Done()
	if done == nil {
		return nil
	}
	if q.watch == nil || q.watch.done != done {
		q.dropWatch()
		w := &watch{done: done}
		w.stop = context.AfterFunc(ctx, func() { q.cancel(w, ctx.Err()) })
		q.watch = w
	}
	q.watch.ops++
	return q.watch
}

func (q *Queue) dropWatch() {
	if q.watch != nil && q.watch.ops == 0 {
		q.watch.stop()
	}
	q.watch = nil
}

func (q *Queue) cancel(w *watch, err error) {
	q.node.mu.Lock()
	defer q.node.unlock()
	if q.watch == w {
		q.watch = nil
	}
	for _, o := range slices.Backward(q.ops.Values()) {
		if o.watch == w {
			o.end(err)
		}
	}
}

// complete needs Node.mu.
func (q *Queue) complete(c *Completion, w *watch) {
	if w != nil {
		if w.ops--; w.ops == 0 && w != q.watch {
			w.stop()
		}
	}
	if len(q.completions) == cap(q.completions) && q.taken > len(q.completions)/2 {
		q.completions, q.taken = slices.Delete(q.completions, 0, q.taken), 0
	}
	q.completions = append(q.completions, *c)
	q.wake()
}

func (q *Queue) wake() {
	for q.waiters.Len() > 0 {
		q.node.signal(q.waiters.Front().Value)
	}
}

// sleep releases Node.mu until the queue changes, and reports whether ctx lasted.
func (q *Queue) sleep(ctx context.Context) bool {
	n, w := q.node, newWaiter()
	var devices deviceSet
	if first := q.ops.Front(); first != nil {
		// With all its work on one peer, as is usual, other devices need no polling.
		if devices = n.allDevices(); first.Value.peer != nil && first.Value.peer == q.ops.Back().Value.peer {
			devices = first.Value.peer.devices
		}
	}
	q.waiters.PushBack(&w.place)
	n.mu.Unlock()
	woken := n.await(ctx, w, devices)
	n.mu.Lock()
	w.place.Unlink()
	w.recycle()
	return woken
}

// Wait waits for at least one completion, stores as many as fit in completions,
// and returns their number. Once the queue is closed and all are taken, it
// returns [ErrClosed]. With a context that has ended, it takes what is there already.
func (q *Queue) Wait(ctx context.Context, completions []Completion) (int, error) {
	if q.hook != nil || len(completions) == 0 {
		return 0, opError("wait", "", invalid("Wait needs room for a completion, and a queue with no hook"))
	}
	return q.take(ctx, completions)
}

// Pending returns the number of completions still to be taken: one for each
// operation under way, and those that are ready.
func (q *Queue) Pending() int {
	q.node.mu.Lock()
	defer q.node.mu.Unlock()
	return q.ops.Len() + len(q.completions) - q.taken
}

func (q *Queue) take(ctx context.Context, completions []Completion) (int, error) {
	n := q.node
	n.mu.Lock()
	for q.taken == len(q.completions) {
		err := ErrClosed
		if !q.closed || q.ops.Len() > 0 {
			if q.sleep(ctx) || q.taken < len(q.completions) {
				continue
			}
			err = ctx.Err()
		}
		n.mu.Unlock()
		return 0, opError("wait", "", err)
	}
	count := copy(completions, q.completions[q.taken:])
	clear(q.completions[q.taken:][:count])
	if q.taken += count; q.taken == len(q.completions) {
		q.completions, q.taken = q.completions[:0], 0
	}
	n.mu.Unlock()
	for i := 0; i < count && n.options.observer != nil; i++ {
		n.observe(&completions[i])
	}
	return count, nil
}

func (q *Queue) runHook() {
	batch := make([]Completion, min(q.depth, 256))
	for {
		count, err := q.take(context.Background(), batch)
		if err != nil {
			return
		}
		q.hook(batch[:count])
		clear(batch[:count])
	}
}

// Close fails the operations under way with [ErrClosed]. Their completions can
// still be taken, and a hook has had them all when Close returns. It may be
// called more than once, and always returns nil.
func (q *Queue) Close() error {
	q.node.mu.Lock()
	q.close()
	q.node.unlock()
	q.hooked.Wait()
	return nil
}

func (q *Queue) close() {
	q.closed = true
	for q.ops.Len() > 0 {
		q.ops.Back().Value.end(ErrClosed)
	}
	q.dropWatch()
	delete(q.node.queues, q)
	q.wake()
}
