package sdk_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// logBook keeps a node's log as text.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// runEveryKind runs operations of each kind on d.a, and returns how they should be counted.
func (c *trial) runEveryKind(d duo) map[sdk.OpKind]sdk.OpStats {
	c.Helper()
	region := c.mapFile(d.b, filepath.Join(c.TempDir(), "data"), 1000)
	remote, queue := c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token()), c.queue(d.a, 4)
	c.send(d.toB, 1, make([]byte, 10))
	c.send(d.toA, 1, make([]byte, 20))
	c.expect(d.toB, 1, make([]byte, 20))
	require.NoError(c, remote.Write(c.ctx, sdk.Bytes(make([]byte, 300)), 0))
	require.Error(c, remote.Write(c.ctx, sdk.Bytes(make([]byte, 300)), 900))
	c.submit(queue, remote.ReadOp(0, sdk.Bytes(make([]byte, 400)), 0), d.toB.SendOp(1, 1, sdk.Bytes(make([]byte, 5))))
	c.succeed(queue, 2)
	require.NoError(c, errorOf(remote.Word64(0).Add(c.ctx, 1)))
	require.NoError(c, errorOf(remote.Word32(0).MaskedSwap(c.ctx, 0xf0, 0xff)))
	require.Error(c, errorOf(remote.Word64(1).Add(c.ctx, 1)))
	require.NoError(c, remote.Flush(c.ctx, 0, 0))
	return map[sdk.OpKind]sdk.OpStats{
		sdk.OpSend: {Count: 2, Bytes: 15}, sdk.OpRecv: {Count: 1, Bytes: 20}, sdk.OpRead: {Count: 1, Bytes: 400},
		sdk.OpWrite: {Count: 2, Errors: 1, Bytes: 300}, sdk.OpAtomic: {Count: 3, Errors: 1}, sdk.OpFlush: {Count: 1},
	}
}

func TestStatsCountOperationsAndWhatIsOpen(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		want := c.runEveryKind(d)
		s := d.a.Stats()
		assert.Equal(c, want, map[sdk.OpKind]sdk.OpStats{
			sdk.OpSend: s.Send, sdk.OpRecv: s.Recv, sdk.OpRead: s.Read, sdk.OpWrite: s.Write, sdk.OpAtomic: s.Atomic, sdk.OpFlush: s.Flush,
		})
		var moved uint64
		for _, device := range s.Devices {
			moved += device.Bytes
			assert.Zero(c, device.InFlight)
		}
		assert.EqualValues(c, 700, moved)
		assert.Zero(c, s.Dropped+s.LinksLost+s.PeersLost)

		c.untilHeld(d.b, 2)
		before := d.b.Stats()
		assert.Equal(c, []int{1, 1, 1, 0}, []int{before.Peers, before.Regions, before.Windows, before.Operations})
		c.expose(c.alloc(d.b, 16*mib), sdk.ReadOnly)
		assert.Greater(c, d.b.Stats().Registrations, before.Registrations)
		assert.InDelta(c, 16*mib, d.b.Stats().RegisteredBytes-before.RegisteredBytes, mib)

		require.NoError(c, d.toB.Close())
		c.untilClosed(d.toA.Done())
		assert.Zero(c, d.a.Stats().PeersLost)
		assert.EqualValues(c, 1, d.b.Stats().PeersLost)
		assert.Zero(c, d.b.Stats().Peers)
	})
}

func TestTheObserverSeesEachOperationOnce(t *testing.T) {
	conform(t, func(c *trial) {
		// It runs on the goroutine that gets the result, which here is the test's own.
		seen := make(map[sdk.OpKind]sdk.OpStats)
		node := c.open(sdk.WithObserver(func(o sdk.Observation) {
			s := seen[o.Kind]
			if s.Count, s.Bytes = s.Count+1, s.Bytes+uint64(o.Bytes); o.Err != nil {
				s.Errors++
			} else {
				assert.Positive(c, o.Duration)
			}
			seen[o.Kind] = s
		}))
		assert.Equal(c, c.runEveryKind(c.connect(node, c.open())), seen)
	})
}

func TestTheLogTellsOfPeersAndHoldsNoSecret(t *testing.T) {
	conform(t, func(c *trial) {
		const secret = "correct-horse-battery-staple"
		var log logBook
		d := c.connect(c.open(), c.open(sdk.WithLogger(log.logger())), sdk.WithSecret([]byte(secret)))
		window, _ := c.share(d, 8)
		log.logger().Info("application", "token", window.Token(), "peer", d.toA)
		require.NoError(c, d.toB.Close())
		c.until("the end is logged", func() bool { return strings.Contains(log.String(), "peer closed") })

		token, _ := window.Token().MarshalText()
		assert.Contains(c, log.String(), `msg="node open" provider=`+c.provider.String())
		assert.Contains(c, log.String(), `msg="peer connected" peer=`+d.toA.String())
		for _, absent := range []string{secret, string(token), "level=WARN", "level=ERROR"} {
			assert.NotContains(c, log.String(), absent)
		}
	})
}

func TestAnErrorNamesItsOperationAndPeer(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		err := errorOf(d.toB.Recv(c.briefly(), 1, nil))
		var failure *sdk.OpError
		require.ErrorAs(c, err, &failure)
		assert.Equal(c, sdk.OpError{Op: "recv", Peer: d.toB.String(), Err: context.DeadlineExceeded}, *failure)
		assert.EqualError(c, err, "recv "+d.toB.String()+": context deadline exceeded")
	})
}

func TestEachPeerHasItsOwnFiguresAndReportsWhatItWasServed(t *testing.T) {
	conform(t, func(c *trial) {
		owner := c.open()
		one, other := c.connect(c.open(), owner), c.connect(c.open(), owner)
		require.Equal(c, []*sdk.Peer{one.toA, other.toA}, owner.Peers())
		window, remote := c.share(one, 3*mib)
		require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, 3*mib)), 0))
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(make([]byte, 70)), 0))
		c.send(one.toB, 1, make([]byte, pulled))
		c.send(one.toB, 2, []byte("held"))
		require.NoError(c, errorOf(owner.RecvPooled(c.ctx, 1)))
		c.until("the report has come", func() bool { return one.toA.Stats().Served.Written > 0 })
		c.untilHeld(owner, 1)
		require.Equal(c, sdk.PeerStats{
			Recv: sdk.OpStats{Count: 1, Bytes: pulled}, Served: sdk.Served{Read: 3 * mib, Written: 70}, Held: 1, Windows: 1,
		}, one.toA.Stats())
		require.Equal(c, sdk.PeerStats{
			Send: sdk.OpStats{Count: 2, Bytes: pulled + 4}, Read: sdk.OpStats{Count: 1, Bytes: 3 * mib}, Write: sdk.OpStats{Count: 1, Bytes: 70},
		}, one.toB.Stats())

		require.NoError(c, c.attach(other.toB, window.Token()).Read(c.ctx, sdk.Bytes(make([]byte, 5)), 0))
		require.NoError(c, other.toB.Shutdown(c.ctx))
		c.untilClosed(other.toA.Done())
		require.Equal(c, sdk.Served{Read: 5}, other.toA.Stats().Served)
		require.Equal(c, sdk.Served{Read: 3*mib + 5, Written: 70}, owner.Stats().Served)
		require.Equal(c, []*sdk.Peer{one.toA}, owner.Peers())
	})
}
