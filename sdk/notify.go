package sdk

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Notice is the value that a write with [Notify] carries to the window's owner.
type Notice uint64

// maxNotices bounds the different values that a window keeps untaken.
const maxNotices = 1 << 20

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
	if writer == nil || writer.node != w.region.node {
		return opError("wait", "", invalid("the peer is nil, or another node's"))
	}
	return w.wait(ctx, writer, notice, count)
}

func (w *Window) wait(ctx context.Context, writer *Peer, notice Notice, count int) error {
	if count < 0 {
		return opError("wait", "", invalid("the count is negative"))
	}
	if count == 0 {
		return nil
	}
	_, err := w.awaitNotice(ctx, writer, notice, count)
	return err
}

// Next waits for a notifying write that no [Window.Wait] is waiting for, takes
// it off the tally, and returns its value. Values come in the order of their
// first arrival.
func (w *Window) Next(ctx context.Context) (Notice, error) { return w.awaitNotice(ctx, nil, 0, 0) }

// awaitNotice waits for count of notice, or for any one if count is zero. The writer may be nil.
func (w *Window) awaitNotice(ctx context.Context, writer *Peer, notice Notice, count int) (Notice, error) {
	if w.rights != ReadWrite {
		return 0, opError("wait", "", fmt.Errorf("nobody can write to the window, which is %w", ErrReadOnly))
	}
	n, board := w.region.node, &w.notices
	waiter := newWaiter()
	defer waiter.recycle()
	waiter.board, waiter.notice, waiter.count = board, notice, count
	n.mu.Lock()
	if board.enlist(n, waiter); writer != nil && !waiter.done() {
		if writer.expected.PushBack(&waiter.tie); writer.err != nil {
			writer.failWaits()
		}
	}
	n.mu.Unlock()
	if !n.await(ctx, waiter, n.allDevices()) {
		n.mu.Lock()
		if !waiter.done() {
			board.dismiss(n, waiter, ctx.Err())
		}
		n.mu.Unlock()
	}
	if err := waiter.result.Err; err != nil {
		return 0, opError("wait", "", err)
	}
	return waiter.notice, nil
}

// failWaits ends the waits for the writes of a peer that has ended. It needs Node.mu.
func (p *Peer) failWaits() {
	for p.expected.Len() > 0 {
		w := p.expected.Back().Value
		w.board.dismiss(p.node, w, p.err)
	}
}

// noticeBoard counts the notifying writes that have landed. It is under Node.mu.
type noticeBoard struct {
	tallies   map[Notice]*tally
	unclaimed list.List[*tally]  // with a count, and no waiter of their own
	takers    list.List[*waiter] // for any value
	spare     list.Spare[tally]
	err       error
}

type tally struct {
	notice  Notice
	count   int
	waiters list.List[*waiter]
	place   list.Link[*tally]
}

func (b *noticeBoard) tally(notice Notice) *tally {
	t := b.tallies[notice]
	if t == nil {
		if t = b.spare.Get(); t == nil {
			t = new(tally)
			t.place.Value = t
		}
		if b.tallies == nil {
			b.tallies = make(map[Notice]*tally)
		}
		t.notice, b.tallies[notice] = notice, t
	}
	return t
}

func (w *Window) serveNotify(notice Notice) wire.Status {
	b := &w.notices
	if w.rights != ReadWrite {
		return wire.Denied
	}
	if len(b.tallies) >= maxNotices && b.tallies[notice] == nil {
		return wire.Full
	}
	t := b.tally(notice)
	t.count++
	b.review(w.region.node, t)
	return wire.OK
}

func (b *noticeBoard) enlist(n *Node, w *waiter) {
	if w.count > 0 {
		t := b.tally(w.notice)
		t.waiters.PushBack(&w.place)
		b.review(n, t)
	} else if b.takers.PushBack(&w.place); b.unclaimed.Len() > 0 {
		b.review(n, b.unclaimed.Front().Value)
	}
	if b.err != nil && !w.done() {
		b.dismiss(n, w, b.err)
	}
}

// review satisfies the waiters that a tally can, and files it where it belongs.
func (b *noticeBoard) review(n *Node, t *tally) {
	for t.waiters.Len() > 0 && t.waiters.Front().Value.count <= t.count {
		w := t.waiters.Front().Value
		t.count -= w.count
		n.signal(w)
	}
	for t.waiters.Len() == 0 && t.count > 0 && b.takers.Len() > 0 {
		w := b.takers.Front().Value
		w.notice, t.count = t.notice, t.count-1
		n.signal(w)
	}
	switch {
	case t.waiters.Len() > 0:
		t.place.Unlink()
	case t.count == 0:
		t.place.Unlink()
		delete(b.tallies, t.notice)
		b.spare.Put(t)
	case !t.place.Linked():
		b.unclaimed.PushBack(&t.place)
	}
}

func (b *noticeBoard) dismiss(n *Node, w *waiter, err error) {
	notice, counted := w.notice, w.count > 0
	w.result.Err = err
	if n.signal(w); counted {
		b.review(n, b.tallies[notice])
	}
}

// fail ends all waits, now and from now on, that the tallies cannot satisfy.
func (b *noticeBoard) fail(n *Node, err error) {
	b.err = err
	for b.takers.Len() > 0 {
		b.dismiss(n, b.takers.Front().Value, err)
	}
	for _, t := range b.tallies {
		for t.waiters.Len() > 0 {
			b.dismiss(n, t.waiters.Front().Value, err)
		}
	}
}
