package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalError is the cause with which a signal cancels a command's context.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "stopped by a signal (" + e.signal.String() + ")" }

// raise ends the process by the signal that stopped it. A shell stops a script
// at Ctrl-C only if the command died of the signal, whatever its exit code.
func (e signalError) raise() {
	if syscall.Kill(os.Getpid(), e.signal) == nil {
		time.Sleep(time.Second) // Another thread may be the one to take it.
	}
	os.Exit(128 + int(e.signal))
}

// cancelOnSignal returns a context that the first of the signals cancels, so
// that the command can clean up. A second one ends the process at once.
func cancelOnSignal(signals ...os.Signal) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	for _, s := range signals {
		// Notify would undo nohup.
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	go func() {
		s := <-caught
		signal.Stop(caught)
		cancel(signalError{s.(syscall.Signal)})
	}()
	return ctx
}

// unlessStopped waits for a call that takes no context and may block for ever,
// as opening a pipe does. If ctx ends first, the call is left to die with the process.
func unlessStopped[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var (
		result, none T
		err          error
	)
	done := make(chan struct{})
	go func() {
		result, err = call()
		close(done)
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
