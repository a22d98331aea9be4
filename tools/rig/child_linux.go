package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// defaultTimeout only tells a hang from a loaded machine, so it is generous.
const defaultTimeout = time.Minute

// outputDelay bounds the wait for a grandchild that holds the output pipes open after the child has gone.
const outputDelay = 5 * time.Second

// An Option changes how a child process starts.
type Option func(*Child)

// Args adds command-line arguments.
func Args(args ...string) Option {
	return func(c *Child) { c.cmd.Args = append(c.cmd.Args, args...) }
}

// Env adds NAME=value entries to the environment that the child inherits.
func Env(entries ...string) Option {
	return func(c *Child) { c.cmd.Env = append(c.cmd.Env, entries...) }
}

// In runs the child in a network namespace.
func In(ns *Namespace) Option {
	return func(c *Child) { c.namespace = ns }
}

// Timeout bounds each wait for the child. The default is a minute.
func Timeout(d time.Duration) Option {
	return func(c *Child) { c.timeout = d }
}

// Child is a process that a test started and talks to in lines of text. It is
// killed when the test ends or the test process dies, and its standard error is
// logged if the test failed.
//
// Its methods fail the test when they go wrong or time out, so they belong on
// the test's own goroutine. The exceptions are PID, Stderr, Done and Signal.
type Child struct {
	t         testing.TB
	name      string
	cmd       *exec.Cmd
	namespace *Namespace
	timeout   time.Duration

	stdin          *os.File
	stdout, stderr transcript

	done chan struct{} // closed once the process is reaped and its output is in
	exit error         // valid after done
}

// Exec runs the program at path as a child process.
func Exec(t testing.TB, path string, options ...Option) *Child {
	t.Helper()
	return spawn(t, filepath.Base(path), path, options)
}

func spawn(t testing.TB, name, path string, options []Option) *Child {
	t.Helper()
	c := &Child{t: t, name: name, cmd: exec.Command(path), timeout: defaultTimeout, done: make(chan struct{})}
	c.cmd.Env = os.Environ()
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for _, option := range options {
		option(c)
	}
	input, stdin, err := os.Pipe()
	if err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	defer input.Close()
	t.Cleanup(func() { _ = stdin.Close() })
	c.stdin = stdin
	c.stdout.grew = make(chan struct{}, 1)
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = input, &c.stdout, &c.stderr
	c.cmd.WaitDelay = outputDelay

	started := make(chan error)
	go c.supervise(started)
	if err := <-started; err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	t.Cleanup(c.cleanUp)
	return c
}

// supervise keeps one thread from start to exit, because the kernel sends
// Pdeathsig when the thread that forked ends, not when its process does.
func (c *Child) supervise(started chan<- error) {
	defer close(c.done)
	err := onThread(c.namespace.enter, func() error {
		if err := c.cmd.Start(); err != nil {
			return err
		}
		close(started)
		c.exit = c.cmd.Wait()
		return nil
	})
	if c.cmd.Process == nil {
		started <- err
	}
}

func (c *Child) cleanUp() {
	_ = c.Signal(syscall.SIGKILL)
	if !c.awaitExit() {
		c.t.Errorf("%v outlived SIGKILL by %v", c, c.timeout)
	}
	stderr := c.Stderr()
	// A killed child has no exit status by which to report a race.
	if strings.Contains(stderr, "WARNING: DATA RACE") {
		c.t.Errorf("%v reported a data race", c)
	}
	if c.t.Failed() && stderr != "" {
		c.t.Logf("standard error of %v:\n%s", c, stderr)
	}
}

// String names the child in messages.
func (c *Child) String() string { return fmt.Sprintf("%s (pid %d)", c.name, c.PID()) }

// PID returns the child's process id.
func (c *Child) PID() int { return c.cmd.Process.Pid }

// Stderr returns what the child has written to standard error so far.
func (c *Child) Stderr() string { return c.stderr.unread() }

// Done is closed once the child has exited.
func (c *Child) Done() <-chan struct{} { return c.done }

// Signal sends sig to the child and does not wait for its effect.
func (c *Child) Signal(sig syscall.Signal) error { return c.cmd.Process.Signal(sig) }

// Send writes one line to the child's standard input.
func (c *Child) Send(format string, args ...any) {
	c.t.Helper()
	line := fmt.Sprintf(format, args...)
	err := c.stdin.SetWriteDeadline(time.Now().Add(c.timeout))
	if err == nil {
		_, err = fmt.Fprintln(c.stdin, line)
	}
	if err != nil {
		c.t.Fatalf("send %q to %v: %v", line, c, err)
	}
}

// Line waits for the next line of the child's standard output.
func (c *Child) Line() string {
	c.t.Helper()
	timeout := time.After(c.timeout)
	for exited := false; ; {
		if line, ok := c.stdout.nextLine(); ok {
			return line
		}
		if exited {
			c.t.Fatalf("%v ended (%v) when a line was expected; unfinished line: %q", c, c.cmd.ProcessState, c.stdout.unread())
		}
		select {
		case <-c.stdout.grew:
		case <-c.done:
			exited = true
		case <-timeout:
			c.t.Fatalf("%v wrote no line in %v", c, c.timeout)
		}
	}
}

// Expect waits for the next line, which must be word, or word, a space and
// more. It returns what follows the space.
func (c *Child) Expect(word string) string {
	c.t.Helper()
	line := c.Line()
	rest, ok := strings.CutPrefix(line, word+" ")
	if line == word {
		return ""
	}
	if !ok {
		c.t.Fatalf("%v wrote %q, want %q", c, line, word)
	}
	return rest
}

// Suspend stops the child, and returns once all its threads have stopped.
func (c *Child) Suspend() {
	c.t.Helper()
	err := c.Signal(syscall.SIGSTOP)
	for err == nil {
		// WNOWAIT leaves an exit for supervise to reap.
		err = unix.Waitid(unix.P_PID, c.PID(), new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if err == nil {
			return
		}
		if errors.Is(err, unix.EINTR) {
			err = nil
		}
	}
	c.t.Fatalf("suspend %v: %v", c, err)
}

// Resume lets a suspended child run again.
func (c *Child) Resume() {
	c.t.Helper()
	if err := c.Signal(syscall.SIGCONT); err != nil {
		c.t.Fatalf("resume %v: %v", c, err)
	}
}

// Kill ends the child with SIGKILL, and returns once it is gone.
func (c *Child) Kill() {
	c.t.Helper()
	if err := c.Signal(syscall.SIGKILL); err != nil && !errors.Is(err, os.ErrProcessDone) {
		c.t.Fatalf("kill %v: %v", c, err)
	}
	_ = c.Wait()
}

// CloseInput gives the child end-of-file on its standard input.
func (c *Child) CloseInput() { _ = c.stdin.Close() }

// Wait closes the child's input and waits for it to exit. It returns nil for
// status 0 and otherwise an *exec.ExitError. Unread lines can still be read.
func (c *Child) Wait() error {
	c.t.Helper()
	c.CloseInput()
	if !c.awaitExit() {
		c.t.Fatalf("%v did not exit in %v", c, c.timeout)
	}
	return c.exit
}

func (c *Child) awaitExit() bool {
	select {
	case <-c.done:
		return true
	case <-time.After(c.timeout):
		return false
	}
}
