package sim_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

func TestASeedFixesTheSchedule(t *testing.T) {
	run := func(seed uint64) (order []int) {
		w := sim.NewWorld(seed)
		p := w.NewProcess("p")
		var mu sync.Mutex
		for i := range 20 {
			p.Go(func() {
				p.Lock(&mu)
				defer mu.Unlock()
				p.Yield()
				order = append(order, i)
			})
		}
		require.NoError(t, w.Run(time.Second))
		return order
	}
	assert.Equal(t, run(1), run(1))
	assert.NotEqual(t, run(1), run(2))
}

func TestAWaitEndsByItsChannelItsContextOrItsLimit(t *testing.T) {
	w := sim.NewWorld(1)
	p, start := w.NewProcess("p"), w.Elapsed()
	var ends []time.Duration
	var woken []bool
	p.Go(func() {
		wake := make(chan struct{}, 1)
		park := func(ctx context.Context, limit time.Duration) {
			woken, ends = append(woken, p.Park(ctx, wake, limit)), append(ends, w.Elapsed()-start)
		}
		w.After(time.Minute, func() { sched.Nudge(wake) })
		park(t.Context(), sched.Forever)
		park(t.Context(), time.Minute)
		ctx, cancel := w.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.True(t, p.AfterFunc(ctx, func() { t.Error("a stopped function ran") })())
		park(ctx, time.Hour)
		p.Suspend(time.Minute)
		park(t.Context(), 0)
	})
	require.NoError(t, w.Run(time.Hour))
	assert.Equal(t, []bool{true, false, false, false}, woken)
	assert.Equal(t, []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute}, ends)
}

func hangForGood(p *sim.Process) { p.Sleep(sched.Forever) }

func TestAHangOrAPanicFailsTheRunWithItsStack(t *testing.T) {
	for want, body := range map[string]func(*sim.Process){"hangForGood": hangForGood, "panic: oh": func(*sim.Process) { panic("oh") }} {
		w := sim.NewWorld(1)
		p := w.NewProcess("p")
		p.Go(func() { body(p) })
		assert.ErrorContains(t, w.Run(time.Hour), want)
	}
}
