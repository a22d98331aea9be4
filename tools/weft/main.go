// Command weft moves files by checksummed RMA, measures a fabric, and explains
// what this host can run. docs/cli.md is its manual.
//
// It uses the public API alone, as any application would.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Exit codes. A command that a signal ends dies of that signal.
const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake on the command line.
type usageError struct{ error }

// usagef returns an error that points to the command's help and exits with 2.
func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// signalError is the cause with which a signal cancels a command's context.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "stopped by a signal: " + e.signal.String() }

func main() {
	ctx := cancelOnSignal(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	var stopped signalError
	if errors.As(context.Cause(ctx), &stopped) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.CommandPath(), stopped)
		stopped.raise()
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.CommandPath(), err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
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

// raise ends the process by the signal that stopped it. A shell stops a script
// at Ctrl-C only if the command died of the signal, whatever its exit code.
func (e signalError) raise() {
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(e.signal) == nil {
		time.Sleep(time.Second) // Another thread may be the one to take it.
	}
	os.Exit(128 + int(e.signal))
}
