package rpc

import (
	"context"
	"errors"
	"sync"
	"time"
)

// callContext is a handler's context. Setting a timer can wake another thread, which
// costs more than all the rest of a call, so it does that only once something waits on it.
type callContext struct {
	deadline time.Time // zero for none

	mu     sync.Mutex
	cause  error
	full   context.Context // made on demand
	cancel context.CancelCauseFunc
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

func (c *callContext) Done() <-chan struct{} { return c.promote().Done() }

// Value lets package context find the full context, for Cause and for contexts derived from this one.
func (c *callContext) Value(key any) any { return c.promote().Value(key) }

func (c *callContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.full != nil {
		if c.full.Err() == nil {
			return nil
		}
		c.cause = context.Cause(c.full)
	} else if c.cause == nil && !c.deadline.IsZero() && time.Until(c.deadline) <= 0 {
		c.cause = context.DeadlineExceeded
	}
	// The client's word that the deadline has passed may come before the timer's.
	if c.cause == nil || errors.Is(c.cause, context.DeadlineExceeded) {
		return c.cause
	}
	return context.Canceled
}

func (c *callContext) promote() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.full != nil {
		return c.full
	}
	full, cancel := context.WithCancelCause(context.Background())
	if c.full, c.cancel = full, cancel; c.cause != nil {
		cancel(c.cause)
	} else if !c.deadline.IsZero() {
		timed, stop := context.WithDeadline(full, c.deadline)
		c.full, c.cancel = timed, func(cause error) { cancel(cause); stop() }
	}
	return c.full
}

// end cancels the context, unless it has ended.
func (c *callContext) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.full != nil {
		c.cancel(cause)
	} else if c.cause == nil {
		c.cause = cause
	}
}
