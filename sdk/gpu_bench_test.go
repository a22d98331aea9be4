//go:build cgo && linux && !verbsvm

package sdk_test

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/rig"
)

// BenchmarkGPU gives the rate of a 64 MiB transfer as a share of the slower of two others, which are
// taken in turn with it: the same transfer between host memory, and the driver's own copy. Its "of-possible"
// also counts as a limit the processor time that those two take, since a stand-in's copies use the link's cores.
func BenchmarkGPU(b *testing.B) {
	cudaemu.Use(b)
	app := cudaapp.Open(b, 0)
	defer app.Close()
	for text := range strings.SplitSeq(cmp.Or(os.Getenv("WEFT_TEST_PROVIDERS"), "tcp,shm"), ",") {
		f, err := parseFabric(text)
		require.NoError(b, err)
		for _, verb := range []string{"write", "read"} {
			for _, way := range gpuWays {
				b.Run(strings.Join([]string{string(f.provider), verb, way.label()}, "/"), func(b *testing.B) {
					benchmarkGPU(b, f, app, verb == "write", way.local, way.remote)
				})
			}
		}
	}
}

func benchmarkGPU(b *testing.B, f fabric, app *cudaapp.App, writes bool, local, remote place) {
	const size = 64 << 20
	cfg := f.gpuConfig()
	cfg.GPUBounceMiB = 0
	initiator, owner := sdktest.Pair(b, sdktest.WithConfig(cfg))
	alloc := func(node *sdk.Node, where place) *sdk.Region {
		region, err := node.AllocGPU(0, size)
		if require.NoError(b, err); where == inHost {
			require.NoError(b, region.Close())
			region, err = node.Alloc(size)
		}
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, region.Close()) })
		require.NoError(b, errorOf(region.WriteAt(noise(1, size), 0)))
		return region
	}
	transfer := func(local, remote place) func() {
		window, err := alloc(owner.Node, remote).Expose(0, size, sdk.ReadWrite)
		require.NoError(b, err)
		r, err := initiator.Peer.Attach(b.Context(), window.Token())
		require.NoError(b, err)
		mine, move := alloc(initiator.Node, local), r.Read
		if writes {
			move = r.Write
		}
		return func() { require.NoError(b, move(b.Context(), mine.All(), 0)) }
	}
	copier, done := app.Copier(size)
	defer done()
	runs := []func(){transfer(local, remote), transfer(inHost, inHost), func() { copier(writes == (remote == onGPU)) }}
	times, cpu := make([][]time.Duration, len(runs)), make([][]time.Duration, len(runs))
	for b.Loop() {
		for i, run := range runs {
			began, used := time.Now(), rig.CPUTime()
			run()
			times[i], cpu[i] = append(times[i], time.Since(began)), append(cpu[i], rig.CPUTime()-used)
		}
	}
	median := func(all []time.Duration) float64 { return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() }
	rate := func(i int) float64 { return size / median(times[i]) / 1e9 }
	copies := 1.0
	if local == remote {
		copies = 2
	}
	allowed := size / 1e9 * float64(runtime.GOMAXPROCS(0)) / (median(cpu[1]) + copies*median(cpu[2]))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate(0), "GB/s")
	b.ReportMetric(rate(1), "link-GB/s")
	b.ReportMetric(rate(2), "copy-GB/s")
	b.ReportMetric(rate(0)/min(rate(1), rate(2)), "of-slower")
	b.ReportMetric(rate(0)/min(rate(1), rate(2), allowed), "of-possible")
	b.ReportMetric(median(cpu[0])/median(times[0]), "cores")
}
