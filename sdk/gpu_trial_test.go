//go:build cgo && linux && !verbsvm

// GPU memory, on the stand-in driver unless:
//
//	WEFT_TEST_GPU=real          on this machine's GPU
//	WEFT_TEST_GPU_PATH=direct   the fabric must reach the GPU itself
package sdk_test

import (
	"context"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/rig"
)

// gpuTrial is a trial with a CUDA application.
type gpuTrial struct {
	*trial
	app *cudaapp.App
	// flushes has the application flush a NIC's writes before it looks, for a test that was not told of them.
	flushes bool
}

func wantsDirect() bool { return os.Getenv("WEFT_TEST_GPU_PATH") == "direct" }

var gpuWays = []way{{inHost, onGPU}, {onGPU, inHost}, {onGPU, onGPU}}

func (w way) label() string { return string(w.local + "-" + w.remote) }

// shortOnGPU names the tests that slow rigs run.
var shortOnGPU = regexp.MustCompile(`Conformance|Killed`)

// useGPU also checks that the test leaves nothing behind in the driver.
func useGPU(t *testing.T) *cudaapp.App {
	if testing.Short() && !shortOnGPU.MatchString(t.Name()) {
		t.Skip("not in the short subset")
	}
	cudaemu.Use(t)
	if os.Getenv("WEFT_TEST_PROVIDERS") == "" && !cudaemu.Real() {
		t.Setenv("WEFT_TEST_PROVIDERS", scaled("tcp/msg,shm", "tcp/msg,shm", "tcp/msg,tcp/rdm,shm"))
	}
	app := cudaapp.Open(t, 0)
	before := make(map[cudaapp.Counter]int)
	for counter := range cudaapp.CopyCalls {
		before[counter] = counter.Value()
	}
	t.Cleanup(func() {
		defer app.Close()
		for counter, value := range before {
			// A libfabric that has CUDA support pins memory of its own.
			if !t.Failed() && !wantsDirect() && counter.Value() != value {
				assert.Eventually(t, func() bool { return counter.Value() == value }, 10*time.Second, time.Millisecond, "the driver's counter %d", counter)
			}
		}
	})
	return app
}

// conformOnGPU is for a test that says where each of its regions is.
func conformOnGPU(t *testing.T, test func(*gpuTrial)) {
	app := useGPU(t)
	conformAlways(t, func(c *trial) {
		g := &gpuTrial{trial: c, app: app}
		c.gpu = g
		test(g)
	})
}

// eachWay runs a test with the initiator's memory, the owner's, and both on the GPU.
func eachWay(t *testing.T, test func(c *gpuTrial, local, remote place)) {
	for _, w := range gpuWays {
		t.Run(w.label(), func(t *testing.T) {
			conformOnGPU(t, func(c *gpuTrial) { test(c, w.local, w.remote) })
		})
	}
}

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

// deviceMemory lasts until the nodes have closed.
func (c *gpuTrial) deviceMemory(size int) uintptr {
	p := c.app.Alloc(size)
	c.afterNodes = append(c.afterNodes, closerFunc(func() { c.app.Free(p) }))
	return p
}

// onGPU returns a region that starts at an odd place in its allocation.
func (c *gpuTrial) onGPU(node *sdk.Node, data []byte) *sdk.Region {
	c.Helper()
	const skew = 4099
	p := c.deviceMemory(skew+len(data)) + skew
	c.app.Store(p, data)
	region := c.keepRegion(node.RegisterGPU(p, len(data)))
	if memory, _ := region.GPU(); wantsDirect() && !strings.Contains(memory.Reason, "gpu_memory") {
		require.Equal(c, sdk.GPUDirect, memory.Path, memory.Reason)
	}
	return region
}

func (c *gpuTrial) blank(node *sdk.Node, where place, size int) *sdk.Region {
	c.Helper()
	return c.holdingIn(node, where, make([]byte, size))
}

func pointerOf(region *sdk.Region) uintptr {
	memory, _ := region.GPU()
	return memory.Pointer
}

func (c *gpuTrial) loadGPU(p uintptr, length int) []byte {
	if c.flushes {
		c.app.FlushWrites()
	}
	return c.app.Load(p, length)
}

func (c *gpuTrial) storeGPU(p uintptr, data []byte) { c.app.Store(p, data) }

func (c *gpuTrial) lend(d duo, region *sdk.Region) (*sdk.Window, *sdk.Remote) {
	c.Helper()
	window := c.expose(region, sdk.ReadWrite)
	return window, c.attach(d.toB, window.Token())
}

// hold stops the application's stream until release is called, or the test ends.
func (c *gpuTrial) hold() (release func()) {
	release = c.app.Hold()
	c.resources = append(c.resources, closerFunc(func() { release(); c.app.Synchronize() }))
	return release
}

func init() { childRoles["gpu-owner"] = playGPUOwner }

// playGPUOwner answers with the CRC of what its GPU holds: at once, or when it has revoked its window, or a notice has come.
func playGPUOwner(parent *rig.Parent) error {
	f, err := parseFabric(parent.Args[0])
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(parent.Args[1])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	defer cancel()
	node, err := sdk.Open(ctx, f.gpuConfig())
	if err != nil {
		return err
	}
	defer node.Close()
	app := cudaapp.Open(cudaapp.Panic{}, 0)
	p := app.Alloc(size+4099) + 4099
	if parent.Args[2] == "cuMemCreate" {
		p, _ = app.Reserve(2, 2)
	}
	app.Store(p, noise(ownerSeed, size))
	region, err := node.RegisterGPU(p, size)
	if err != nil {
		return err
	}
	window, err := region.Expose(0, size, sdk.ReadWrite)
	if err != nil {
		return err
	}
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	return rig.Serve(parent, ownerCard{listener.Addr().String(), window.Token()}, func(order string) (uint64, error) {
		switch order {
		case "revoke":
			err = window.Revoke(ctx)
		case "notice":
			_, err = window.Next(ctx)
		default:
			app.FlushWrites()
		}
		return uint64(sdk.Checksum(app.Load(p, size))), err
	})
}

// startGuest starts a role that calls attachParent.
func (c *gpuTrial) startGuest(role string, node *sdk.Node, window *sdk.Window) (*rig.Child, *sdk.Peer) {
	c.Helper()
	token, _ := window.Token().MarshalText()
	listener := c.listen(node)
	guest := c.child(role, rig.Args(listener.Addr().String(), string(token)))
	return guest, c.keepPeer(listener.Accept(c.ctx))
}

func attachParent(ctx context.Context, node *sdk.Node, parent *rig.Parent) (*sdk.Remote, error) {
	token, err := sdk.ParseToken(parent.Args[2])
	if err != nil {
		return nil, err
	}
	peer, err := node.Dial(ctx, parent.Args[1])
	if err != nil {
		return nil, err
	}
	return peer.Attach(ctx, token)
}
