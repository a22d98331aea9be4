package fabnet

import (
	"context"
	"os"
	"sync"
	"time"
)

// gate turns one direction's deadline and closing into a context. The context is
// kept until it is cancelled, so that a steady stream allocates nothing.
//
// A cancelled context only means "look again": callers enter, check their own
// state, wait, and start over if the context ended. So no wake-up is lost, and
// one too many does no harm.
type gate struct {
	mu       sync.Mutex
	ctx      context.Context
	cancel   context.CancelFunc
	deadline time.Time
	timer    *time.Timer
	shutBy   error
}

// enter returns the context to wait with, or why there must be no waiting.
func (g *gate) enter() (context.Context, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shutBy != nil {
		return nil, g.shutBy
	}
	if !g.deadline.IsZero() && time.Until(g.deadline) <= 0 {
		return nil, os.ErrDeadlineExceeded
	}
	if g.ctx == nil {
		g.ctx, g.cancel = context.WithCancel(context.Background())
	}
	return g.ctx, nil
}

func (g *gate) interrupt() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx != nil {
		g.cancel()
		g.ctx = nil
	}
}

// shut makes enter fail with err from now on.
func (g *gate) shut(err error) {
	g.mu.Lock()
	g.shutBy = err
	if g.timer != nil {
		g.timer.Stop()
	}
	g.mu.Unlock()
	g.interrupt()
}

func (g *gate) setDeadline(t time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.deadline = t; t.IsZero() || g.shutBy != nil {
		return
	}
	// On the timer's own clock, so that a step of the wall clock cannot part them.
	now := time.Now()
	left := max(t.Sub(now), 0)
	g.deadline = now.Add(left)
	if g.timer == nil {
		g.timer = time.AfterFunc(left, g.interrupt)
	} else {
		g.timer.Reset(left)
	}
}
