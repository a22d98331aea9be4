package trial

import (
	"slices"
	"time"
)

// Reading the clock costs a tenth of a small shm operation, so few of those are
// timed. The stride is prime, so as not to keep time with the depth.
const (
	smallSize   = 64 << 10
	smallStride = 61
	maxSamples  = 1 << 18
)

// Meter times one run: when it should end, and a sample of its latencies.
// It belongs to one goroutine.
type Meter struct {
	// Expired is set once a timed operation has begun after the run's time was up.
	Expired bool

	began             time.Time
	duration          time.Duration
	stride, countdown int
	latencies         []time.Duration // the latest ones
	samples           int
}

func newMeter(plan Plan, duration time.Duration) *Meter {
	m := &Meter{duration: duration, stride: 1, countdown: 1, latencies: make([]time.Duration, maxSamples)}
	// After a pause, or behind a busy goroutine, one operation may take milliseconds.
	if plan.Size < smallSize && plan.Work != Idle && plan.Pause == 0 && plan.Busy == 0 {
		m.stride = smallStride
	}
	for i := range m.latencies {
		m.latencies[i] = -1 // takes the page faults now
	}
	return m
}

// Begin is called as an operation begins. It returns the time if this one is to be timed, and otherwise 0.
func (m *Meter) Begin() time.Duration {
	if m.countdown--; m.countdown > 0 {
		return 0
	}
	return m.sample()
}

func (m *Meter) sample() time.Duration {
	now := max(time.Since(m.began), 1)
	m.countdown, m.Expired = m.stride, now >= m.duration
	return now
}

// End is called as an operation ends, with what Begin returned.
func (m *Meter) End(began time.Duration) {
	if began != 0 {
		m.record(began)
	}
}

func (m *Meter) record(began time.Duration) {
	m.latencies[m.samples%maxSamples] = time.Since(m.began) - began
	m.samples++
}

// percentiles returns the median and the 99th percentile, in microseconds.
func (m *Meter) percentiles() (p50, p99 float64) {
	sorted := m.latencies[:min(m.samples, maxSamples)]
	if len(sorted) == 0 {
		return 0, 0
	}
	slices.Sort(sorted)
	return float64(sorted[len(sorted)/2]) / 1e3, float64(sorted[len(sorted)*99/100]) / 1e3
}
