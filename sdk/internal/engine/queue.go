package engine

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// Queue is an [op.Queue] that closes with its node.
type Queue struct {
	*op.Queue
	node  *Node
	place list.Link[*Queue]
}

// NewQueue returns a queue for up to depth operations.
func (n *Node) NewQueue(depth int) *Queue {
	q := &Queue{Queue: n.Common.NewQueue(depth), node: n}
	q.place.Value = q
	n.mu.Lock()
	n.queues.PushBack(&q.place)
	if n.mu.Unlock(); n.Closing() {
		q.Close()
	}
	return q
}

// Close fails the operations under way.
func (q *Queue) Close() {
	q.node.mu.Lock()
	q.place.Unlink()
	q.node.mu.Unlock()
	q.Queue.Close()
}

// Batch submits operations in a row, which are posted together. Call End afterwards.
type Batch struct {
	queue  *Queue
	hold   hold
	watch  *op.Watch
	places int // that are reserved

	run     run
	results op.Run
	burst   window.Burst
	series  window.Series
	// Those of a run of messages, and the bytes that it has sent.
	peer   *peer.Peer
	region *memory.Region
	bytes  int
}

// Batch begins one.
func (q *Queue) Batch() Batch { return Batch{queue: q} }

// Submit starts an operation, after waiting for room. left counts it and those that will follow it.
func (b *Batch) Submit(ctx context.Context, o *Op, parts *Parts, left int) (err error) {
	q, n := b.queue, b.queue.node
	if b.places == 0 {
		b.endRun()
		b.hold.post(n)
		if b.watch, b.places, err = q.Reserve(ctx, left); err != nil {
			return err
		}
	}
	if b.endRun(); parts == nil && (o.Remote == nil || o.Remote.Mapped() || o.Peer.Mover.PostsSmall()) && b.beginRun(o) {
		if b.Join(o) {
			return nil
		}
		b.endRun()
	}
	if b.places--; o.Peer != nil {
		q.Expect(o.Peer.Rails)
	} else {
		q.Expect(op.AllRails)
	}
	n.begin(ctx, &b.hold, o, parts, &op.Caller{ID: o.ID, Watch: b.watch, Began: n.began()})
	return nil
}

// End posts the operations.
func (b *Batch) End() {
	b.endRun()
	b.hold.post(b.queue.node)
}
