package sdk

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// maxStint stays below the 10 ms after which Go preempts a goroutine. If that finds it
	// in C, the runtime's monitor then wakes dozens of times, each time taking a busy core.
	maxStint = 6 * time.Millisecond
	// stintBreak is a pause that ends a stint. A goroutine that sends now and then
	// must not yield, since in a busy process that costs it a whole time slice.
	stintBreak = 3 * time.Millisecond
)

// stint times how long a device has been driven with no break and no yield.
type stint struct{ began, seen atomic.Int64 }

// overdue notes that the device is being driven, and reports whether it is time to yield.
func (s *stint) overdue(at time.Duration) bool {
	pause := at - time.Duration(s.seen.Load())
	if pause > stintBreak {
		s.began.Store(int64(at))
	}
	if pause > stintBreak/16 { // a store on every poll would cost more than the precision is worth
		s.seen.Store(int64(at))
	}
	return at-time.Duration(s.began.Load()) > maxStint
}

// yield lets other goroutines run, and returns the time.
func (s *stint) yield() time.Duration {
	runtime.Gosched()
	at := now()
	s.began.Store(int64(at))
	return at
}
