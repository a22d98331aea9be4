package simulation

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/tools/rig"
)

// These benchmarks run on devices that do no work, and so measure the engine alone.

const (
	batchSize = 64
	writeSize = 4 << 10
)

// inVoid opens a node with a rail of its own for each scope. Two nodes meet on a scope that both have.
func inVoid(b testing.TB, void *sim.Void, scopes ...string) *sdk.Node {
	node, err := sdk.Open(b.Context(), config.Config{}, func(o *engine.Options) {
		for _, scope := range scopes {
			var one engine.Options
			onDevices(nil, void.NewDevice())(&one)
			one.Transports[0].Scope = scope
			o.Transports = append(o.Transports, one.Transports[0])
		}
	})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, node.Close()) })
	return node
}

// attached returns a region, and a window of the same size at a new peer on the scope's rail.
func attached(b testing.TB, void *sim.Void, node *sdk.Node, scope string) (*sdk.Region, *sdk.Remote) {
	alloc := func(node *sdk.Node) *sdk.Region {
		region, err := node.Alloc(batchSize * writeSize)
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, region.Close()) })
		return region
	}
	ctx, owner := context.Background(), inVoid(b, void, scope)
	window, err := alloc(owner).Expose(0, batchSize*writeSize, sdk.ReadWrite)
	require.NoError(b, err)
	address, err := owner.Address()
	require.NoError(b, err)
	peer, err := node.AddPeer(ctx, address)
	require.NoError(b, err)
	remote, err := peer.Attach(ctx, window.Token())
	require.NoError(b, err)
	return alloc(node), remote
}

// writer returns a function that makes a batch of queued writes to such a window.
func writer(b testing.TB, void *sim.Void, node *sdk.Node, scope string) func() error {
	local, remote := attached(b, void, node, scope)
	ctx, queue := context.Background(), node.NewQueue(batchSize)
	ops, ended := make([]sdk.Op, batchSize), make([]sdk.Completion, batchSize)
	for i := range ops {
		ops[i] = remote.WriteOp(0, local.Span(i*writeSize, writeSize), int64(i*writeSize))
	}
	return func() error {
		_, err := queue.Submit(ctx, ops...)
		for taken, n := 0, 0; err == nil && taken < batchSize; taken += n {
			n, err = queue.Wait(ctx, ended[taken:])
		}
		for i := 0; err == nil && i < batchSize; i++ {
			err = ended[i].Err
		}
		return err
	}
}

// BenchmarkQueuedWrite is of 4 KiB, in batches.
func BenchmarkQueuedWrite(b *testing.B) {
	var void sim.Void
	timeWrites(b, writer(b, &void, inVoid(b, &void, "one"), "one"))
}

// BenchmarkListedPage is of the same writes, as the scattered pages of one operation.
func BenchmarkListedPage(b *testing.B) {
	var void sim.Void
	local, remote := attached(b, &void, inVoid(b, &void, "one"), "one")
	pages := make([]sdk.Page, batchSize)
	for i := range pages {
		pages[i] = sdk.Page{Local: i * writeSize, Remote: int64((batchSize - 1 - i) * writeSize), Len: writeSize}
	}
	timeWrites(b, func() error { return remote.WritePages(context.Background(), local.All(), pages) })
}

func timeWrites(b *testing.B, write func() error) {
	cpu := rig.CPUTime()
	for b.Loop() {
		if err := write(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*batchSize), "ns/op")
	b.ReportMetric(float64(rig.CPUTime()-cpu)/float64(b.N*batchSize), "cpu-ns/op")
}

// BenchmarkTwoRails compares two goroutines of one node, each with a peer and a rail, with one.
func BenchmarkTwoRails(b *testing.B) {
	const stretch = 20 * time.Millisecond
	var void sim.Void
	node := inVoid(b, &void, "one", "two")
	writers := []func() error{writer(b, &void, node, "one"), writer(b, &void, node, "two")}
	rate := func(writers []func() error) (perSecond float64) {
		var group sync.WaitGroup
		batches, began := make([]int, len(writers)), time.Now()
		for i, write := range writers {
			group.Go(func() {
				count := 0
				for ; time.Since(began) < stretch; count++ {
					if err := write(); err != nil {
						b.Error(err)
						break
					}
				}
				batches[i] = count
			})
		}
		group.Wait()
		for _, count := range batches {
			perSecond += float64(count*batchSize) / time.Since(began).Seconds()
		}
		return perSecond
	}
	var one, two float64
	for b.Loop() {
		one, two = one+rate(writers[:1]), two+rate(writers)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one/float64(b.N)/1e6, "Mwrites/s-of-one")
	b.ReportMetric(two/one, "x-of-one")
}
