// Package child runs this same program again, as the side of a transfer that listens,
// and learns its address. The child never outlives its parent.
package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Listening starts the line with which a command tells where it listens.
const Listening = "listening on "

// grace is how long a child that was told to stop has before it is killed.
const grace = 10 * time.Second

// Command describes a child.
type Command struct {
	Args []string
	// Env is added to this process's environment.
	Env []string
	// WatchesInput says that it stops when its standard input ends. Any other gets SIGTERM.
	WatchesInput bool
}

// Process is a child that listens.
type Process struct {
	// Address is where it does.
	Address string

	cmd    *exec.Cmd
	stderr strings.Builder
}

// Start returns once the child listens. The end of ctx tells it to stop.
func Start(ctx context.Context, c Command) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, c.Args...)
	p := &Process{cmd: cmd}
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), c.Env...), &p.stderr, grace
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if c.WatchesInput {
		cmd.Cancel = input.Close
	} else {
		cmd.Cancel, cmd.SysProcAttr = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, endWithParent()
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if address, ok := strings.CutPrefix(lines.Text(), Listening); ok {
			p.Address = address
			return p, nil
		}
	}
	if err := p.Wait(); err != nil {
		return nil, err
	}
	return nil, errors.New("it ended without listening")
}

// Wait waits for the child to exit. An error quotes its standard error.
func (p *Process) Wait() error {
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(p.Log()))
	}
	return nil
}

// Log returns the child's standard error, once Wait has returned.
func (p *Process) Log() string { return p.stderr.String() }

// ExitCode returns the child's exit code, once Wait has returned, or -1 if a signal ended it.
func (p *Process) ExitCode() int { return p.cmd.ProcessState.ExitCode() }
