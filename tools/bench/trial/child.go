package trial

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// announcement starts the line with which a target tells where it listens.
const announcement = "listening on "

// ListenAndServe is [Serve] at an address, which it prints to out once it listens.
func ListenAndServe(ctx context.Context, contender Contender, address string, out, profile io.Writer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s%s\n", announcement, listener.Addr())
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
	self, err := os.Executable()
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var log bytes.Buffer
	child := exec.CommandContext(ctx, self, args...)
	child.Stderr = &log
	input, inErr := child.StdinPipe()
	output, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return Result{}, err
	}
	// A child that is killed outright leaves its files in /dev/shm.
	child.Cancel, child.WaitDelay = input.Close, 5*time.Second
	if err := child.Start(); err != nil {
		return Result{}, err
	}

	var result Result
	line, _ := bufio.NewReader(output).ReadString('\n') // A child that printed nothing is caught below.
	if address, ok := strings.CutPrefix(strings.TrimSpace(line), announcement); ok {
		result, err = Initiate(ctx, contender, plan, address, profile)
	} else {
		err = errors.New("the target did not start")
	}
	if err != nil {
		cancel()
	}
	exit := child.Wait()
	if err == nil && exit != nil {
		err = fmt.Errorf("the target: %w", exit)
	}
	// A child that failed in an orderly way only repeats what err says.
	if err == nil || line == "" || child.ProcessState.ExitCode() != 1 {
		_, _ = log.WriteTo(os.Stderr) // There is nowhere else to report to.
	}
	return result, err
}
