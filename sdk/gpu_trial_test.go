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
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/rig"
)

// place is where a region's memory is.
type place string

const (
	inHost place = "host"
	onGPU  place = "gpu"
)

// gpuTrial is a trial with a CUDA application, which alone says what the GPU holds.
type gpuTrial struct {
	*trial
	app *cudaapp.App
}

func wantsDirect() bool { return os.Getenv("WEFT_TEST_GPU_PATH") == "direct" }

// shortOnGPU names the tests that slow rigs run.
var shortOnGPU = regexp.MustCompile(`ReadsAndWrites|Messages.*/gpu-gpu|Cancelled.*/gpu-host|Revoked/host-gpu|KilledPeer`)

// conformOnGPU also checks that the test leaves nothing behind in the driver.
func conformOnGPU(t *testing.T, test func(*gpuTrial)) {
	if testing.Short() && !shortOnGPU.MatchString(t.Name()) {
		t.Skip("not in the short subset")
	}
	cudaemu.Use(t)
	if os.Getenv("WEFT_TEST_PROVIDERS") == "" && !cudaemu.Real() {
		t.Setenv("WEFT_TEST_PROVIDERS", scaled("tcp/msg,shm", "tcp/msg,shm", "tcp/msg,tcp/rdm,shm"))
	}
	app := cudaapp.Open(t, 0)
	defer app.Close()
	before := make(map[cudaapp.Counter]int)
	for counter := range cudaapp.CopyCalls {
		before[counter] = counter.Value()
	}
	conformAlways(t, func(c *trial) { test(&gpuTrial{c, app}) })
	for counter, value := range before {
		// A libfabric that has CUDA support pins memory of its own.
		if !t.Failed() && !wantsDirect() {
			assert.Eventually(t, func() bool { return counter.Value() == value }, 10*time.Second, time.Millisecond, "the driver's counter %d", counter)
		}
	}
}

// eachWay runs a test with the initiator's memory, the owner's, and both on the GPU.
func eachWay(t *testing.T, test func(c *gpuTrial, local, remote place)) {
	for _, way := range [][2]place{{inHost, onGPU}, {onGPU, inHost}, {onGPU, onGPU}} {
		t.Run(string(way[0]+"-"+way[1]), func(t *testing.T) {
			conformOnGPU(t, func(c *gpuTrial) { test(c, way[0], way[1]) })
		})
	}
}

// gpuConfig has small bounce buffers, so that a small transfer needs many.
func (f fabric) gpuConfig() config.Config {
	cfg := f.config()
	cfg.GPUMemory, cfg.GPUBounceMiB = config.CUDA, 2
	return cfg
}

func (c *gpuTrial) duo() duo {
	c.Helper()
	return c.connect(c.openWith(c.gpuConfig()), c.openWith(c.gpuConfig()))
}

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

// deviceMemory lasts until the nodes have closed.
func (c *gpuTrial) deviceMemory(size int) uintptr {
	p := c.app.Alloc(size)
	c.afterNodes = append(c.afterNodes, closerFunc(func() { c.app.Free(p) }))
	return p
}

// holding returns a region with a copy of data. On the GPU it starts at an odd place in its allocation.
func (c *gpuTrial) holding(node *sdk.Node, where place, data []byte) *sdk.Region {
	c.Helper()
	if where == inHost {
		return c.trial.holding(node, data)
	}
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
	return c.holding(node, where, make([]byte, size))
}

func pointerOf(region *sdk.Region) uintptr {
	memory, _ := region.GPU()
	return memory.Pointer
}

// contents returns what a kernel that is launched now would see.
func (c *gpuTrial) contents(region *sdk.Region) []byte {
	if p := pointerOf(region); p != 0 {
		return c.app.Load(p, region.Len())
	}
	return region.Bytes()
}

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

// gpuOwnerSize is the size of a gpu-owner's window, which holds ownerSeed's noise.
const gpuOwnerSize = 600<<10 + 17

func init() { childRoles["gpu-owner"] = playGPUOwner }

// playGPUOwner answers with the CRC of what its GPU holds, once it has revoked its window, or a notice has come.
func playGPUOwner(parent *rig.Parent) error {
	f, err := parseFabric(parent.Args[0])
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
	p := app.Alloc(2*cudaapp.Granule) + 4099
	if parent.Args[1] == "cuMemCreate" {
		p, _ = app.Reserve(2, 2)
	}
	app.Store(p, noise(ownerSeed, gpuOwnerSize))
	region, err := node.RegisterGPU(p, gpuOwnerSize)
	if err != nil {
		return err
	}
	window, err := region.Expose(0, gpuOwnerSize, sdk.ReadWrite)
	if err != nil {
		return err
	}
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	return rig.Serve(parent, ownerCard{listener.Addr().String(), window.Token()}, func(order string) (uint64, error) {
		if order == "revoke" {
			err = window.Revoke(ctx)
		} else {
			_, err = window.Next(ctx)
		}
		return uint64(sdk.Checksum(app.Load(p, gpuOwnerSize))), err
	})
}
