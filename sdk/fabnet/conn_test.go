//go:build cgo && linux

package fabnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

const bulk = 1 << 20

var fabrics = map[string]config.Config{
	"tcp":     {Providers: []config.Provider{config.TCP}},
	"tcp-rdm": {Providers: []config.Provider{config.TCP}, Endpoint: config.EndpointRDM},
	"shm":     {Providers: []config.Provider{config.SHM}},
}

// ends is two nodes, one of which listens.
type ends struct {
	client, server *sdk.Node
	listener       net.Listener
}

func needLibfabric(t testing.TB) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
}

func newEnds(t testing.TB, cfg config.Config, options ...sdk.Option) (e ends) {
	needLibfabric(t)
	e.client = sdktest.Node(t, sdktest.WithConfig(cfg), sdktest.WithOptions(options...))
	e.server = sdktest.Node(t, sdktest.WithConfig(cfg), sdktest.WithOptions(options...))
	var err error
	e.listener, err = fabnet.Listen(e.server, "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.listener.Close()) })
	return e
}

func onEachFabric(t *testing.T, test func(*testing.T, ends), options ...sdk.Option) {
	for name, cfg := range fabrics {
		t.Run(name, func(t *testing.T) { test(t, newEnds(t, cfg, options...)) })
	}
}

func (e ends) dial(ctx context.Context, address string) (net.Conn, error) {
	return fabnet.Dial(ctx, e.client, address)
}

// connect returns a connection whose calls fail rather than hang.
func (e ends) connect(t testing.TB) (a, b net.Conn) {
	a, err := e.dial(t.Context(), e.listener.Addr().String())
	require.NoError(t, err)
	b, err = e.listener.Accept()
	require.NoError(t, err)
	for _, c := range []net.Conn{a, b} {
		require.NoError(t, c.SetDeadline(time.Now().Add(2*time.Minute)))
		t.Cleanup(func() { _ = c.Close() })
	}
	return a, b
}

// warm writes until the bytes go by RMA.
func warm(t testing.TB, node *sdk.Node, from, to net.Conn) {
	const size = 64 << 10
	written := make(chan error, 1)
	for before := node.Stats().Write.Count; node.Stats().Write.Count == before; {
		go func() { _, err := from.Write(make([]byte, size)); written <- err }()
		_, err := io.ReadFull(to, make([]byte, size))
		require.NoError(t, err)
		require.NoError(t, <-written)
	}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

// fill writes data in steps until a Write has to wait, and returns what was taken.
func fill(t *testing.T, c net.Conn, data []byte, step int) []byte {
	for sent := 0; ; {
		require.NoError(t, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		require.Less(t, sent+step, len(data), "a stream that nobody reads took everything")
		n, err := c.Write(data[sent:][:step])
		if sent += n; err != nil {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			return data[:sent]
		}
	}
}

// exchange sends a stream each way at once, in writes and reads of every size,
// which deadlines keep cutting short.
func exchange(t *testing.T, e ends, size int) {
	a, b := e.connect(t)
	warm(t, e.client, a, b)
	limit := time.Now().Add(2 * time.Minute)
	var running sync.WaitGroup
	for i, c := range []net.Conn{a, b} {
		// pump calls move until it fails, and returns how far it came.
		pump := func(buf []byte, seed uint64, move func([]byte) (int, error), setDeadline func(time.Time) error) (done int, err error) {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			for done < len(buf) && time.Now().Before(limit) && (err == nil || errors.Is(err, os.ErrDeadlineExceeded)) {
				assert.NoError(t, setDeadline(time.Now().Add(time.Microsecond<<random.IntN(16))))
				var n int
				n, err = move(buf[done:min(len(buf), done+random.IntN(2<<random.IntN(21)))])
				done += n
			}
			return done, err
		}
		running.Go(func() {
			_, err := pump(noise(byte(i), size), 1, c.Write, c.SetWriteDeadline)
			assert.NoError(t, err)
			assert.NoError(t, closeWrite(c))
		})
		running.Go(func() {
			got := make([]byte, size+1)
			n, err := pump(got, 2, c.Read, c.SetReadDeadline)
			assert.Equal(t, io.EOF, err)
			assert.True(t, bytes.Equal(noise(byte(1-i), size), got[:n]), "got %d bytes of %d, or the wrong ones", n, size)
		})
	}
	running.Wait()
}

func TestDeadlinesNeitherLoseNorRepeatBytes(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) { exchange(t, e, 24<<20) })
}

func TestStreamsFlowWithTheLeastCredit(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) { exchange(t, e, 3<<20) }, sdk.WithCredit(1, 256<<10))
}

func TestCloseLosesNothingAndWaitsForNoReader(t *testing.T) {
	data := noise(1, 4<<20)
	for name, step := range map[string]int{"short writes": 1000, "long writes": 300_000} {
		t.Run(name, func(t *testing.T) {
			onEachFabric(t, func(t *testing.T, e ends) {
				a, b := e.connect(t)
				warm(t, e.client, a, b)
				sent := fill(t, a, data, step)
				require.NoError(t, a.Close())
				require.NoError(t, e.client.Close())

				got, err := io.ReadAll(b)
				require.NoError(t, err)
				assert.True(t, bytes.Equal(sent, got), "got %d bytes of %d, or the wrong ones", len(got), len(sent))
				assert.NoError(t, b.Close())
			}, sdk.WithCredit(64, 256<<10))
		})
	}
}

