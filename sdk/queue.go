package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Queue runs many operations at once, on any of a node's peers. Each that
// [Queue.Submit] takes yields exactly one [Completion], in the order that they
// end in. Operations submitted together are posted together, and small messages
// to one peer share packets.
type Queue struct {
	node  *Node
	queue *engine.Queue
	queueOptions
	hooked sched.Group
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
	depth = max(depth, 1)
	q := &Queue{node: n, queue: n.engine.NewQueue(depth)}
	if applyAll(&q.queueOptions, options); q.hook != nil {
		q.hooked.Go(n.engine.Scheduler, func() { q.runHook(make([]Completion, min(depth, 256))) })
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
	if err := ctx.Err(); err != nil {
		return 0, opError("submit", "", err)
	}
	batch := q.queue.Batch()
	for i := range ops {
		if ops[i].parts == nil && batch.Join(&ops[i].op) {
			continue
		}
		parts := q.node.listParts(&ops[i])
		err := batch.Submit(ctx, &ops[i].op, parts.forEngine(), len(ops)-i)
		if parts.recycle(); err != nil {
			batch.End()
			return i, opError("submit", "", err)
		}
	}
	if batch.End(); q.hook != nil {
		q.queue.Wake() // so that it polls for these
	}
	return len(ops), nil
}

// Wait waits for at least one completion, stores as many as fit in completions,
// and returns their number. Once the queue is closed and all are taken, it
// returns [ErrClosed]. With a context that has ended, it takes what is there already.
func (q *Queue) Wait(ctx context.Context, completions []Completion) (int, error) {
	if q.hook != nil || len(completions) == 0 {
		return 0, opError("wait", "", op.Invalid("Wait needs room for a completion, and a queue with no hook"))
	}
	return q.take(ctx, completions)
}

// Pending returns the number of completions still to be taken: one for each
// operation under way, and those that are ready.
func (q *Queue) Pending() int { return q.queue.Pending() }

func (q *Queue) take(ctx context.Context, completions []Completion) (int, error) {
	count, err := q.queue.Take(ctx, len(completions), func(results []op.Result) {
		for i := range results {
			completions[i].fill(&results[i])
		}
	})
	if count > 0 {
		q.node.publish(completions[:count])
	}
	for i := 0; i < count && q.node.observe != nil; i++ {
		if c := &completions[i]; c.Kind != 0 {
			q.node.observe(op.Kind(c.Kind), c.N, c.took, c.Err)
		}
	}
	return count, failure("wait", "", err)
}

func (q *Queue) runHook(batch []Completion) {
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
	q.queue.Close()
	q.hooked.Wait(q.node.engine.Scheduler, sched.Forever)
	return nil
}
