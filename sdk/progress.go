package sdk

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

// Whoever waits, drives: a goroutine that waits polls the devices itself, and
// completes other goroutines' operations too. Each device's background goroutine
// polls only when nobody else does.
const (
	// idleSpin is how long polling goes on after the last traffic, and busySpin
	// the same while RMA is in flight.
	idleSpin = 100 * time.Microsecond
	busySpin = time.Millisecond
	// crowdedSpin replaces both when every processor is polling, since Go looks
	// for network readiness only on a processor that has nothing to run.
	crowdedSpin = 25 * time.Microsecond
	// standby is how often the background goroutine checks that others still poll.
	standby = time.Millisecond
	// longStep is the least duration of a step in which the provider must have
	// moved bytes: the target of RMA sees no completions.
	longStep = 3 * time.Microsecond
	// maxGuess bounds polling on that evidence alone.
	maxGuess = 20 * time.Millisecond
	// maxNap is the longest sleep of a device that cannot be relied on to wake it.
	maxNap = 16 * time.Millisecond
)

// spinners counts the goroutines of this process that are polling, and
// processors is GOMAXPROCS as of the last tick.
var spinners, processors atomic.Int32

func crowded() bool { return spinners.Load() >= processors.Load() }

// pace decides how long a goroutine keeps polling.
type pace struct {
	last    time.Duration // the end of the last round
	active  time.Duration // the last sign of work
	certain time.Duration // the last completion
	yielded time.Duration
}

// keepOn takes the result of a round of steps, and reports whether another is
// worthwhile. d is one of the devices that were polled.
func (p *pace) keepOn(d *device, found activity, least time.Duration) bool {
	at := now()
	if p.last == 0 {
		*p = pace{last: at, active: at, certain: at, yielded: at}
		return true
	}
	took, quickest := at-p.last, time.Duration(d.quickest.Load())
	switch {
	case found >= traffic:
		p.active, p.certain = at, at
	case took < quickest:
		d.quickest.Store(int64(took))
	case found == quiet && took > longStep && took > 6*quickest && at-p.certain < maxGuess:
		p.active = at
	}
	limit, crowd := idleSpin, crowded()
	if crowd {
		limit = crowdedSpin
	} else if d.expects.Load() {
		limit = busySpin
	}
	if found == wakeful || crowd && at-p.yielded > crowdedSpin {
		runtime.Gosched()
		at = now()
		p.yielded = at
	}
	p.last = at
	return at-p.active < max(limit, least)
}

// tryStep steps the device unless another goroutine is doing so.
func (d *device) tryStep(patient bool) activity {
	if !d.progress.TryLock() {
		return quiet
	}
	found := d.step(patient)
	d.progress.Unlock()
	return found
}

// drove tells the background goroutine that another one has stepped. What it
// arranged with the provider before it parked may no longer hold.
func (d *device) drove() {
	if !d.driven.Load() {
		d.driven.Store(true)
	}
	if d.parked.Load() && d.parked.Swap(false) {
		d.worker.Interrupt()
	}
}

// flush posts what is queued. A device that is busy is left to whoever holds
// it, who flushes after letting go; so messages that wait together leave together.
func (n *Node) flush() {
	for range 4 {
		stepped := false
		for d := range n.each(deviceSet(n.dirty.Load())) {
			if d.progress.TryLock() {
				d.step(false)
				d.progress.Unlock()
				d.drove()
				stepped = true
			}
		}
		if !stepped {
			return
		}
	}
	n.rouse(deviceSet(n.dirty.Load()))
}

// rouse asks the background goroutines of some devices to poll now.
func (n *Node) rouse(devices deviceSet) {
	for d := range n.each(devices) {
		if !d.roused.Swap(true) {
			d.worker.Interrupt()
		}
	}
}

func (d *device) runBackground() {
	nap := standby
	for eager := true; ; {
		d.worker.Rest()
		if d.stopping.Load() {
			return
		}
		roused := d.roused.Swap(false)
		if driven := d.driven.Swap(false); d.claimed.Load() || driven && !roused {
			if roused {
				d.handoff.Store(true)
			}
			if !roused || d.claimed.Load() {
				d.worker.Sleep(standby)
				eager = true
				continue
			}
		}
		if d.spin(eager) {
			nap = standby
		}
		if d.claimed.Load() {
			continue
		}
		limit := time.Second
		if d.stalled.Load() || !d.worker.Wakes() && d.expects.Load() {
			limit = standby
		} else if !d.worker.Wakes() {
			limit, nap = nap, min(2*nap, maxNap)
		}
		eager = d.park(limit)
	}
}

// spin polls until the traffic stops or a waiting goroutine takes over, and
// reports whether there was any. Unless eager, it stops at the first quiet step.
func (d *device) spin(eager bool) (worked bool) {
	spinners.Add(1)
	defer spinners.Add(-1)
	var least time.Duration
	if d.traits.Doorbell {
		least = worker.AwakeAfterRing
	}
	for p := (pace{}); !d.claimed.Load() && !d.stopping.Load(); {
		found := d.tryStep(true)
		if others := deviceSet(d.node.dirty.Load()) &^ d.bit; others != 0 {
			d.node.rouse(others)
		}
		if worked = worked || found >= traffic; found == chatter && !d.traits.Doorbell {
			eager = false
		}
		if !worked && !eager {
			if found == quiet {
				break
			}
		} else if !p.keepOn(d, found, least) {
			break
		}
	}
	return worked
}

// park sleeps until the provider has work, and reports whether it did.
func (d *device) park(limit time.Duration) (signalled bool) {
	d.parked.Store(true)
	defer d.parked.Store(false)
	d.progress.Lock()
	if !d.shared {
		d.readEvents()
	}
	idle := len(d.refill) == 0 && d.worker.CanSleep()
	d.progress.Unlock()
	if dirty := deviceSet(d.node.dirty.Load()); dirty != 0 {
		d.node.rouse(dirty &^ d.bit)
		idle = idle && dirty&d.bit == 0
	}
	if !idle {
		runtime.Gosched()
		return false
	}
	return d.worker.Wait(limit)
}

// waiter is a goroutine that waits for something which happens under Node.mu.
type waiter struct {
	state atomic.Uint32
	wake  chan struct{}
	place list.Link[*waiter]

	op     *op // until it ends
	result result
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
	w.place.Value = w
	return w
}}

func newWaiter() *waiter {
	w := waiters.Get().(*waiter)
	w.state.Store(waiterPolling)
	return w
}

func (w *waiter) recycle() {
	w.result = result{}
	waiters.Put(w)
}

func (w *waiter) done() bool { return w.state.Load() == waiterDone }

// signal ends a wait. It needs Node.mu; afterwards w belongs to its goroutine.
func (n *Node) signal(w *waiter) {
	w.place.Unlink()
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
			n.rouse(d.bit)
		}
	}
	if !w.state.CompareAndSwap(waiterPolling, waiterParked) {
		return true
	}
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
	for p := (pace{}); ; {
		found := quiet
		var last *device
		for d := range n.each(mine) {
			found, last = max(found, d.tryStep(true)), d
		}
		if w.done() || ctx.Err() != nil || !p.keepOn(last, found, 0) {
			break
		}
		if deviceSet(n.dirty.Load())&^mine != 0 {
			n.flush()
		}
	}
	spinners.Add(-1)
	for d := range n.each(mine) {
		d.drove()
		if d.claimed.Store(false); d.handoff.Load() && d.handoff.Swap(false) {
			n.rouse(d.bit)
		}
	}
}
