package sdk

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// An operation that failed with pieces in flight is stale: the fabric may still
// carry them out. Were a new one to store into the same bytes meanwhile, it
// could return nil and then be overwritten. So the new one waits at the gate.
// All here needs Node.mu.

// orphanGrace is how long pieces on a link that cannot be closed get to end by
// themselves, before their memory counts as quarantined.
const orphanGrace = time.Second

var errStillTarget = fmt.Errorf("%w: a read from a lost peer may yet store into these bytes", ErrQuarantined)

// obstacle returns a stale operation that o must wait for, or nil.
func (o *op) obstacle() *op {
	stores := o.span.region != nil && (o.kind == OpRead || o.kind == OpRecv)
	if !stores && o.kind != OpWrite {
		return nil
	}
	for e := o.node.stale.Front(); e != nil; e = e.Next() {
		old := e.Value
		if o.kind == OpWrite && old.kind == OpWrite && old.remote == o.remote && !old.settled {
			return old
		}
		if stores && old.span.region != nil && (old.kind == OpRead || old.kind == OpRecv) && o.overlaps(old) {
			return old
		}
	}
	return nil
}

func (o *op) overlaps(old *op) bool {
	for e := old.pieces.Front(); e != nil; e = e.Next() {
		local := e.Value.local
		if !memory.Overlap(local, o.span.data) {
			continue
		}
		if !o.paged {
			return true
		}
		for _, page := range o.pages {
			if memory.Overlap(local, o.span.data[page.Local:][:page.Len]) {
				return true
			}
		}
	}
	return false
}

// reviewGated starts the operations whose way is clear, and fails those whose
// way never will be.
func (n *Node) reviewGated() {
	for range n.gated.Len() {
		o, ok := n.gated.Pop()
		if !ok {
			return
		}
		switch old := o.obstacle(); {
		case old == nil:
			o.start()
		case old.lost():
			o.end(errStillTarget)
		default:
			n.gated.PushBack(&o.turn)
		}
	}
}

// lost reports whether a stale operation is held only by orphans that have had their time.
func (o *op) lost() bool {
	return o.settled && (o.node.closed || o.node.clock-o.orphanedAt >= orphanGrace)
}
