package progress

import (
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/rail"
)

const (
	// idleSpin is how long polling goes on after the last traffic, and busySpin
	// the same while RMA is in flight.
	idleSpin = 100 * time.Microsecond
	busySpin = time.Millisecond
	// saturatedSpin replaces both when every processor is polling, since Go looks
	// for network readiness only on a processor that has nothing to run.
	saturatedSpin = 40 * time.Microsecond
	// shareEvery is how often a longer spin offers its core to other threads.
	shareEvery = 20 * time.Microsecond
	// After maxMisses spins in a row that found nothing, traffic is rare or the
	// peer needs this very core, and only every retrySpin-th wait spins.
	maxMisses = 4
	retrySpin = 64
	// longStep is the least duration of a step in which the provider must have
	// moved bytes: the target of RMA sees no completions.
	longStep = 3 * time.Microsecond
	// An interrupt makes a step long too, so each buys polling for only stepCredit times
	// its duration, and it takes minServing of them in all to count as RMA in flight.
	stepCredit = 8
	minServing = 50 * time.Microsecond
	// maxGuess bounds polling on that evidence alone.
	maxGuess = 20 * time.Millisecond
)

// spinners counts the goroutines of this process that are polling, beyond a first round.
var spinners atomic.Int32

// spinPolicy decides how long a goroutine keeps polling.
type spinPolicy struct {
	waiter bool // it has claimed the device

	last    time.Duration // the end of the last round
	active  time.Duration // the last sign of work
	certain time.Duration // the last completion
	yielded time.Duration // to other goroutines
	shared  time.Duration // to other threads
	serving time.Duration // in long steps
	frugal  bool          // spinning has not paid lately
	waited  bool          // a round has found nothing
}

// keepOn takes the result of a round of steps, and reports whether another is
// worthwhile. d is one of the devices that were polled.
func (p *spinPolicy) keepOn(d *poller, found rail.Activity) bool {
	at := d.driver.scheduler.Now()
	took, quickest := at-p.last, time.Duration(d.quickest.Load())
	switch {
	case p.last == 0:
		spinners.Add(1)
		p.last = at
		misses := d.misses.Load()
		p.active, p.certain, p.yielded = at, at, at
		p.frugal = misses >= maxMisses && misses%retrySpin != 0
	case found >= rail.Traffic:
		p.active, p.certain = at, at
		p.paid(d)
	case found == rail.Quiet && took > longStep && took > 6*quickest && at-p.certain < maxGuess:
		p.active, p.serving = min(p.active+stepCredit*took, at), p.serving+took
		p.paid(d)
	default:
		if p.waited = true; found == rail.Quiet && took < quickest {
			d.quickest.Store(int64(took))
		}
	}

	limit, saturated := idleSpin, p.saturated(d)
	switch {
	case saturated && !p.frugal:
		limit = saturatedSpin
	case (d.InFlight() > 0 || p.serving >= minServing) && !saturated:
		limit = busySpin
	case p.frugal:
		limit = 0
	}
	if at-p.active > limit {
		d.misses.Add(1)
		return false
	}
	if found == rail.Wakeful || saturated && at-p.yielded > saturatedSpin || d.budget.overdue(at) {
		at = d.budget.yield(d.driver.scheduler)
		p.yielded = at
	}
	// The kernel tends to wake a peer on the core of whoever woke it, where a
	// long spin would only keep it from answering.
	if limit > idleSpin && at-max(p.active, p.shared) > shareEvery {
		d.driver.scheduler.YieldCore()
		at = d.driver.scheduler.Now()
		p.shared = at
	}
	p.last = at
	return true
}

// patient reports whether the next step may poll more than once. Where each poll can copy a chunk, that would make the call long.
func (p *spinPolicy) patient(d *poller) bool {
	return !d.Paced || p.serving == 0 && d.InFlight() == 0
}

// stop follows the last round.
func (p *spinPolicy) stop() {
	if p.last != 0 {
		spinners.Add(-1)
	}
}

// saturated reports whether every processor is polling. A background goroutine
// that a waiter has just relieved is about to stop, and does not count.
func (p *spinPolicy) saturated(d *poller) bool {
	polling := spinners.Load()
	if p.waiter && d.spinning.Load() {
		polling--
	}
	return polling >= d.driver.processors.Load()
}

// paid notes that work was found, which counts for spinning if that came first.
func (p *spinPolicy) paid(d *poller) {
	if p.waited && d.misses.Load() != 0 {
		d.misses.Store(0)
	}
	p.frugal = p.frugal && !p.waited
}
