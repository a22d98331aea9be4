package progress

import (
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

const (
	// maxPollTime stays below the 10 ms after which Go preempts a goroutine. If that finds it
	// in C, the runtime's monitor then wakes dozens of times, each time taking a busy core.
	maxPollTime = 6 * time.Millisecond
	// pollBreak is a pause that renews the budget. A goroutine that sends now and then
	// must not yield, since in a busy process that costs it a whole time slice.
	pollBreak = 3 * time.Millisecond
)

// pollBudget times how long a device has been driven with no break and no yield.
type pollBudget struct{ began, seen atomic.Int64 }

// overdue notes that the device is being driven, and reports whether it is time to yield.
func (s *pollBudget) overdue(at time.Duration) bool {
	pause := at - time.Duration(s.seen.Load())
	if pause > pollBreak {
		s.began.Store(int64(at))
	}
	if pause > pollBreak/16 { // a store on every poll would cost more than the precision is worth
		s.seen.Store(int64(at))
	}
	return at-time.Duration(s.began.Load()) > maxPollTime
}

// yield lets other goroutines run, and returns the time.
func (s *pollBudget) yield(scheduler sched.Scheduler) time.Duration {
	scheduler.Yield()
	at := scheduler.Now()
	s.began.Store(int64(at))
	return at
}
