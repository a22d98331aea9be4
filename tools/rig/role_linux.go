package rig

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const roleVariable = "WEFT_TEST_ROLE"

// Roles names the parts that a test binary can play as a child process. A role
// that returns an error prints it and exits with status 1.
type Roles map[string]func(*Parent) error

// known is written once, before any test runs.
var known Roles

// Play makes roles available to [Start]. Call it first in TestMain:
//
//	func TestMain(m *testing.M) {
//		rig.Play(rig.Roles{"target": runTarget})
//		m.Run()
//	}
//
// In a child it plays the role and exits; in the test process it returns.
func Play(roles Roles) {
	known = roles
	name, isChild := os.LookupEnv(roleVariable)
	if !isChild {
		return
	}
	err := fmt.Errorf("no such role in %s", os.Args[0])
	if role, ok := roles[name]; ok {
		err = role(&Parent{Args: os.Args[1:], input: bufio.NewReader(os.Stdin)})
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "role %s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Start runs the test binary again as a child process that plays role, which
// TestMain must have given to [Play].
func Start(t testing.TB, role string, options ...Option) *Child {
	t.Helper()
	program, args := again(t)
	return spawn(t, role, program, append([]Option{Env(roleEnv(t, role)...), Args(args...)}, options...))
}

// Command is [Start] for a test that gives the child its own standard files, and
// so runs the command itself. The child is killed when ctx ends.
func Command(ctx context.Context, t testing.TB, role string, env []string, args ...string) *exec.Cmd {
	t.Helper()
	return Again(ctx, t, append(roleEnv(t, role), env...), args...)
}

// Again returns a command that runs the test binary in no role, so that args can select tests.
func Again(ctx context.Context, t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	program, first := again(t)
	cmd := exec.CommandContext(ctx, program, append(first, args...)...)
	cmd.Env, cmd.WaitDelay = append(append(os.Environ(), promptExit()), env...), outputDelay
	return cmd
}

// again returns the command line that runs the test binary. WEFT_TEST_EMULATOR names
// the program that does that for one of another architecture, which the kernel cannot.
func again(t testing.TB) (program string, args []string) {
	t.Helper()
	if emulator := os.Getenv("WEFT_TEST_EMULATOR"); emulator != "" {
		return emulator, []string{self(t)}
	}
	return self(t), nil
}

func self(t testing.TB) string {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatalf("find the test binary: %v", err)
	}
	return path
}

func roleEnv(t testing.TB, role string) []string {
	t.Helper()
	// Without Play the child would run every test, and start children of its own.
	if known[role] == nil {
		t.Fatalf("start role %q: TestMain did not give it to rig.Play", role)
	}
	return []string{roleVariable + "=" + role, promptExit()}
}

// promptExit keeps the race detector from holding every exit back for a second.
func promptExit() string { return "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE") }

// Parent is a role's view of the test that started it.
type Parent struct {
	// Args holds what the test gave to the [Args] option.
	Args []string

	input *bufio.Reader
}

// Send writes one line, for the test's [Child.Line] or [Child.Expect].
func (p *Parent) Send(format string, args ...any) {
	fmt.Println(fmt.Sprintf(format, args...))
}

// Line waits for the test's next [Child.Send]. It returns io.EOF once the test
// has closed the child's input.
func (p *Parent) Line() (string, error) {
	line, err := p.input.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), err
}

// Hold waits until the test closes the child's input.
func (p *Parent) Hold() error {
	_, err := io.Copy(io.Discard, p.input)
	return err
}