func TestAConnectionClosedBeforeItIsAcceptedCanBeRead(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) {
		a, err := e.dial(t.Context(), e.listener.Addr().String())
		require.NoError(t, err)
		sent := noise(1, bulk)
		_, err = a.Write(sent)
		require.NoError(t, err)
		require.NoError(t, a.Close())

		b, err := e.listener.Accept()
		require.NoError(t, err)
		defer b.Close()
		got, err := io.ReadAll(b)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, got))
	})
}

func TestAnAnswerSurvivesClosingOnAWriter(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) {
		a, b := e.connect(t)
		warm(t, e.client, a, b)
		failed := make(chan error)
		go func() {
			var err error
			for buf := make([]byte, bulk); err == nil; {
				_, err = a.Write(buf)
			}
			failed <- err
		}()
		_, err := io.CopyN(io.Discard, b, 2*bulk)
		require.NoError(t, err)
		_, err = io.WriteString(b, "too much")
		require.NoError(t, err)
		require.NoError(t, b.Close())

		assert.ErrorIs(t, <-failed, sdk.ErrPeerLeft)
		got, err := io.ReadAll(a)
		require.NoError(t, err)
		assert.Equal(t, "too much", string(got))
		assert.NoError(t, a.Close())
	})
}

func TestCloseWriteEndsOneDirection(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) {
		a, b := e.connect(t)
		_, err := io.WriteString(a, "question")
		require.NoError(t, err)
		require.NoError(t, closeWrite(a))
		require.NoError(t, closeWrite(a))
		_, err = io.WriteString(a, "more")
		require.ErrorIs(t, err, io.ErrClosedPipe)

		got, err := io.ReadAll(b)
		require.NoError(t, err)
		assert.Equal(t, "question", string(got))
		_, err = io.WriteString(b, "answer")
		require.NoError(t, err)
		require.NoError(t, b.Close())
		got, err = io.ReadAll(a)
		require.NoError(t, err)
		assert.Equal(t, "answer", string(got))
	})
}

func TestWhatIsClosedSaysSo(t *testing.T) {
	e := newEnds(t, fabrics["tcp"])
	a, b := e.connect(t)
	assert.Equal(t, a.LocalAddr().String(), b.RemoteAddr().String())
	require.NoError(t, a.Close())
	require.NoError(t, e.listener.Close())
	require.NoError(t, e.server.Close())

	_, readErr := a.Read(make([]byte, 1))
	_, writeErr := a.Write([]byte{1})
	_, acceptErr := e.listener.Accept()
	_, listenErr := fabnet.Listen(e.server, "127.0.0.1:0")
	for _, err := range []error{readErr, writeErr, acceptErr, a.Close(), closeWrite(a), a.SetDeadline(time.Time{})} {
		assert.ErrorIs(t, err, net.ErrClosed)
	}
	assert.ErrorIs(t, listenErr, sdk.ErrClosed)
}

func TestClosingANodeIsNoCleanEnd(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) {
		a, b := e.connect(t)
		require.NoError(t, e.client.Close())
		_, err := io.ReadAll(b)
		assert.ErrorIs(t, err, sdk.ErrPeerLost)
		_, err = io.ReadAll(a)
		assert.ErrorIs(t, err, net.ErrClosed)
		assert.Error(t, a.Close())
	})
}

func TestTheNodesOwnReceivesSeeNoStream(t *testing.T) {
	e := newEnds(t, fabrics["tcp"])
	a, _ := e.connect(t)
	_, err := io.WriteString(a, "stream")
	require.NoError(t, err)
	require.NoError(t, a.Close())

	peer, _ := sdktest.Connect(t, e.client, e.server)
	require.NoError(t, peer.Send(t.Context(), 0, []byte("message")))
	got, err := e.server.RecvPooled(t.Context(), 0, sdk.Mask(0))
	require.NoError(t, err)
	assert.Equal(t, "message", string(got.Data))
}

func TestOptionsReachTheHandshake(t *testing.T) {
	e := newEnds(t, fabrics["tcp"])
	listener, err := fabnet.Listen(e.server, "127.0.0.1:0", sdk.WithSecret([]byte("the listener's secret")))
	require.NoError(t, err)
	defer listener.Close()
	_, err = fabnet.Dial(t.Context(), e.client, listener.Addr().String(), sdk.WithSecret([]byte("another")))
	assert.ErrorIs(t, err, sdk.ErrRefused)
}

func TestAnotherProtocolIsAnError(t *testing.T) {
	e := newEnds(t, fabrics["tcp"])
	for name, m := range map[string]struct {
		tag     sdk.Tag
		payload []byte
	}{
		"a later version":        {3, []byte{1, 2}},
		"an unknown verb":        {3, []byte{99}},
		"no verb":                {3, nil},
		"a long control message": {3, make([]byte, 1000)},
		"a bad token":            {3, []byte{3, 1, 2, 3}},
		"a segment with no ring": {1, []byte{1, 0, 0, 0}},
		"an overlong piece":      {0, make([]byte, 20<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			peer, err := e.client.Dial(t.Context(), e.listener.Addr().String())
			require.NoError(t, err)
			defer peer.Close()
			require.NoError(t, peer.Send(t.Context(), m.tag, m.payload))
			c, err := e.listener.Accept()
			require.NoError(t, err)
			defer c.Close()
			_, err = io.ReadAll(c)
			assert.ErrorContains(t, err, "protocol")
		})
	}
}
