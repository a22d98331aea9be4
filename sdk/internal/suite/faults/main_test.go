//go:build linux

package faults

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	// What a child has from the test's own process must not pass for its node's.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	rig.Play(rig.Roles{"node": playNode, "heirs": playHeirs, "cramped": playCramped})
	// Most tests wait out a peer_timeout, and use no processor meanwhile.
	_ = flag.Set("test.parallel", "10")
	m.Run()
}

const (
	// never is a peer_timeout that no test outlasts.
	never = time.Hour
	// hang is how long anything may take before it counts as stuck.
	hang = 2 * time.Minute
	// moment is how long a test watches for what must not happen.
	moment = 100 * time.Millisecond
)

// brief returns a peer_timeout that tests wait out. It grows with the machine's
// load, so that a healthy peer that has to queue for a processor does not reach it.
func brief() time.Duration {
	var load float64
	if text, err := os.ReadFile("/proc/loadavg"); err == nil {
		_, _ = fmt.Sscan(string(text), &load) // otherwise the machine counts as idle
	}
	return 3*time.Second + time.Duration(min(load/float64(runtime.NumCPU()), 24)*float64(time.Second/2))
}

var full = os.Getenv("WEFT_TEST_FULL") == "1"

// way is how two nodes are connected.
type way struct {
	Provider config.Provider
	Endpoint config.Endpoint
	Meeting  meeting
}

// meeting is how one node finds the other.
type meeting string

const (
	dialled meeting = "dialled"
	added   meeting = "added"
	// greeted is by an address that has no contacts, as on EFA.
	greeted meeting = "greeted"
)

var (
	dialledMsg = way{config.TCP, config.EndpointMsg, dialled}
	dialledRDM = way{config.TCP, config.EndpointRDM, dialled}
	addedAuto  = way{config.TCP, config.EndpointAuto, added}
	addedRDM   = way{config.TCP, config.EndpointRDM, added}
	greetedRDM = way{config.TCP, config.EndpointRDM, greeted}

	dialledWays = []way{dialledMsg, dialledRDM}
	// defaultWays are what a node with no setting gives.
	defaultWays = []way{dialledMsg, addedAuto}
	tcpWays     = []way{dialledMsg, dialledRDM, addedAuto, greetedRDM}
)

func (w way) String() string { return fmt.Sprintf("%v-%v-%s", w.Provider, w.Endpoint, w.Meeting) }

// shares reports whether peers share an endpoint, which cannot be closed for one of them.
func (w way) shares() bool { return w.Endpoint == config.EndpointRDM && w.Provider != config.SHM }

// killTimeout is the longest peer_timeout with which a kill is still noticed.
func (w way) killTimeout() time.Duration {
	if w.Meeting == greeted {
		return brief()
	}
	return never
}

func (w way) config(peerTimeout time.Duration) config.Config {
	cfg := config.Config{
		Providers: []config.Provider{w.Provider}, Endpoint: w.Endpoint,
		PeerTimeout: config.Duration(peerTimeout), ProgressDeadline: config.Duration(never),
	}
	if w.Provider == config.TCP {
		cfg.Bind = "127.0.0.1"
	}
	return cfg
}

func each(t *testing.T, ways []way, test func(*testing.T, way)) {
	t.Parallel()
	for _, w := range ways {
		t.Run(w.String(), func(t *testing.T) {
			t.Parallel()
			test(t, w)
		})
	}
}

func needLibrary(t testing.TB) {
	t.Helper()
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
}

func open(t testing.TB, cfg config.Config, options ...sdk.Option) *sdk.Node {
	t.Helper()
	needLibrary(t)
	node, err := sdk.Open(bounded(t), cfg, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	return node
}

// alloc leaves it to each test to judge Close, which a lost peer can make fail.
func alloc(t testing.TB, node *sdk.Node, size int) *sdk.Region {
	t.Helper()
	region, err := node.Alloc(size)
	require.NoError(t, err)
	t.Cleanup(func() { _ = region.Close() })
	return region
}

func bounded(t testing.TB) context.Context { return within(t, hang) }

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

// background runs a call that will block.
func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func await[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(hang):
		t.Fatalf("hang: waited %v for %s", hang, what)
	}
	return value
}

// eventually polls what has no event to wait on, on the test's own goroutine.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(hang); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			require.NoError(t, err)
			return
		}
	}
}

func requireLost(t testing.TB, peer *sdk.Peer) {
	t.Helper()
	await(t, "Done to close", peer.Done())
	require.ErrorIs(t, peer.Err(), sdk.ErrPeerLost)
	require.NotErrorIs(t, peer.Err(), sdk.ErrPeerLeft)
}
