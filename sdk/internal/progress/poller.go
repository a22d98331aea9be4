package progress

import (
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

const (
	// standby is how often the background goroutine checks that others still poll.
	// Each check takes a core from someone, so while they poll on and on, the pause
	// grows to an eighth of that time, up to maxStandby.
	standby    = time.Millisecond
	maxStandby = 16 * time.Millisecond
	// maxSleep is the longest sleep of a device that can wake its goroutine.
	maxSleep = time.Second
	// starvedNap is the pause between polls while a connection can be neither accepted nor turned away.
	starvedNap = 10 * time.Millisecond
	// disarmAfter is how many steps make a spin long enough to repay Disarm.
	disarmAfter = 256
	// manyLinks is the number from which the answers to heartbeats trickle in.
	manyLinks = 512
)

// callers is what the goroutines that drive a rail for themselves leave for its background goroutine.
type callers struct {
	claimed atomic.Bool // one that waits is polling
	handoff atomic.Bool // one has parked, counting on that one
	driven  atomic.Bool // one that waits has polled lately
	posted  atomic.Bool // one that does not wait has posted lately
}

// poller is a rail, and who polls it.
type poller struct {
	*rail.Rail
	driver *Driver
	callers

	background sched.Group
	wakeAsked  atomic.Bool // it is asked to take over
	stopping   atomic.Bool // or to end
	parked     atomic.Bool // it sleeps on the device's descriptors
	spinning   atomic.Bool // it polls

	quickest atomic.Int64  // the shortest step seen, in nanoseconds
	misses   atomic.Uint32 // spins in a row that found nothing
	budget   pollBudget
}

func (p *poller) wake() {
	if !p.wakeAsked.Swap(true) {
		p.Device.Interrupt()
	}
}

// drove tells the background goroutine, by one of the marks, that another one has
// stepped. What it arranged with the device before it parked may no longer hold.
func (p *poller) drove(mark *atomic.Bool) {
	if !mark.Load() {
		mark.Store(true)
	}
	if p.parked.Load() && p.parked.Swap(false) {
		p.Device.Interrupt()
	}
}

func (p *poller) standBy(pause time.Duration) {
	p.Device.Disarm()
	p.Device.Sleep(pause)
}

// run is the background goroutine.
func (p *poller) run() {
	p.endSilence()
	var stoodBy time.Duration
	for eager := true; ; {
		if p.Device.Rest(); p.stopping.Load() {
			return
		}
		if p.HasSockets() {
			if marked := p.SurveyIfDue(eager && stoodBy == 0); p.Dirty() {
				p.driver.Post(marked | p.Bit)
			} else {
				p.driver.Wake(marked)
			}
		}
		if p.driven.Load() {
			p.endSilence()
		}
		if p.relieved() {
			pause := min(max(stoodBy/8, standby), maxStandby)
			p.standBy(pause)
			eager, stoodBy = true, stoodBy+pause
			continue
		}
		stoodBy = 0
		switch found := p.spin(eager); {
		case found >= rail.Traffic:
			p.endSilence()
		case found == rail.Chatter && p.Links() >= manyLinks: // each poll may visit every link
			p.standBy(standby)
			eager = false
			continue
		}
		if p.claimed.Load() {
			continue
		}
		limit := maxSleep
		if p.Stalled() || !p.Device.Wakes() && p.InFlight() > 0 {
			limit = standby
		} else if !p.Device.Wakes() {
			limit = p.driver.nap()
		}
		eager = p.park(limit)
	}
}

// relieved reports whether others drive the rail.
func (p *poller) relieved() bool {
	asked := p.wakeAsked.Swap(false)
	// A goroutine that only sends does not stay for the reply that a sleeping one waits for.
	posted := p.posted.Swap(false) && p.driver.sleepers.Load() == 0
	if driven := p.driven.Swap(false) || posted; !asked {
		return driven || p.claimed.Load()
	}
	if !p.claimed.Load() {
		return false
	}
	p.handoff.Store(true)
	return p.claimed.Load()
}

// spin polls until the traffic stops or a waiting goroutine takes over, and
// returns the most that it found. Unless eager, it stops at the first quiet step.
func (p *poller) spin(eager bool) (most rail.Activity) {
	p.spinning.Store(true)
	defer p.spinning.Store(false)
	var policy spinPolicy
	defer policy.stop()
	for round := 0; !p.claimed.Load() && !p.stopping.Load(); round++ {
		if round == disarmAfter {
			p.Device.Disarm()
		}
		found, marked, _ := p.TryStep(policy.patient(p))
		if p.driver.Wake(marked); p.driver.helper.Help() {
			found = max(found, rail.Traffic)
		}
		if most = max(most, found); found == rail.Chatter {
			eager = false
		}
		if most < rail.Traffic && !eager {
			if found <= rail.Errand {
				break
			}
		} else if !policy.keepOn(p, found) {
			break
		}
	}
	return most
}

// park sleeps until the device has work, and reports whether it did.
func (p *poller) park(limit time.Duration) (signalled bool) {
	p.parked.Store(true)
	defer p.parked.Store(false)
	p.driver.helper.Wake()
	idle, starved, marked := p.PrepareSleep()
	switch p.driver.Wake(marked); {
	case starved:
		p.standBy(starvedNap)
	case !idle || p.Dirty():
		p.driver.scheduler.Yield()
	default:
		return p.Device.Wait(limit)
	}
	return false
}
