package sdk_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

// These benchmarks give what one operation costs, for comparing two commits with benchstat.
// Both nodes are in this process, so cpu-ns/op counts both sides, and their polling.
// They need two idle cores.

// costBatch is how many operations a round has: few enough to need no more credit.
const costBatch = 64

// meter sums the process's time over the parts of a benchmark that count.
type meter struct {
	*testing.B
	cpu, wall time.Duration
}

// count times a batch of calls.
func (m *meter) count(calls int, call func() error) {
	cpu, began := rig.CPUTime(), time.Now()
	m.repeat(calls, call)
	m.wall, m.cpu = m.wall+time.Since(began), m.cpu+rig.CPUTime()-cpu
}

func (m *meter) repeat(calls int, call func() error) {
	for range calls {
		if err := call(); err != nil {
			m.Fatal(err)
		}
	}
}

// cost runs, on tcp and shm, the rounds of costBatch operations that prepare returns.
func cost(b *testing.B, prepare func(m *meter, a, b sdktest.Side) (round func())) {
	for _, provider := range []config.Provider{config.TCP, config.SHM} {
		b.Run(provider.String(), func(b *testing.B) {
			m := &meter{B: b}
			one, other := sdktest.Pair(b, sdktest.WithConfig(config.Config{Providers: []config.Provider{provider}}))
			round := prepare(m, one, other)
			for b.Loop() {
				round()
			}
			operations := float64(b.N * costBatch)
			b.ReportMetric(float64(m.wall)/operations, "ns/op")
			b.ReportMetric(float64(m.cpu)/operations, "cpu-ns/op")
		})
	}
}

func smallMessages(from, to sdktest.Side) (send, receive func() error) {
	ctx, message := context.Background(), make([]byte, 64)
	return func() error { return from.Peer.Send(ctx, 1, message) }, func() error { return errorOf(to.Peer.Recv(ctx, 1, message)) }
}

// window returns a region of the first side's, and one of the same size that the other exposes.
func (m *meter) window(from, to sdktest.Side, size int) (*sdk.Region, *sdk.Remote) {
	alloc := func(node *sdk.Node) *sdk.Region {
		region, err := node.Alloc(size)
		require.NoError(m, err)
		m.Cleanup(func() { require.NoError(m, region.Close()) })
		return region
	}
	window, err := alloc(to.Node).Expose(0, size, sdk.ReadWrite)
	require.NoError(m, err)
	remote, err := from.Peer.Attach(context.Background(), window.Token())
	require.NoError(m, err)
	return alloc(from.Node), remote
}

// BenchmarkSend is of 64 bytes, with credit to spare.
func BenchmarkSend(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		send, receive := smallMessages(a, b)
		return func() {
			m.count(costBatch, send)
			m.repeat(costBatch, receive)
		}
	})
}

// BenchmarkRecv is of 64 bytes that have arrived.
func BenchmarkRecv(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		send, receive := smallMessages(a, b)
		return func() {
			m.repeat(costBatch, send)
			require.NoError(m, a.Peer.Send(context.Background(), 2, nil))
			require.NoError(m, errorOf(b.Peer.Recv(context.Background(), 2, nil)))
			m.count(costBatch, receive)
		}
	})
}

// BenchmarkExchange is one way of a round trip of 64 bytes. One goroutine plays both sides, so nothing crosses between cores.
func BenchmarkExchange(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		ask, hear := smallMessages(a, b)
		answer, read := smallMessages(b, a)
		trip := func() error { return cmp.Or(ask(), hear(), answer(), read()) }
		return func() { m.count(costBatch/2, trip) }
	})
}

// BenchmarkQueuedWrite is of 4 KiB.
func BenchmarkQueuedWrite(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		local, remote := m.window(a, b, costBatch*4*kib)
		ops, done := make([]sdk.Op, costBatch), make([]sdk.Completion, costBatch)
		for i := range ops {
			ops[i] = remote.WriteOp(0, local.Span(i*4*kib, 4*kib), int64(i*4*kib))
		}
		ctx, queue := context.Background(), a.Node.NewQueue(costBatch)
		batch := func() error {
			_, err := queue.Submit(ctx, ops...)
			for taken, n := 0, 0; err == nil && taken < costBatch; taken += n {
				n, err = queue.Wait(ctx, done[taken:])
			}
			for i := 0; err == nil && i < costBatch; i++ {
				err = done[i].Err
			}
			return err
		}
		return func() { m.count(1, batch) }
	})
}

// BenchmarkPageList counts each 4 KiB page of a scattered write as an operation.
func BenchmarkPageList(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		local, remote := m.window(a, b, 2*costBatch*4*kib)
		pages := make([]sdk.Page, costBatch)
		for i := range pages {
			pages[i] = sdk.Page{Local: i * 4 * kib, Remote: int64(costBatch-1-i) * 8 * kib, Len: 4 * kib}
		}
		write := func() error { return remote.WritePages(context.Background(), local.All(), pages) }
		return func() { m.count(1, write) }
	})
}

