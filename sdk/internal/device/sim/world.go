package sim

import (
	"container/heap"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// World is a clock, and the goroutines that run by it.
type World struct {
	// Rand is the source of every choice.
	*rand.Rand

	now     time.Duration
	timers  timerHeap
	steps   int
	alarms  timerHeap // by steps
	serial  uint64
	tasks   []*task // that have not ended, oldest first
	ready   []*task
	running *task
	reads   int // of the clock, since the running task was resumed
	trace   uint64
	failure error
}

// NewWorld returns the world of a seed.
func NewWorld(seed uint64) *World {
	return &World{Rand: rand.New(rand.NewPCG(seed, 0x77656674)), now: time.Second}
}

// task is a goroutine.
type task struct {
	process *Process
	id      uint64
	body    func()
	resume  func() (struct{}, bool) // nil until it first runs
	yield   func(struct{}) bool
	wait    wait
	stack   []byte
}

// wait is what a task is parked on. The first of its conditions to hold ends it.
type wait struct {
	parked, woken bool
	wake, done    <-chan struct{}
	acquire       func() bool
	deadline      time.Duration
}

// over polls the conditions, and takes the token or the lock that it finds.
func (c *wait) over(now time.Duration) bool {
	if c.woken = c.wake != nil && received(c.wake) || c.acquire != nil && c.acquire(); c.woken {
		return true
	}
	return now >= c.deadline || c.done != nil && received(c.done)
}

func received(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Elapsed returns the time. Unlike a process's Now, it takes none.
func (w *World) Elapsed() time.Duration { return w.now }

// Trace returns a digest of which goroutine ran when, and of all that was given to Note.
// Two runs of a seed have the same.
func (w *World) Trace() uint64 { return w.trace }

// Note adds to the trace.
func (w *World) Note(value uint64) { w.trace = (w.trace ^ value) * 0x100000001b3 }

// Failf ends the run, once the caller has given way. Run returns the first failure.
func (w *World) Failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("at %v: %w", w.now, fmt.Errorf(format, args...))
	}
}

// Chance returns true with probability p.
func (w *World) Chance(p float64) bool { return p > 0 && w.Float64() < p }

// UpTo returns a random duration from zero to limit.
func (w *World) UpTo(limit time.Duration) time.Duration {
	return time.Duration(w.Int64N(int64(limit) + 1))
}

// After calls f, which must not wait, once the time has passed.
func (w *World) After(pause time.Duration, f func()) {
	w.serial++
	heap.Push(&w.timers, timer{w.now + pause, w.serial, f})
}

// WithTimeout is context.WithTimeout by the world's clock, except that the error is context.Canceled.
func (w *World) WithTimeout(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	w.After(limit, cancel)
	return ctx, cancel
}

// WithSteps returns a context that is cancelled once goroutines have been resumed so many more times.
func (w *World) WithSteps(parent context.Context, steps int) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	w.serial++
	heap.Push(&w.alarms, timer{time.Duration(w.steps + steps), w.serial, cancel})
	return ctx, cancel
}

// Run runs until every goroutine has ended. It fails if one is left after limit, which shows a hang or a leak.
func (w *World) Run(limit time.Duration) error {
	for end := w.now + limit; len(w.tasks) > 0 && w.failure == nil; {
		w.timers.fire(w.now)
		w.alarms.fire(time.Duration(w.steps))
		next := w.poll()
		switch {
		case w.now > end || len(w.ready) == 0 && next > end:
			w.Failf("%d goroutines have not ended:\n%s", len(w.tasks), w.stacks())
		case len(w.ready) == 0:
			w.now = next
		default:
			w.step(w.ready[w.IntN(len(w.ready))])
		}
	}
	return w.failure
}

// poll finds the tasks that can run, and returns when the next thing is due.
func (w *World) poll() (next time.Duration) {
	next, w.ready = forever, w.ready[:0]
	if len(w.timers) > 0 {
		next = w.timers[0].at
	}
	for _, t := range w.tasks {
		switch {
		case t.process.resumesAt > w.now:
			next = min(next, t.process.resumesAt)
		case t.wait.parked && !t.wait.over(w.now):
			next = min(next, t.wait.deadline)
		default:
			t.wait.parked, w.ready = false, append(w.ready, t)
		}
	}
	return next
}

func (w *World) step(t *task) {
	if t.resume == nil {
		t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
			defer func() {
				if cause := recover(); cause != nil {
					w.Failf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			t.yield = yield
			t.body()
		})
	}
	w.Note(t.id<<48 ^ uint64(w.now))
	w.running, w.reads, w.steps = t, 0, w.steps+1
	if _, alive := t.resume(); !alive {
		w.remove(t)
	}
	w.running = nil
}

func (w *World) add(p *Process, body func(), until wait) *task {
	w.serial++
	t := &task{process: p, id: w.serial, body: body, wait: until}
	w.tasks = append(w.tasks, t)
	return t
}

func (w *World) remove(t *task) {
	w.tasks = slices.DeleteFunc(w.tasks, func(other *task) bool { return other == t })
}

// block parks the running task, and reports whether its channel or its lock ended that.
func (w *World) block(until wait) bool {
	t := w.running
	t.wait = until
	t.yield(struct{}{})
	for t.wait.parked { // only stacks resumes a task that is not ready
		t.stack = debug.Stack()
		t.yield(struct{}{})
	}
	return t.wait.woken
}

// stacks says where each task waits.
func (w *World) stacks() string {
	var all strings.Builder
	for _, t := range w.tasks {
		fmt.Fprintf(&all, "%s: ", t.process.Name)
		if t.resume == nil {
			all.WriteString("not started\n")
			continue
		}
		t.wait.parked = true
		t.resume()
		all.Write(t.stack)
	}
	return all.String()
}

type timer struct {
	at     time.Duration
	serial uint64
	call   func()
}

type timerHeap []timer

func (h *timerHeap) fire(now time.Duration) {
	for len(*h) > 0 && (*h)[0].at <= now {
		heap.Pop(h).(timer).call()
	}
}

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h timerHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}
func (h *timerHeap) Push(t any) { *h = append(*h, t.(timer)) }
func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
