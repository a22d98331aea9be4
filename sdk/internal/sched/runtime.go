package sched

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// goRuntime is the Scheduler of a real node.
type goRuntime struct{ epoch time.Time }

// Runtime returns a scheduler that is Go's own.
func Runtime() Scheduler { return &goRuntime{time.Now()} }

func (r *goRuntime) Now() time.Duration { return time.Since(r.epoch) + 1 }
func (*goRuntime) Go(f func())          { go f() }
func (*goRuntime) Lock(mu *sync.Mutex)  { mu.Lock() }
func (*goRuntime) Yield()               { runtime.Gosched() }
func (*goRuntime) YieldCore()           { yieldCore() }
func (*goRuntime) Processors() int      { return runtime.GOMAXPROCS(0) }
func (*goRuntime) Random() uint64       { return wire.Random() }

func (*goRuntime) AfterFunc(ctx context.Context, f func()) func() bool {
	return context.AfterFunc(ctx, f)
}

// timers keeps a node's ticker from allocating at each tick.
var timers = sync.Pool{New: func() any { return time.NewTimer(Forever) }}

func (*goRuntime) Park(ctx context.Context, wake <-chan struct{}, limit time.Duration) bool {
	var expired <-chan time.Time
	if limit != Forever {
		timer := timers.Get().(*time.Timer)
		defer timers.Put(timer)
		defer timer.Stop()
		timer.Reset(limit)
		expired = timer.C
	}
	select {
	case <-wake:
		return true
	case <-ctx.Done():
	case <-expired:
	}
	return false
}
