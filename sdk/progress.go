package sdk

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
)

// Whoever waits, drives: a goroutine that waits polls the devices itself, and
// completes other goroutines' operations too. Each device's background goroutine
// polls only when nobody else does.
const (
	// standby is how often the background goroutine checks that others still poll.
	// Each check takes a core from someone, so while they poll on and on, the pause
	// grows to an eighth of that time, up to maxStandby.
	standby    = time.Millisecond
	maxStandby = 16 * time.Millisecond
	// maxNap is the longest sleep of a device that nothing can wake, and
	// maxSleep that of any other.
	maxNap   = 32 * time.Millisecond
	maxSleep = time.Second
	// disarmAfter is how many steps make a spin long enough to repay Worker.Disarm.
	disarmAfter = 256
)

// tryStep steps the device unless another goroutine is doing so.
func (d *device) tryStep(patient bool) activity {
	if !d.progress.TryLock() {
		return errand
	}
	found := d.step(patient)
	d.progress.Unlock()
	return found
}

// drove tells the background goroutine, by one of the device's marks, that another one has
// stepped. What it arranged with the provider before it parked may no longer hold.
func (d *device) drove(mark *atomic.Bool) {
	if !mark.Load() {
		mark.Store(true)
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
				if d.drove(&d.flushed); d.pollBudget.overdue(now()) {
					d.pollBudget.yield()
				}
				stepped = true
			}
		}
		if !stepped {
			return
		}
	}
	n.wakeBackground(deviceSet(n.dirty.Load()))
}

// wakeBackground asks the background goroutines of some devices to poll now.
func (n *Node) wakeBackground(devices deviceSet) {
	for d := range n.each(devices) {
		if !d.wakeAsked.Swap(true) {
			d.worker.Interrupt()
		}
	}
}

func (d *device) runBackground() {
	nap, longestNap := standby, maxNap
	if d.traits.Doorbell {
		longestNap = maxSleep
	}
	var stoodBy time.Duration
	for eager := true; ; {
		d.worker.Rest()
		if d.stopping.Load() {
			return
		}
		if d.hasSockets() {
			d.surveyIfDue(eager && stoodBy == 0)
		}
		wakeAsked := d.wakeAsked.Swap(false)
		// A goroutine that only sends does not stay for the reply that a sleeping one waits for.
		flushed := d.flushed.Swap(false) && d.node.sleepers.Load() == 0
		if driven := d.driven.Swap(false) || flushed; d.claimed.Load() || driven && !wakeAsked {
			if wakeAsked {
				d.handoff.Store(true)
			}
			if !wakeAsked || d.claimed.Load() {
				d.worker.Disarm()
				pause := min(max(stoodBy/8, standby), maxStandby)
				d.worker.Sleep(pause)
				eager, stoodBy = true, stoodBy+pause
				continue
			}
		}
		stoodBy = 0
		switch found := d.spin(eager); {
		case found >= traffic:
			nap = standby
		case found == chatter && d.beatsSlowly.Load():
			// Answers to many peers' heartbeats trickle in, and each poll may visit every link.
			d.worker.Disarm()
			d.worker.Sleep(standby)
			eager = false
			continue
		}
		if d.claimed.Load() {
			continue
		}
		limit := maxSleep
		if d.stalled.Load() || !d.worker.Wakes() && d.expects.Load() {
			limit = standby
		} else if !d.worker.Wakes() {
			// Devices that nap alike wake together, which costs one wake-up.
			limit, nap = nap-now()%nap, min(2*nap, longestNap)
		}
		if eager = d.park(limit); eager {
			nap = standby
		}
	}
}

// spin polls until the traffic stops or a waiting goroutine takes over, and
// returns the most that it found. Unless eager, it stops at the first quiet step.
func (d *device) spin(eager bool) (most activity) {
	spinners.Add(1)
	defer spinners.Add(-1)
	d.spinning.Store(true)
	defer d.spinning.Store(false)
	var p spinPolicy
	if d.traits.Doorbell {
		p.least = ofi.AwakeAfterRing
	}
	for round := 0; !d.claimed.Load() && !d.stopping.Load(); round++ {
		if round == disarmAfter {
			d.worker.Disarm()
		}
		found := d.tryStep(true)
		if d.node.crc.Help() {
			found = max(found, traffic)
		}
		if others := deviceSet(d.node.dirty.Load()) &^ d.bit; others != 0 {
			d.node.wakeBackground(others)
		}
		if most = max(most, found); found == chatter && !d.traits.Doorbell {
			eager = false
		}
		if most < traffic && !eager {
			if found <= errand {
				break
			}
		} else if !p.keepOn(d, found) {
			break
		}
	}
	return most
}

// park sleeps until the provider has work, and reports whether it did.
func (d *device) park(limit time.Duration) (signalled bool) {
	d.parked.Store(true)
	d.node.crc.Wake()
	defer d.parked.Store(false)
	d.progress.Lock()
	if !d.shared {
		d.readEvents()
	}
	starved := !d.shed()
	idle := len(d.refill) == 0 && d.worker.CanSleep()
	d.progress.Unlock()
	if starved {
		d.worker.Disarm()
		d.worker.Sleep(starvedNap)
		return false
	}
	if dirty := deviceSet(d.node.dirty.Load()); dirty != 0 {
		d.node.wakeBackground(dirty &^ d.bit)
		idle = idle && dirty&d.bit == 0
	}
	if !idle {
		runtime.Gosched()
		return false
	}
	return d.worker.Wait(limit)
}
