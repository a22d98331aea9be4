package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

// mapped runs a test on shm alone, with a window that the first node has mapped.
func mapped(t *testing.T, size int, test func(c *trial, d duo, window *sdk.Window, remote *sdk.Remote)) {
	conformAlways(t, func(c *trial) {
		if c.provider != config.SHM {
			return
		}
		d := c.duo()
		window, remote := c.share(d, size)
		require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, 1)), 0)) // it waits for the mapping
		test(c, d, window, remote)
	})
}

func TestACopyOnTwoCoresMovesEveryPageAndNotifiesOnce(t *testing.T) {
	const page, pages = 3*kib + 1, 3000
	mapped(t, page*pages, func(c *trial, d duo, window *sdk.Window, remote *sdk.Remote) {
		source, back := c.holding(d.a, noise(1, page*pages)), c.alloc(d.a, page*pages)
		list := make([]sdk.Page, 0, 2*pages)
		for i, place := range rand.Perm(pages) {
			list = append(list, sdk.Page{Local: i * page, Remote: int64(place * page), Len: page}, sdk.Page{})
		}
		require.NoError(c, remote.WritePages(c.ctx, source.All(), list, sdk.Notify(7)))
		require.NoError(c, window.Wait(c.ctx, 7, 1))
		require.NoError(c, remote.ReadPages(c.ctx, back.All(), list))
		c.same(source.Bytes(), back.Bytes())
		require.NoError(c, remote.Write(c.ctx, source.Span(1, source.Len()-1), 0))
		c.same(source.Bytes()[1:], window.Bytes()[:source.Len()-1])
		require.ErrorIs(c, window.Wait(c.briefly(), 7, 1), context.DeadlineExceeded)
	})
}

func TestCopiesUnderWayEndWithTheirContextRegionOrWindow(t *testing.T) {
	const size = 8 << 20
	for _, cause := range []error{context.Canceled, sdk.ErrClosed, sdk.ErrRevoked} {
		t.Run(cause.Error(), func(t *testing.T) {
			mapped(t, size, func(c *trial, d duo, window *sdk.Window, remote *sdk.Remote) {
				source := c.holding(d.a, repeated(1, size))
				ctx, cancel := context.WithCancel(c.ctx)
				defer cancel()
				var writers []func() error
				for _, length := range []int{8, 64 * kib, size} {
					span, landed := source.Span(0, length), make(chan struct{})
					writers = append(writers, c.start(func() (err error) {
						for first := sync.OnceFunc(func() { close(landed) }); err == nil; first() {
							err = remote.Write(ctx, span, 0)
						}
						return err
					}))
					c.untilClosed(landed)
				}
				switch {
				case errors.Is(cause, context.Canceled):
					cancel()
				case errors.Is(cause, sdk.ErrClosed):
					require.NoError(c, source.Close())
				default:
					require.NoError(c, window.Revoke(c.ctx))
					paint(window.Bytes(), canary)
				}
				for _, wait := range writers {
					require.ErrorIs(c, wait(), cause)
				}
				if errors.Is(cause, sdk.ErrRevoked) {
					c.allAre(canary, window.Bytes())
				}
			})
		})
	}
}

func TestAPoolsBuffersAreSharedOneByOne(t *testing.T) {
	mapped(t, 8, func(c *trial, d duo, _ *sdk.Window, _ *sdk.Remote) {
		const size = 7*64*kib + 1
		pool, err := d.b.NewPool(size, 3)
		require.NoError(c, err)
		defer pool.Close()
		buffer := c.keepRegion(pool.Get(c.ctx))
		require.NoError(c, c.attach(d.toB, c.expose(buffer, sdk.ReadWrite).Token()).Write(c.ctx, sdk.Bytes(repeated(1, size)), 0))
		c.allAre(1, buffer.Bytes())

		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(c, err)
		found := 0
		for line := range strings.Lines(string(maps)) {
			var from, to int
			if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err == nil && strings.Contains(line, "weft-region") && to-from == size-1+os.Getpagesize() {
				found++
			}
		}
		require.Equal(c, 3+1, found, "the owner maps each buffer, and the peer only the one that it attached")
	})
}

// BenchmarkContendedMaskedSwap gives what one costs among 2,000 goroutines on one shm word, against among 100.
func BenchmarkContendedMaskedSwap(b *testing.B) {
	const swaps = 200_000
	one, other := sdktest.Pair(b, sdktest.WithConfig(config.Config{Providers: []config.Provider{config.SHM}}))
	few, many := &meter{B: b}, &meter{B: b}
	_, remote := few.window(one, other, 8)
	contend := func(m *meter, goroutines int) {
		m.count(1, func() error {
			var all sync.WaitGroup
			for g := range uint64(goroutines) {
				all.Go(func() {
					for i := range uint64(swaps / goroutines) {
						if _, err := remote.Word64(0).MaskedSwap(context.Background(), g+i, 0xff<<(g%8*8)|0xff); err != nil {
							b.Error(err)
						}
					}
				})
			}
			all.Wait()
			return nil
		})
	}
	for b.Loop() {
		contend(few, 100)
		contend(many, 2000)
	}
	b.ReportMetric(float64(many.wall)/float64(b.N*swaps), "ns/op")
	b.ReportMetric(float64(many.wall)/float64(few.wall), "x-of-100")
}
