// Command weft moves files and folders by checksummed RMA, measures a fabric, and explains
// what this host can run. docs/cli.md is its manual.
//
// It uses the public API alone, as any application would.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/weft-fabric/weft/sdk/provider"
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

func main() {
	ctx := cancelOnSignal(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	var stopped signalError
	if errors.As(context.Cause(ctx), &stopped) && !errors.As(err, &stopped) {
		err = stopped
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), printable(err.Error()))
	switch {
	case errors.As(err, &stopped):
		stopped.raise()
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	case errors.As(err, new(*provider.Error)):
		fmt.Fprintln(os.Stderr, "Run 'weft doctor' with the same --config and --provider for the fix.")
	}
	os.Exit(exitFailure)
}
