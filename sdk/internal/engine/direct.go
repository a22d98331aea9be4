package engine

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// TryDirect does a small operation on a mapped window on the spot, and reports whether it did. old is what an atomic found.
func (n *Node) TryDirect(s *window.Spec) (old uint64, done bool) {
	if n.timed || !s.Remote.Mapped() || !s.Small() {
		return 0, false
	}
	owner := &s.Remote.Peer.Owner
	owner.Lock()
	if old, done = s.AtOnce(); done {
		owner.Counts.Count(s.Kind, s.Local.Len(), nil)
	}
	owner.Unlock()
	return old, done
}

// beginDirect does an operation on a mapped window that has been checked, and reports whether it took it. It needs the peer's lock.
func (n *Node) beginDirect(ctx context.Context, o *Op, total int, caller *op.Caller) bool {
	if !o.Small() {
		return o.Peer.Remotes.Copy(ctx, &o.Spec, total, caller, caller.Waiter != nil)
	}
	if caller.Watch.Ended() != nil {
		return false
	}
	old, done := o.AtOnce()
	if done {
		o.Peer.Deliver(caller, &op.Result{Kind: o.Kind, N: total, Value: old})
	}
	return done
}