// BenchmarkAtomic is of a 64-bit add.
func BenchmarkAtomic(b *testing.B) {
	cost(b, func(m *meter, a, b sdktest.Side) func() {
		_, remote := m.window(a, b, 8)
		add := func() error { return errorOf(remote.Word64(0).Add(context.Background(), 1)) }
		return func() { m.count(costBatch, add) }
	})
}

// BenchmarkSmallValues reads 2,000 values of 4 KiB, in turns: as the pages of one window, and from a
// window each. It reports the best rate of the second over the best of the first, without and with
// attaching and detaching each time.
func BenchmarkSmallValues(b *testing.B) {
	const count, size = 2000, 4 * kib
	for _, provider := range []config.Provider{config.TCP, config.SHM} {
		b.Run(provider.String(), func(b *testing.B) {
			m, ctx := &meter{B: b}, context.Background()
			one, other := sdktest.Pair(b, sdktest.WithConfig(config.Config{Providers: []config.Provider{provider}}))
			local, whole := m.window(one, other, count*size)
			values, _ := m.window(other, one, count*size)
			pages, parts, tokens := make([]sdk.Page, count), make([]sdk.Part, count), make([]sdk.Token, count)
			for i := range count {
				window, err := values.Expose(i*size, size, sdk.ReadOnly)
				require.NoError(b, err)
				pages[i], parts[i].Local, tokens[i] = sdk.Page{Local: i * size, Remote: int64(i * size), Len: size}, local.Span(i*size, size), window.Token()
			}
			var paged, parted, attached []time.Duration
			for b.Loop() {
				began := time.Now()
				require.NoError(b, whole.ReadPages(ctx, local.All(), pages))
				paged, began = append(paged, time.Since(began)), time.Now()
				remotes, err := one.Peer.AttachAll(ctx, tokens)
				require.NoError(b, err)
				for i, remote := range remotes {
					parts[i].Remote = remote
				}
				reading := time.Now()
				require.NoError(b, one.Peer.ReadParts(ctx, parts))
				parted = append(parted, time.Since(reading))
				for _, remote := range remotes {
					remote.Detach()
				}
				attached = append(attached, time.Since(began))
			}
			b.ReportMetric(float64(slices.Min(paged))/count, "ns/page")
			b.ReportMetric(float64(slices.Min(paged))/float64(slices.Min(parted)), "parts/pages")
			b.ReportMetric(float64(slices.Min(paged))/float64(slices.Min(attached)), "with-attach/pages")
		})
	}
}

// BenchmarkStatsBesideALargeReceive gives the longest that the node was locked while a pooled receive
// took 256 MiB, as a share of the time that the receive took.
func BenchmarkStatsBesideALargeReceive(b *testing.B) {
	one, other := sdktest.Pair(b, sdktest.WithConfig(config.Config{Providers: []config.Provider{config.TCP}}))
	ctx, message := context.Background(), make([]byte, 256*mib)
	var longest, slowest time.Duration
	for b.Loop() {
		require.NoError(b, one.Peer.Send(ctx, 1, message))
		received, began := make(chan error, 1), time.Now()
		go func() { received <- errorOf(other.Peer.RecvPooled(ctx, 1)) }()
		for len(received) == 0 {
			asked := time.Now()
			other.Node.Stats()
			longest = max(longest, time.Since(asked))
			time.Sleep(200 * time.Microsecond)
		}
		require.NoError(b, <-received)
		slowest = max(slowest, time.Since(began))
	}
	b.ReportMetric(float64(longest)/float64(time.Millisecond), "ms-locked")
	b.ReportMetric(float64(longest)/float64(slowest), "locked/receive")
}

// BenchmarkParkedReceiver gives the time of a round trip whose reply is taken by a goroutine that has
// gone to sleep in Recv, over that of one whose sender takes the reply itself. Each follows a pause.
func BenchmarkParkedReceiver(b *testing.B) {
	one, other := sdktest.Pair(b, sdktest.WithConfig(config.Config{Providers: []config.Provider{config.TCP}}))
	const own, parked = 1, 2
	ctx, replies := b.Context(), make(chan error)
	go func() {
		for m, err := other.Peer.Recv(ctx, 0, nil, sdk.Mask(0)); err == nil; m, err = other.Peer.Recv(ctx, 0, nil, sdk.Mask(0)) {
			_ = other.Peer.Send(ctx, m.Tag, nil) // the round trip then fails
		}
	}()
	go func() {
		for errorOf(one.Peer.Recv(ctx, parked, nil)) == nil {
			replies <- nil
		}
	}()
	var took [parked + 1][]time.Duration
	for b.Loop() {
		for tag, wait := range map[sdk.Tag]func() error{
			own:    func() error { return errorOf(one.Peer.Recv(ctx, own, nil)) },
			parked: func() error { return <-replies },
		} {
			time.Sleep(5 * time.Millisecond)
			began := time.Now()
			require.NoError(b, one.Peer.Send(ctx, tag, nil))
			require.NoError(b, wait())
			took[tag] = append(took[tag], time.Since(began))
		}
	}
	median := func(tag sdk.Tag) float64 { slices.Sort(took[tag]); return float64(took[tag][len(took[tag])/2]) }
	b.ReportMetric(median(parked), "ns/op")
	b.ReportMetric(median(parked)/median(own), "parked/own")
}
