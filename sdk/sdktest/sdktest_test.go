//go:build cgo && linux

package sdktest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

func needLibfabric(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
}

// inner stands for an application's test, whose verdict is under test here.
type inner struct {
	testing.TB
	cleanups     []func()
	errors, logs []string
}

func (t *inner) Cleanup(f func())          { t.cleanups = append(t.cleanups, f) }
func (t *inner) Failed() bool              { return len(t.errors) > 0 }
func (t *inner) Errorf(f string, a ...any) { t.errors = append(t.errors, fmt.Sprintf(f, a...)) }
func (t *inner) Logf(f string, a ...any)   { t.logs = append(t.logs, fmt.Sprintf(f, a...)) }
func (t *inner) Fatalf(f string, a ...any) { t.Errorf(f, a...); runtime.Goexit() }

func runInner(t *testing.T, body func(testing.TB)) *inner {
	needLibfabric(t)
	in, done := &inner{TB: t}, make(chan struct{})
	go func() { defer close(done); body(in) }()
	<-done
	for _, cleanup := range slices.Backward(in.cleanups) {
		cleanup()
	}
	return in
}

func TestAPairIsConnectedAndThenClosed(t *testing.T) {
	for _, provider := range []config.Provider{config.TCP, config.SHM} {
		var a, b sdktest.Side
		in := runInner(t, func(in testing.TB) {
			a, b = sdktest.Pair(in, sdktest.WithConfig(config.Config{Providers: []config.Provider{provider}}))
			assert.NoError(t, a.Peer.Send(t.Context(), 1, []byte("hello")))
			got, err := b.Node.RecvPooled(t.Context(), 1)
			assert.NoError(t, err)
			assert.Equal(t, "hello", string(got.Data))
			assert.Same(t, b.Peer, got.From)
		})
		require.Empty(t, in.errors)
		assert.Empty(t, in.logs)
		assert.Equal(t, provider, a.Peer.Provider())
		for _, side := range []sdktest.Side{a, b} {
			_, err := side.Node.Alloc(1)
			assert.ErrorIs(t, err, sdk.ErrClosed)
		}
	}
}

func TestNodesStayOnLoopbackWhateverTheEnvironmentSays(t *testing.T) {
	needLibfabric(t)
	t.Setenv("WEFT_PROVIDERS", "shm")
	a, _ := sdktest.Pair(t)
	require.NotEmpty(t, a.Node.Devices())
	for _, device := range a.Node.Devices() {
		assert.True(t, device.Addr.IsLoopback(), "%+v", device)
	}
}

func TestANilOptionDoesNothing(t *testing.T) {
	needLibfabric(t)
	node := sdktest.Node(t, nil, sdktest.WithOptions(nil))
	peer, _ := sdktest.Connect(t, node, node, nil)
	assert.Equal(t, config.TCP, peer.Provider())
}

func TestLeaksFailTheTest(t *testing.T) {
	in := runInner(t, func(in testing.TB) {
		a, b := sdktest.Pair(in)
		region, err := a.Node.Alloc(4096)
		assert.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, region.Close()) })
		// Closing the first node would end this receive, and hide it.
		_, err = b.Node.NewQueue(1).Submit(context.Background(), b.Peer.RecvOp(1, 1, sdk.Span{}))
		assert.NoError(t, err)
	})
	require.Len(t, in.errors, 2)
	assert.Contains(t, in.errors[0], "node 1 leaked regions or pools: 1 still open")
	assert.Contains(t, in.errors[1], "node 2 leaked operations: 1 still under way")
}

func TestOnlyALargeMessageMustBeReceived(t *testing.T) {
	for size, complaints := range map[int]int{8: 0, 1 << 20: 1} {
		for sender := range 2 {
			in := runInner(t, func(in testing.TB) {
				a, b := sdktest.Pair(in)
				assert.NoError(t, []sdktest.Side{a, b}[sender].Peer.Send(t.Context(), 1, make([]byte, size)))
			})
			require.Len(t, in.errors, complaints, "%d bytes", size)
			for _, complaint := range in.errors {
				assert.Contains(t, complaint, fmt.Sprintf("node %d sent messages that were lost", sender+1))
			}
		}
	}
}

func TestWhatCleanupsReleaseIsNoLeak(t *testing.T) {
	in := runInner(t, func(in testing.TB) {
		a, _ := sdktest.Pair(in)
		region, err := a.Node.Alloc(4096)
		assert.NoError(t, err)
		ctx, cancel := context.WithCancel(context.Background())
		_, err = a.Node.NewQueue(1).Submit(ctx, a.Peer.RecvOp(1, 1, sdk.Span{}))
		assert.NoError(t, err)
		in.Cleanup(func() { cancel(); assert.NoError(t, region.Close()) })
	})
	assert.Empty(t, in.errors)
}

func TestAFailedTestGetsTheLogAndNoLeakReport(t *testing.T) {
	in := runInner(t, func(in testing.TB) {
		node := sdktest.Node(in, sdktest.WithConfig(config.Config{Providers: []config.Provider{config.Other("absent"), config.TCP}}))
		region, err := node.Alloc(4096)
		assert.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, region.Close()) })
		in.Fatalf("its own fault")
	})
	assert.Equal(t, []string{"its own fault"}, in.errors)
	assert.Contains(t, strings.Join(in.logs, "\n"), "absent")
}

func TestANodeThatCannotOpenStopsTheTest(t *testing.T) {
	in := runInner(t, func(in testing.TB) {
		sdktest.Node(in, sdktest.WithOptions(sdk.WithCredit(0, 0)))
		in.Errorf("it went on")
	})
	require.Len(t, in.errors, 1)
	assert.Contains(t, in.errors[0], "credit")
}
