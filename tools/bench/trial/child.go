package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/weft-fabric/weft/tools/internal/child"
)

// ListenAndServe is [Serve] at an address, which it prints to out once it listens.
func ListenAndServe(ctx context.Context, contender Contender, address string, out, profile io.Writer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s%s\n", child.Listening, listener.Addr())
	return Serve(ctx, contender, listener, profile)
}

// WithParent returns a context that ends with standard input. The child of
// [InitiateChild] runs under it, so as never to outlive its parent.
func WithParent(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
		cancel(errors.New("the parent process is gone"))
	}()
	return ctx
}

// InitiateChild is [Initiate] against this same program, run again with args,
// which must make it call [ListenAndServe] under [WithParent].
func InitiateChild(ctx context.Context, contender Contender, plan Plan, args []string, profile io.Writer) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	target, err := child.Start(ctx, child.Command{Args: args, WatchesInput: true})
	if err != nil {
		return Result{}, fmt.Errorf("the target did not start: %w", err)
	}
	result, err := Initiate(ctx, contender, plan, target.Address, profile)
	if err != nil {
		cancel()
	}
	if exit := target.Wait(); err == nil && exit != nil {
		return result, fmt.Errorf("the target: %w", exit)
	}
	// A child that failed in an orderly way only repeats what err says.
	if err == nil || target.ExitCode() != 1 {
		fmt.Fprint(os.Stderr, target.Log())
	}
	return result, err
}
