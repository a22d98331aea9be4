package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// Notice is the value that a write with [Notify] carries to the window's owner.
type Notice uint64

// Wait returns once count writes that carry notice have landed in the window,
// from any peers and in any order, and takes that many off the tally. Writes
// that landed before the call count. If it fails, it takes none. With a context
// that has ended, it still succeeds if they are all there.
//
// The window does not know who will write, so a lost peer does not end the
// wait: bound ctx, or use [Window.WaitOn].
func (w *Window) Wait(ctx context.Context, notice Notice, count int) error {
	return w.wait(ctx, nil, notice, count)
}

// WaitOn is [Window.Wait] for writes that are expected of one peer: if that ends
// before they are all there, so does the wait, with [Peer.Err]. Other peers' writes count too.
func (w *Window) WaitOn(ctx context.Context, writer *Peer, notice Notice, count int) error {
	if writer == nil || writer.node != w.node {
		return opError("wait", "", op.Invalid("the peer is nil, or another node's"))
	}
	return w.wait(ctx, &writer.peer.Guest, notice, count)
}

func (w *Window) wait(ctx context.Context, writer *window.Guest, notice Notice, count int) (err error) {
	if count < 0 {
		err = op.Invalid("the count is negative")
	} else if count > 0 {
		_, err = w.window.Await(ctx, writer, window.Notice(notice), count)
		err = w.node.published(err)
	}
	return failure("wait", "", err)
}

// Next waits for a notifying write that no [Window.Wait] is waiting for, takes
// it off the tally, and returns its value. Values come in the order of their
// first arrival.
func (w *Window) Next(ctx context.Context) (Notice, error) {
	notice, err := w.window.Await(ctx, nil, 0, 0)
	return Notice(notice), failure("wait", "", w.node.published(err))
}
