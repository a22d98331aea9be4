package rig_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{
		"echo":   echo,
		"fail":   func(*rig.Parent) error { return errors.New("on purpose") },
		"greet":  greet,
		"divide": divide,
		"parent": startSleeper,
	})
	m.Run()
}

func echo(p *rig.Parent) error {
	p.Send("ready %s %s", strings.Join(p.Args, ","), os.Getenv("WEFT_TEST_WORD"))
	for {
		line, err := p.Line()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		p.Send("echo %s", line)
	}
}

// divide has its dividend for a card, and divides that by each order.
func divide(p *rig.Parent) error {
	dividend, err := rig.ReadSpec[int](p)
	if err != nil {
		return err
	}
	return rig.Serve(p, dividend, func(divisor int) (int, error) {
		if divisor == 0 {
			return 0, errors.New("division by zero")
		}
		return dividend / divisor, nil
	})
}

func TestAnAgentAnswersInOrderUntilItsInputEndsOrAnOrderFails(t *testing.T) {
	start := func() *rig.Agent[int, int, int] { return rig.Meet[int, int, int](rig.Start(t, "divide", rig.Spec(12))) }
	a := start()
	assert.Equal(t, 12, a.Card)
	a.Tell(2)
	a.Tell(3)
	assert.Equal(t, []int{6, 4, 3}, []int{a.Hear(), a.Hear(), a.Ask(4)})
	require.NoError(t, a.Wait())

	a = start()
	a.Tell(0)
	require.Error(t, a.Wait())
	assert.Contains(t, a.Stderr(), "0: division by zero")
}

// greet listens on the address in its argument, and greets one caller.
func greet(p *rig.Parent) error {
	listener, err := net.Listen("tcp", p.Args[0]+":0")
	if err != nil {
		return err
	}
	p.Send("listening %s", listener.Addr())
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	fmt.Fprint(conn, "hello")
	return conn.Close()
}

func startSleeper(p *rig.Parent) error {
	p.Send("%d", rig.Exec(&recorder{}, "sleep", rig.Args("100")).PID())
	return p.Hold()
}

// recorder stands in for a test that is meant to fail or skip.
type recorder struct {
	testing.TB
	verdict  string
	cleanups []func()
}

func (r *recorder) Helper()                           {}
func (r *recorder) Failed() bool                      { return false }
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Fatalf(format string, args ...any) { r.end("fatal: "+format, args) }
func (r *recorder) Skipf(format string, args ...any)  { r.end("skip: "+format, args) }

func (r *recorder) end(format string, args []any) {
	r.verdict = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func verdictOf(t *testing.T, test func(testing.TB)) string {
	r := &recorder{TB: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, f := range r.cleanups {
		t.Cleanup(f)
	}
	return r.verdict
}

func TestMissingSkipsLocallyAndFailsInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip: missing: a loom", "true": "fatal: missing in CI: a loom"} {
		t.Setenv("CI", ci)
		require.Equal(t, want, verdictOf(t, func(t testing.TB) { rig.Missing(t, "a loom") }))
	}
}

func TestRootAndCache(t *testing.T) {
	require.FileExists(t, filepath.Join(rig.Root(t), "tools", "rig", "rig.go"))
	t.Setenv("XDG_CACHE_HOME", "/xdg")
	t.Setenv("WEFT_CACHE", "")
	require.Equal(t, "/xdg/weft", rig.Cache(t))
	t.Setenv("WEFT_CACHE", "/elsewhere")
	require.Equal(t, "/elsewhere", rig.Cache(t))
}

func TestChildTalksStopsAndResumes(t *testing.T) {
	child := rig.Start(t, "echo", rig.Args("a", "-b"), rig.Env("WEFT_TEST_WORD=warp"))
	require.Equal(t, "a,-b warp", child.Expect("ready"))
	for i := range 3 {
		child.Suspend()
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", child.PID()))
		require.NoError(t, err)
		require.Contains(t, string(status), "T (stopped)")
		child.Send("line %d", i)
		child.Resume()
		require.Equal(t, fmt.Sprint("echo line ", i), child.Line())
	}
	require.NoError(t, child.Wait())
}

func TestChildReportsHowItEnded(t *testing.T) {
	failing := rig.Start(t, "fail")
	var exit *exec.ExitError
	require.ErrorAs(t, failing.Wait(), &exit)
	require.Equal(t, 1, exit.ExitCode())
	require.Equal(t, "role fail: on purpose\n", failing.Stderr())

	killed := rig.Start(t, "echo")
	killed.Suspend()
	killed.Kill()
	require.EqualError(t, killed.Wait(), "signal: killed")
}

func TestAChildThatMisbehavesFailsTheTest(t *testing.T) {
	for want, test := range map[string]func(testing.TB){
		"did not give it to rig.Play": func(t testing.TB) { rig.Start(t, "unknown") },
		"no such file":                func(t testing.TB) { rig.Exec(t, "/no/such/program") },
		"ended (exit status 1)":       func(t testing.TB) { rig.Start(t, "fail").Line() },
		`want "read"`:                 func(t testing.TB) { rig.Start(t, "echo").Expect("read") },
		"wrote no line in 1s":         func(t testing.TB) { rig.Exec(t, "cat", rig.Timeout(time.Second)).Line() },
	} {
		require.Contains(t, verdictOf(t, test), want)
	}
}

func TestChildEndsWithItsTest(t *testing.T) {
	var child *rig.Child
	t.Run("owner", func(t *testing.T) { child = rig.Start(t, "echo") })
	require.ErrorIs(t, child.Signal(0), os.ErrProcessDone)
}

func TestChildDiesWithItsParent(t *testing.T) {
	parent := rig.Start(t, "parent")
	pid, err := strconv.Atoi(parent.Line())
	require.NoError(t, err)
	require.NoError(t, unix.Kill(pid, 0))
	parent.Kill()
	require.Eventually(t, func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || strings.Contains(string(status), "Z (zombie)")
	}, time.Minute, 5*time.Millisecond)
}

func TestNamespacesTalkOnlyOverALinkThatIsUp(t *testing.T) {
	before, err := net.Interfaces()
	require.NoError(t, err)
	a, b := rig.NewNamespace(t), rig.NewNamespace(t)
	rig.Connect(a, b, 0)
	inA, inB := rig.Connect(a, b, 1)
	require.Equal(t, "veth1 10.99.1.2", fmt.Sprint(inB.Name, " ", inB.Addr))

	address := rig.Start(t, "greet", rig.In(b), rig.Args(inB.Addr.String())).Expect("listening")
	var conn net.Conn
	dial := func() (err error) {
		conn, err = net.DialTimeout("tcp", address, time.Minute)
		return err
	}
	inA.Down()
	require.ErrorIs(t, a.Do(dial), unix.ENETUNREACH)
	inA.Up()
	require.NoError(t, a.Do(dial))
	defer conn.Close()
	greeting, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "hello", string(greeting))

	after, err := net.Interfaces()
	require.NoError(t, err)
	require.Equal(t, before, after, "the host's own interfaces")
}
