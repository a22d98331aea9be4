//go:build linux

package faults

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

// The stated limits.
const (
	maxStep       = 32 << 10
	maxHandshakes = 1024
	maxBacklog    = 4096
)

// What opens a handshake, and the framing of each step after it.
var preamble = "WEFT" + word(wire.Version)

func step(body string) string { return word(uint32(len(body))) + body }

func word(n uint32) string { return string(binary.LittleEndian.AppendUint32(nil, n)) }

func rawDial(t testing.TB, address string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, hang)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(hang)))
	return conn
}

// requireHungUp returns all that the listener said before it closed or reset the connection.
func requireHungUp(t testing.TB, conn net.Conn) string {
	t.Helper()
	said, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return string(said)
}

func TestStalledClientsHoldUpNoOne(t *testing.T) {
	t.Parallel()
	server := newIdentity(t, "server", loopback)
	for name, test := range map[string]struct {
		listen, dial []sdk.ConnOption
		starts       []string
	}{
		"plain": {starts: []string{"", "WE", preamble, preamble + word(100) + "{"}},
		"TLS":   {[]sdk.ConnOption{server.listens(nil)}, []sdk.ConnOption{identity{}.dials(server)}, []string{"", "\x16\x03\x01"}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := dialledMsg.config(never)
			node := open(t, cfg)
			listener := listen(t, node, test.listen...)
			var stalled []net.Conn
			for _, start := range test.starts {
				stalled = append(stalled, rawDial(t, listener.Addr().String()))
				_, err := io.WriteString(stalled[len(stalled)-1], start)
				require.NoError(t, err)
			}
			requireNextAccepted(t, open(t, cfg), listener, test.dial...)

			require.NoError(t, await(t, "Close", background(listener.Close)))
			for _, conn := range stalled {
				requireHungUp(t, conn)
			}
			require.Equal(t, 1, node.Stats().Peers)
		})
	}
}

func TestASilentClientIsDroppedInTime(t *testing.T) {
	if !full {
		t.Skip("a handshake has 10 s; set WEFT_TEST_FULL=1")
	}
	t.Parallel()
	requireHungUp(t, rawDial(t, listen(t, open(t, dialledMsg.config(brief()))).Addr().String()))
}

func TestAnHTTPClientIsTurnedAwayAtOnce(t *testing.T) {
	t.Parallel()
	cfg, log := dialledMsg.config(never), new(logbook)
	listener := listen(t, open(t, cfg, log.option()))
	request, err := http.NewRequest(http.MethodGet, "http://"+listener.Addr().String(), nil)
	require.NoError(t, err)
	conn := rawDial(t, listener.Addr().String())
	require.NoError(t, request.Write(conn))

	requireHungUp(t, conn)
	log.await(t, `does not speak Weft, or only one side uses TLS: it began with "GET "`, 1)
	requireNextAccepted(t, open(t, cfg), listener)
}

func TestDiallingAnHTTPServerSaysSo(t *testing.T) {
	t.Parallel()
	_, err := open(t, dialledMsg.config(never)).Dial(bounded(t), recite(t, "HTTP/1.1 400 Bad Request\r\n\r\n"))
	require.ErrorContains(t, err, "does not speak Weft")
}

func TestAHandshakeStepIsLimited(t *testing.T) {
	t.Parallel()
	node := open(t, dialledMsg.config(never))
	listener := listen(t, node)
	for _, size := range []uint32{maxStep + 1, math.MaxUint32} {
		// No body follows, so a side that waited for one would hang.
		refusal := fmt.Sprintf("%d bytes is over the limit of %d", size, maxStep)
		conn := rawDial(t, listener.Addr().String())
		_, err := io.WriteString(conn, preamble+word(size))
		require.NoError(t, err)
		require.Contains(t, requireHungUp(t, conn), refusal)

		_, err = node.Dial(bounded(t), recite(t, preamble+word(size)))
		require.ErrorContains(t, err, refusal)
	}

	hello := fmt.Sprintf(`{"nonce":%s}`, rig.JSON(t, randomBytes(32)))
	conn := rawDial(t, listener.Addr().String())
	_, err := io.WriteString(conn, preamble+step(hello+strings.Repeat(" ", maxStep-len(hello)))+step("not JSON"))
	require.NoError(t, err)
	require.Regexp(t, `(?s)"nonce".*malformed`, requireHungUp(t, conn), "a step of exactly the limit is answered")
}

func TestTheOldestPendingHandshakesMakeRoom(t *testing.T) {
	t.Parallel()
	const excess = 50
	cfg := dialledMsg.config(never)
	owner := spawn(t, cfg)
	before := owner.measure()
	silent := make([]net.Conn, maxHandshakes+excess)
	for i := range silent {
		silent[i] = rawDial(t, owner.Listen)
	}
	for _, conn := range silent[:excess] {
		requireHungUp(t, conn)
	}
	descriptors := func(want int) func() error {
		return func() error {
			if got := owner.measure().Descriptors - before.Descriptors; got != want {
				return fmt.Errorf("the listener holds %d connections, not %d", got, want)
			}
			return nil
		}
	}
	eventually(t, descriptors(maxHandshakes))
	require.NoError(t, dialledMsg.connect(t, open(t, cfg), owner.contact).Close())

	for _, conn := range silent {
		require.NoError(t, conn.Close())
	}
	eventually(t, descriptors(0))
}

func TestPeersThatNobodyAcceptsAreLimited(t *testing.T) {
	if !full {
		t.Skip("makes 4,096 connections; set WEFT_TEST_FULL=1")
	}
	t.Parallel()
	cfg := dialledRDM.config(never)
	listener, dialer := listen(t, open(t, cfg)), open(t, cfg)
	dial := func() error {
		_, err := dialer.Dial(bounded(t), listener.Addr().String())
		return err
	}
	for range maxBacklog {
		require.NoError(t, dial())
	}
	err := dial()
	require.ErrorIs(t, err, sdk.ErrRefused)
	require.ErrorContains(t, err, "4096 peers are waiting to be accepted")

	_, err = listener.Accept(bounded(t))
	require.NoError(t, err)
	require.NoError(t, dial())
}

func TestAVersionMismatchIsClearOnBothSides(t *testing.T) {
	t.Parallel()
	const next = wire.Version + 1
	want := fmt.Sprintf("the peer speaks protocol version %d and this node version %d; upgrade the older side", next, wire.Version)
	cfg, log := dialledRDM.config(never), new(logbook)
	node, dialer := open(t, cfg, log.option()), open(t, cfg)
	owner := serve(t, node, cfg)

	// Each side sees the other's preamble with the next version in it.
	_, err := dialer.Dial(bounded(t), relay(t, owner.Listen, func(_ int, data []byte) []byte {
		return []byte(strings.Replace(string(data), preamble, "WEFT"+word(next), 1))
	}))
	require.ErrorContains(t, err, want)
	log.await(t, want, 1)

	_, err = dialer.AddPeer(bounded(t), editAddress(t, owner.Address, func(a *wire.Address) { a.Version = next }))
	require.ErrorContains(t, err, want)
	require.Zero(t, node.Stats().Peers)
}
