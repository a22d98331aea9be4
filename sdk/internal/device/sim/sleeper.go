package sim

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// sleeper is a [device.Sleeper] on any scheduler.
type sleeper struct {
	scheduler   sched.Scheduler
	hasWork     func() bool
	interrupted atomic.Bool
	// waiting and polling say who wants to hear of work, on wake and on work.
	waiting, polling atomic.Bool
	wake, work       chan struct{}
}

func (s *sleeper) init(scheduler sched.Scheduler, hasWork func() bool) {
	s.scheduler, s.hasWork, s.wake, s.work = scheduler, hasWork, make(chan struct{}, 1), make(chan struct{}, 1)
}

// signal follows new work.
func (s *sleeper) signal() {
	if s.waiting.Load() {
		sched.Nudge(s.wake)
	}
	if s.polling.Load() {
		sched.Nudge(s.work)
	}
}

// awaitSignal is a patient poll, which no Interrupt ends.
func (s *sleeper) awaitSignal(limit time.Duration) {
	s.polling.Store(true)
	s.scheduler.Park(context.Background(), s.work, limit)
	s.polling.Store(false)
}

func (s *sleeper) Rest() { s.interrupted.Store(false) }

func (s *sleeper) Interrupt() {
	s.interrupted.Store(true)
	sched.Nudge(s.wake)
}

func (s *sleeper) Sleep(limit time.Duration) { s.park(limit, func() bool { return false }) }

func (s *sleeper) Wait(limit time.Duration) bool {
	s.waiting.Store(true)
	defer s.waiting.Store(false)
	s.park(limit, s.hasWork)
	return s.hasWork()
}

func (s *sleeper) park(limit time.Duration, done func() bool) {
	for budget := sched.NewBudget(s.scheduler, limit); !s.interrupted.Load() && !done(); {
		if !s.scheduler.Park(context.Background(), s.wake, budget.Left()) {
			return
		}
	}
}

func (s *sleeper) CanSleep() bool { return !s.hasWork() }
func (*sleeper) Wakes() bool      { return true }
func (*sleeper) Disarm()          {}
