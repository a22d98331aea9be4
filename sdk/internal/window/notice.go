package window

import (
	"context"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Notice is the value that a write carries to the window's owner.
type Notice uint64

// noticeWait is a goroutine's wait for count of a notice, or for any one if count is zero.
type noticeWait struct {
	waiter *op.Waiter
	board  *noticeBoard
	notice Notice
	count  int
	err    error
	place  list.Link[*noticeWait] // under the board's lock, until it is signalled
	tie    list.Link[*noticeWait] // on Guest.expected
}

var noticeWaits = sync.Pool{New: func() any {
	wait := new(noticeWait)
	wait.place.Value, wait.tie.Value = wait, wait
	return wait
}}

// Await waits for count of notice, or for any one if count is zero. Unless writer is nil, it
// ends with that peer. The caller holds no lock.
func (w *Window) Await(ctx context.Context, writer *Guest, notice Notice, count int) (Notice, error) {
	if !w.Writable {
		return 0, fmt.Errorf("nobody can write to the window, which is %w", op.ErrReadOnly)
	}
	wait, rails := noticeWaits.Get().(*noticeWait), op.AllRails
	wait.waiter, wait.board, wait.notice, wait.count, wait.err = op.NewWaiter(), &w.notices, notice, count, nil
	w.notices.enlist(wait)
	tied := writer != nil && !wait.waiter.Done()
	if tied {
		writer.Lock()
		if writer.expected.PushBack(&wait.tie); writer.Err() != nil {
			writer.FailWaits()
		}
		writer.Unlock()
	}
	if !w.table.Driver.Await(ctx, wait.waiter, rails) {
		wait.cancel(ctx.Err())
	}
	if tied {
		writer.Lock()
		wait.tie.Unlink()
		writer.Unlock()
	}
	notice, err := wait.notice, wait.err
	wait.waiter.Recycle()
	wait.waiter, wait.board = nil, nil
	noticeWaits.Put(wait)
	return notice, err
}

// FailWaits ends the waits for the writes of a peer that has ended.
func (g *Guest) FailWaits() {
	for g.expected.Len() > 0 {
		wait := g.expected.Back().Value
		wait.tie.Unlink()
		wait.cancel(g.Err())
	}
}

// noticeBoard counts the notifying writes that have landed. Its lock is a leaf.
type noticeBoard struct {
	mu        sync.Mutex
	tallies   map[Notice]*tally
	unclaimed list.List[*tally]      // with a count, and no waiter of their own
	takers    list.List[*noticeWait] // for any value
	spare     list.Spare[tally]
	err       error
}

type tally struct {
	notice Notice
	count  int
	waits  list.List[*noticeWait]
	place  list.Link[*tally]
}

func (g *Guest) serveNotify(w *Window, notice Notice) wire.Status {
	if !w.Writable {
		return wire.Denied
	}
	b := &w.notices
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.tallies) >= session.MaxNotices && b.tallies[notice] == nil {
		return wire.Full
	}
	t := b.tally(notice)
	if t.count++; b.review(t) {
		g.Woke()
	}
	return wire.OK
}

func (b *noticeBoard) enlist(wait *noticeWait) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if wait.count > 0 {
		t := b.tally(wait.notice)
		t.waits.PushBack(&wait.place)
		b.review(t)
	} else if b.takers.PushBack(&wait.place); b.unclaimed.Len() > 0 {
		b.review(b.unclaimed.Front().Value)
	}
	if b.err != nil {
		b.dismiss(wait, b.err)
	}
}

// cancel ends a wait, unless it has ended.
func (wait *noticeWait) cancel(err error) {
	b := wait.board
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dismiss(wait, err)
}

// fail ends all waits, now and from now on, that the tallies cannot satisfy.
func (b *noticeBoard) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err = err; b.takers.Len() > 0; {
		b.dismiss(b.takers.Front().Value, err)
	}
	for _, t := range b.tallies {
		for t.waits.Len() > 0 {
			b.dismiss(t.waits.Front().Value, err)
		}
	}
}

// All that follows needs the board's lock.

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

// review satisfies the waits that a tally can, and files it where it belongs. It reports
// whether that woke a parked goroutine.
func (b *noticeBoard) review(t *tally) (woke bool) {
	for t.waits.Len() > 0 && t.waits.Front().Value.count <= t.count {
		wait, _ := t.waits.Pop()
		t.count -= wait.count
		woke = wait.waiter.Signal() || woke
	}
	for t.waits.Len() == 0 && t.count > 0 && b.takers.Len() > 0 {
		wait, _ := b.takers.Pop()
		wait.notice, t.count = t.notice, t.count-1
		woke = wait.waiter.Signal() || woke
	}
	switch {
	case t.waits.Len() > 0:
		t.place.Unlink()
	case t.count == 0:
		t.place.Unlink()
		delete(b.tallies, t.notice)
		b.spare.Put(t)
	case !t.place.Linked():
		b.unclaimed.PushBack(&t.place)
	}
	return woke
}

func (b *noticeBoard) dismiss(wait *noticeWait, err error) {
	if !wait.place.Linked() {
		return
	}
	notice, counted := wait.notice, wait.count > 0
	wait.place.Unlink()
	wait.err = err
	if wait.waiter.Signal(); counted {
		b.review(b.tallies[notice])
	}
}
