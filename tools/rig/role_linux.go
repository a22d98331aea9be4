package rig

import (
	"bufio"
	"fmt"
	"io"
	"os"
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
	// Without Play the child would run every test, and start children of its own.
	if known[role] == nil {
		t.Fatalf("start role %q: TestMain did not give it to rig.Play", role)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatalf("start role %q: %v", role, err)
	}
	// By default the race detector holds every exit back for a second.
	race := "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")
	return spawn(t, role, self, append([]Option{Env(roleVariable+"="+role, race)}, options...))
}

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
