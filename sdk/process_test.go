package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// It runs alone: in a guest, each wake-up costs more processor time beside other tests.
func TestAnIdleNodeUsesUnderOnePercentOfACoreAndWakesAtOnce(t *testing.T) {
	conform(t, func(c *trial) {
		const stretch = time.Second
		o := c.startOwner(c.open(), 8, "")
		cpu := func() time.Duration { return time.Duration(o.Ask("cpu")) }
		// The first stretch may hold the end of the start-up, and any may hold a collection.
		least := stretch
		for i := 0; i < 5 && least >= stretch/100; i++ {
			before := cpu()
			time.Sleep(stretch)
			least = min(least, cpu()-before)
		}
		assert.Less(c, least, stretch/100, "processor time in %v", stretch)

		// Load delays some answers. A node that woke only on a timer would be late with most.
		var delays []time.Duration
		for i := range 9 {
			time.Sleep(time.Duration(20+3*i) * time.Millisecond)
			start := time.Now()
			require.NoError(c, o.remote.Read(c.ctx, sdk.Bytes(make([]byte, 8)), 0))
			delays = append(delays, time.Since(start))
		}
		slices.Sort(delays)
		assert.Less(c, delays[2], 20*time.Millisecond, "%v", delays)
		require.NoError(c, o.Wait())
	})
}

// connectToSelf makes sure that the provider has opened all that it will.
func connectToSelf(ctx context.Context, node *sdk.Node) (*sdk.Peer, error) {
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return node.Dial(ctx, listener.Addr().String())
}

func dereference(pointer *int) (recovered runtime.Error) {
	defer func() { recovered, _ = recover().(runtime.Error) }()
	*pointer++
	return nil
}

func playSignals(parent *rig.Parent) error {
	early, late := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(early, syscall.SIGTERM)
	err := withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		peer, err := connectToSelf(ctx, node)
		if err != nil {
			return err
		}
		signal.Notify(late, syscall.SIGINT)
		parent.Send("recovered %v", dereference(nil))
		parent.Send("caught %v", <-early)
		parent.Send("caught %v", <-late)
		return errors.Join(peer.Send(ctx, 1, nil), errorOf(node.Recv(ctx, 1, nil)))
	})
	parent.Send("recovered %v", dereference(nil))
	return err
}

func TestPanicsAndSignalsWorkAsInAnyGoProgram(t *testing.T) {
	conformAlways(t, func(c *trial) {
		child := c.child("signals")
		assert.Contains(c, child.Expect("recovered"), "nil pointer dereference")
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
			require.NoError(c, child.Signal(sig))
			assert.Equal(c, sig.String(), child.Expect("caught"))
		}
		assert.Contains(c, child.Expect("recovered"), "nil pointer dereference")
		require.NoError(c, child.Wait())
		assert.Empty(c, child.Stderr(), "a node with no logger is silent")
	})
}

// playLimited works under a locked-memory limit: it connects, asks for 512 MiB,
// and then for a little.
func playLimited(parent *rig.Parent) error {
	var limit unix.Rlimit
	wanted, err := strconv.ParseUint(parent.Args[1], 10, 64)
	if err = errors.Join(err, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)); err != nil {
		return err
	}
	limit.Cur = min(limit.Max, wanted)
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return err
	}
	// The kernel exempts root; the emulation does not.
	if nobody := 65534; os.Geteuid() == 0 && strings.HasPrefix(parent.Args[0], config.Verbs.String()) {
		// Setuid gives each thread credentials of its own, and an RDMA device serves
		// only those that opened it. A new image has one set again.
		self, err := os.Executable()
		if err = errors.Join(err, syscall.Setuid(nobody)); err != nil {
			return err
		}
		return syscall.Exec(self, os.Args, os.Environ())
	}
	parent.Send("limit %d", limit.Cur)
	return withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		if _, err := node.Dial(ctx, parent.Args[2]); err != nil {
			return err
		}
		for _, size := range []int{512 * mib, 64 * kib} {
			region, err := node.Alloc(size)
			if err == nil {
				err = errors.Join(errorOf(region.Expose(0, size, sdk.ReadWrite)), region.Close())
			}
			parent.Send("result %q", fmt.Sprint(err))
		}
		parent.Send("regions %d", node.Stats().Regions)
		return nil
	})
}

// startLimited returns the child and its limit, which the hard limit may have lowered.
func (c *trial) startLimited(limit int) (*rig.Child, int) {
	var env []string
	if network := efaemu.Current(); network != nil {
		// Plain efa pins a buffer for each entry of its queues.
		var err error
		env, err = network.Env(efaemu.Options{LimitLockedMemory: true, SendQueueDepth: 64, ReceiveQueueDepth: 256})
		require.NoError(c, err)
	}
	child := c.child("limited", rig.Env(env...), rig.Args(strconv.Itoa(limit), c.listen(c.open()).Addr().String()))
	limit, err := strconv.Atoi(child.Expect("limit"))
	require.NoError(c, err)
	return child, limit
}

func (f fabric) pinsMemory() bool { return f.provider != config.TCP && f.provider != config.SHM }

func TestPassingTheLockedMemoryLimitGivesTheSizeTheLimitAndTheFix(t *testing.T) {
	conformAlways(t, func(c *trial) {
		child, limit := c.startLimited(128 * mib)
		if large := child.Expect("result"); c.pinsMemory() {
			assert.Regexp(c, fmt.Sprintf("512 MiB.*locked-memory limit is %.4g MiB.*ulimit -l", float64(limit)/mib), large)
		} else {
			assert.Equal(c, `"<nil>"`, large)
		}
		assert.Equal(c, `"<nil>"`, child.Expect("result"))
		assert.Equal(c, "0", child.Expect("regions"))
		require.NoError(c, child.Wait())
	})
}

func TestALockedMemoryLimitTooLowToConnectIsNamed(t *testing.T) {
	conformAlways(t, func(c *trial) {
		child, _ := c.startLimited(64 * kib) // the default of many containers
		if err := child.Wait(); c.pinsMemory() {
			assert.Regexp(c, "locked-memory limit is 64 KiB.*ulimit -l", child.Stderr())
		} else {
			assert.NoError(c, err)
		}
	})
}
