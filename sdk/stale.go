package sdk

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// An operation that failed with chunks in flight is stale: the fabric may still
// carry them out. Were a new one to store into the same bytes meanwhile, it
// could return nil and then be overwritten. So the new one is deferred.
// All here needs Node.mu.

// orphanGrace is how long chunks on a link that cannot be closed get to end by
// themselves, before their memory counts as quarantined.
const orphanGrace = time.Second

var errStillTarget = fmt.Errorf("%w: a read from a lost peer may yet store into these bytes", ErrQuarantined)

// obstacle returns a stale operation that o must wait for, or nil.
func (o *op) obstacle() *op {
	if o.node.stale.Len() == 0 {
		return nil
	}
	stores := o.span.region != nil && (o.kind == OpRead || o.kind == OpRecv)
	if !stores && o.kind != OpWrite || o.compound {
		return nil
	}
	for e := o.node.stale.Front(); e != nil; e = e.Next() {
		old := e.Value
		if o.kind == OpWrite && old.kind == OpWrite && old.remote == o.remote && !old.settled {
			return old
		}
		// What only reads the bytes matters too, or its peer would get the new ones.
		if stores && old.span.region != nil && (old.kind == OpRead || old.kind == OpRecv || !old.settled) && o.overlaps(old) {
			return old
		}
	}
	return nil
}

func (o *op) overlaps(old *op) bool {
	if old.kind == OpSend {
		return o.covers(old.span.data)
	}
	for e := old.chunks.Front(); e != nil; e = e.Next() {
		if o.covers(e.Value.local) {
			return true
		}
	}
	return false
}

// covers reports whether the op's local memory shares a byte with local.
func (o *op) covers(local []byte) bool {
	if !memory.Overlap(local, o.span.data) {
		return false
	}
	for _, page := range o.pages {
		if memory.Overlap(local, o.span.data[page.Local:][:page.Len]) {
			return true
		}
	}
	return !o.paged
}

// reviewDeferred starts the operations whose way is clear, and fails those whose
// way never will be.
func (n *Node) reviewDeferred() {
	for range n.deferred.Len() {
		o, ok := n.deferred.Pop()
		if !ok {
			return
		}
		switch old := o.obstacle(); {
		case old == nil:
			o.start()
		case old.lost():
			o.end(errStillTarget)
		default:
			n.deferred.PushBack(&o.turn)
		}
	}
}

// lost reports whether a stale operation is held only by orphans that have had their time.
func (o *op) lost() bool {
	return o.settled && (o.node.closed || o.node.clock()-o.orphanedAt >= orphanGrace)
}
