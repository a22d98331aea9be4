package sdk

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// waiter is a goroutine that waits for something which happens under Node.mu.
type waiter struct {
	state atomic.Uint32
	wake  chan struct{}
	place list.Link[*waiter]

	op     *op // until it ends
	result result

	// Of a wait for notices.
	board  *noticeBoard
	tie    list.Link[*waiter] // on Peer.expected
	notice Notice
	count  int
}

const (
	waiterPolling = iota
	waiterParked
	waiterDone
)

var waiters = sync.Pool{New: func() any {
	w := &waiter{wake: make(chan struct{}, 1)}
	w.place.Value, w.tie.Value = w, w
	return w
}}

func newWaiter() *waiter {
	w := waiters.Get().(*waiter)
	w.state.Store(waiterPolling)
	return w
}

func (w *waiter) recycle() {
	w.result, w.board = result{}, nil
	waiters.Put(w)
}

func (w *waiter) done() bool { return w.state.Load() == waiterDone }

// signal ends a wait. It needs Node.mu; afterwards w belongs to its goroutine.
func (n *Node) signal(w *waiter) {
	w.place.Unlink()
	w.tie.Unlink()
	if w.state.Swap(waiterDone) == waiterParked {
		n.woke = true
		w.wake <- struct{}{}
	}
}

// await polls devices, and then sleeps, until w is signalled. If ctx ends first
// it returns false; the caller must then take Node.mu and look at w again.
func (n *Node) await(ctx context.Context, w *waiter, devices deviceSet) bool {
	var mine deviceSet
	if !w.done() {
		for d := range n.each(devices) {
			if !d.claimed.Load() && d.claimed.CompareAndSwap(false, true) {
				mine |= d.bit
			}
		}
	}
	if mine != 0 {
		n.poll(ctx, w, mine)
	}
	n.flush()
	if w.done() {
		return true
	}

	for d := range n.each(devices) {
		if d.handoff.Store(true); !d.claimed.Load() && d.handoff.Swap(false) {
			n.wakeBackground(d.bit)
		}
	}
	if !w.state.CompareAndSwap(waiterPolling, waiterParked) {
		return true
	}
	n.sleepers.Add(1)
	defer n.sleepers.Add(-1)
	select {
	case <-w.wake:
		return true
	case <-ctx.Done():
	}
	if w.state.CompareAndSwap(waiterParked, waiterPolling) {
		return false
	}
	<-w.wake
	return true
}

// poll steps the devices that the caller claimed, and gives them up.
func (n *Node) poll(ctx context.Context, w *waiter, mine deviceSet) {
	spinners.Add(1)
	for p := (spinPolicy{waiter: true}); ; {
		found := quiet
		var last *device
		for d := range n.each(mine) {
			found, last = max(found, d.tryStep(true)), d
		}
		if !w.done() && n.crc.Help() {
			found = max(found, traffic)
		}
		if w.done() {
			p.paid(last)
			break
		}
		if ctx.Err() != nil || !p.keepOn(last, found) {
			break
		}
		if deviceSet(n.dirty.Load())&^mine != 0 {
			n.flush()
		}
	}
	spinners.Add(-1)
	for d := range n.each(mine) {
		d.drove(&d.driven)
		if d.claimed.Store(false); d.handoff.Load() && d.handoff.Swap(false) {
			n.wakeBackground(d.bit)
		}
	}
}
