package multirail

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// lagging devices keep half of all writes out of memory until something forces them in.
var lagging = efaemu.Options{Devices: 2, WriteLag: time.Hour}

const (
	rounds    = 16
	roundSize = 300 << 10
)

func (l *lab) connectQuiescing(h *host, quiesce *bool) *client {
	cfg := settings(l.provider)
	cfg.QuiesceWrites = quiesce
	c := newClient(l.t, cfg)
	c.dial(h.card)
	return c
}

func (l *lab) requireLag() {
	total, err := l.Total()
	require.NoError(l.t, err)
	require.NotZero(l.t, total.LaggedWrites, "no write lagged, so nothing was tested")
}

func TestByDefaultAWritesBytesAreVisibleWhenItReturns(t *testing.T) {
	onFabrics(t, lagging, func(t *testing.T, l *lab) {
		h := l.host()
		for _, quiesce := range []*bool{nil, new(true)} {
			c := l.connectQuiescing(h, quiesce)
			for i := range rounds {
				size := []int{1, 4096, roundSize, 3 * mib}[i%4]
				from := c.filled(byte(2+i), size).All()
				if i >= rounds/2 {
					from = sdk.Bytes(from.Bytes())
				}
				require.NoError(t, c.remote.Write(c.ctx, from, 0))
				require.True(t, h.holds(0, from.Bytes()), "write %d, of %d bytes", i, size)
			}
		}
		l.requireLag()
	})
}

// Bytes that still lagged then could land over a later write that took another device.
func TestACancelledWritesBytesAreVisibleOnceItHasSettled(t *testing.T) {
	onEFA(t, config.EFADirect, lagging, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connect(h)
		queue := c.node.NewQueue(1)
		for i := range rounds {
			from := c.filled(byte(2+i), roundSize)
			ctx, cancel := context.WithCancel(c.ctx)
			h.Suspend()
			_, err := queue.Submit(ctx, c.remote.WriteOp(1, from.All(), 0))
			require.NoError(t, err)
			// The background goroutines may be the ones to post it.
			time.Sleep(20 * time.Millisecond)
			cancel()
			err = c.collect(queue, 1)[1].Err
			require.ErrorIs(t, err, context.Canceled)
			h.Resume()
			require.NoError(t, from.Settle(c.ctx))
			require.ErrorIs(t, err, sdk.ErrOutcomeUnknown)
			require.True(t, h.holds(0, from.Bytes()), "write %d", i)
		}
		l.requireLag()
	})
}

func TestWithoutQuiesceWritesNothingIsReadBack(t *testing.T) {
	onEFA(t, config.EFADirect, lagging, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connectQuiescing(h, new(false))
		from, late := c.filled(2, rounds*roundSize), 0
		for at := 0; at < from.Len(); at += roundSize {
			require.NoError(t, c.remote.Write(c.ctx, from.Span(at, roundSize), int64(at)))
			if !h.holds(at, from.Bytes()[at:][:roundSize]) {
				late++
			}
		}
		assert.Positive(t, late, "the device completes writes ahead of their bytes")
		for _, d := range l.counters(l.Self()) {
			assert.Zero(t, d.Reads)
		}
	})
}

func TestANotificationNeverOvertakesItsData(t *testing.T) {
	onFabrics(t, lagging, func(t *testing.T, l *lab) {
		h := l.host()
		pages := []sdk.Page{{Len: 100}, {Local: 100, Remote: 100, Len: roundSize - 101}, {Local: roundSize - 1, Remote: roundSize - 1, Len: 1}}
		for _, quiesce := range []bool{true, false} {
			c := l.connectQuiescing(h, &quiesce)
			for i := range rounds {
				from := c.filled(byte(2+i), roundSize)
				h.Tell(fmt.Sprint("sum-on-notice 0 ", roundSize))
				if i%2 == 0 {
					require.NoError(t, c.remote.Write(c.ctx, from.All(), 0, sdk.Notify(1)))
				} else {
					require.NoError(t, c.remote.WritePages(c.ctx, from.All(), pages, sdk.Notify(1)))
				}
				require.Equal(t, fmt.Sprint(sdk.Checksum(from.Bytes())), h.Hear(), "write %d with quiesce_writes = %t", i, quiesce)
			}
		}
		l.requireLag()
	})
}

// Writes and then one notifying write is how a producer says "all done".
func TestANotificationNeverOvertakesWritesThatReturnedBeforeIt(t *testing.T) {
	onEFA(t, config.EFADirect, lagging, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connectQuiescing(h, new(false))
		for i := range rounds {
			from := c.filled(byte(2+i), roundSize)
			require.NoError(t, c.remote.Write(c.ctx, from.All(), 0))
			h.Tell(fmt.Sprint("sum-on-notice 0 ", roundSize))
			require.NoError(t, c.remote.Write(c.ctx, from.Span(0, i%2), roundSize, sdk.Notify(1)))
			require.Equal(t, fmt.Sprint(sdk.Checksum(from.Bytes())), h.Hear(), "round %d", i)
		}
		l.requireLag()
	})
}

func TestAFlushNeverOvertakesEarlierWrites(t *testing.T) {
	onFabrics(t, lagging, func(t *testing.T, l *lab) {
		inMemory, err := os.MkdirTemp("/dev/shm", "weft-test-") // a device cannot write to a file on a disk
		require.NoError(t, err)
		defer func() { require.NoError(t, os.RemoveAll(inMemory)) }()
		path := filepath.Join(inMemory, "window")
		c := l.connectQuiescing(l.hostWith(lagging, hostSpec{File: path}), new(false))
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		for i := range 4 {
			from := c.filled(byte(2+i), 2*roundSize)
			require.NoError(t, c.remote.Write(c.ctx, from.Span(0, roundSize), 0))
			queue := c.submit(c.remote.WriteOp(1, from.Span(roundSize, roundSize), roundSize))
			require.NoError(t, c.remote.Flush(c.ctx, 0, 2*roundSize))
			stored := make([]byte, 2*roundSize)
			_, err := file.ReadAt(stored, 0)
			require.NoError(t, err)
			require.True(t, bytes.Equal(from.Bytes(), stored), "round %d", i)
			require.NoError(t, c.collect(queue, 1)[1].Err)
		}
		l.requireLag()
	})
}
