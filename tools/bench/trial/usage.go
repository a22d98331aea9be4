package trial

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// usage is what one process did and spent in a run.
type usage struct {
	Operations uint64        `json:"operations"`
	Elapsed    time.Duration `json:"elapsed"`
	CPU        time.Duration `json:"cpu"`
	Allocs     uint64        `json:"allocs"`
	BusyLoops  uint64        `json:"busy_loops"`
}

func (u usage) cpuPercent() float64    { return 100 * u.CPU.Seconds() / u.Elapsed.Seconds() }
func (u usage) busyLoopsPerS() float64 { return float64(u.BusyLoops) / u.Elapsed.Seconds() }

// measure calls run, which returns its count of operations.
func measure(busy *load, run func() (uint64, error)) (u usage, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	loops, cpu, began := busy.loops(), cpuTime(), time.Now()
	u.Operations, err = run()
	u.Elapsed, u.CPU, u.BusyLoops = time.Since(began), cpuTime()-cpu, busy.loops()-loops
	runtime.ReadMemStats(&after)
	u.Allocs = after.Mallocs - before.Mallocs
	return u, err
}

// load is goroutines that compute and never yield, as an application's might.
type load struct {
	stopped  atomic.Bool
	running  sync.WaitGroup
	counters []loopCounter
}

type loopCounter struct {
	loops, state atomic.Uint64
	_            [cacheLine]byte // keeps the goroutines off each other's lines
}

func startLoad(goroutines int) *load {
	l := &load{counters: make([]loopCounter, goroutines)}
	for i := range l.counters {
		l.running.Go(func() {
			for x := uint64(1); !l.stopped.Load(); l.counters[i].loops.Add(1) {
				for range 1000 {
					x = x*x + 12345
				}
				l.counters[i].state.Store(x) // so that the compiler keeps the loop
			}
		})
	}
	return l
}

func (l *load) loops() (sum uint64) {
	for i := range l.counters {
		sum += l.counters[i].loops.Load()
	}
	return sum
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}
