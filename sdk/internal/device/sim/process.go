package sim

import (
	"context"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

const forever = sched.Forever

// Process is a [sched.Scheduler] in a world: a set of goroutines that are suspended together.
type Process struct {
	Name string
	// Cores is what Processors returns.
	Cores int

	world     *World
	resumesAt time.Duration
}

// NewProcess returns one with two cores and no goroutine.
func (w *World) NewProcess(name string) *Process { return &Process{Name: name, Cores: 2, world: w} }

// Suspend stops the process's goroutines for a time, each where it next gives way.
func (p *Process) Suspend(pause time.Duration) { p.resumesAt = max(p.resumesAt, p.world.now+pause) }

// Now takes time, and more for a goroutine that does nothing else, so that a spin soon ends.
func (p *Process) Now() time.Duration {
	w := p.world
	if w.reads++; w.reads < 32 {
		w.now += 20 * time.Nanosecond
	} else {
		w.now += 10 * time.Microsecond
	}
	return w.now
}

// Go implements [sched.Scheduler].
func (p *Process) Go(f func()) { p.world.add(p, f, wait{}) }

// Park gives way even if it need not wait.
func (p *Process) Park(ctx context.Context, wake <-chan struct{}, limit time.Duration) bool {
	deadline := forever
	if limit < forever-p.world.now {
		deadline = p.world.now + limit
	}
	return p.world.block(wait{parked: true, wake: wake, done: ctx.Done(), deadline: deadline})
}

// Sleep pauses the calling goroutine.
func (p *Process) Sleep(pause time.Duration) { p.Park(context.Background(), nil, pause) }

// Lock gives way even if the lock is free.
func (p *Process) Lock(mu *sync.Mutex) {
	p.world.block(wait{parked: true, acquire: mu.TryLock, deadline: forever})
}

// AfterFunc implements [sched.Scheduler]. Until it is called or stopped, f counts as a goroutine.
func (p *Process) AfterFunc(ctx context.Context, f func()) (stop func() bool) {
	t := p.world.add(p, f, wait{parked: true, done: ctx.Done(), deadline: forever})
	return func() bool {
		stopped := t.resume == nil && t.wait.parked && ctx.Err() == nil
		if stopped {
			t.wait.parked = false
			p.world.remove(t)
		}
		return stopped
	}
}

// Yield takes a moment, so that a loop around it lets the time pass.
func (p *Process) Yield() { p.Sleep(time.Microsecond) }

// YieldCore implements [sched.Scheduler].
func (p *Process) YieldCore() { p.Yield() }

// Processors implements [sched.Scheduler].
func (p *Process) Processors() int { return p.Cores }

// Random implements [sched.Scheduler].
func (p *Process) Random() uint64 { return max(p.world.Uint64(), 1) }
