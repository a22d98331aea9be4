//go:build cgo && linux

package fabnet_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"source": source})
	m.Run()
}

// source takes a fabric, an address, a count and an ending. It writes that many
// numbered blocks, and then closes and exits, or waits for a byte and then rests.
func source(p *rig.Parent) error {
	fabric, address, ending := p.Args[0], p.Args[1], p.Args[3]
	count, err := strconv.Atoi(p.Args[2])
	if err != nil {
		return err
	}
	var c net.Conn
	if cfg, ok := fabrics[fabric]; ok {
		cfg.Bind, cfg.PeerTimeout, cfg.ProgressDeadline = "127.0.0.1", config.Duration(time.Minute), config.Duration(time.Minute)
		var node *sdk.Node
		if node, err = sdk.Open(context.Background(), cfg); err != nil {
			return err
		}
		defer node.Close()
		c, err = fabnet.Dial(context.Background(), node, address)
	} else {
		c, err = net.Dial("tcp", address)
	}
	if err != nil {
		return err
	}
	block := noise(1, bulk)
	for i := range count {
		binary.LittleEndian.PutUint64(block, uint64(i))
		if _, err := c.Write(block); err != nil {
			return err
		}
	}
	if ending == "close" {
		return c.Close()
	}
	if _, err := c.Read(block); err != nil {
		return err
	}
	p.Send("resting")
	return p.Hold()
}

func startSource(t testing.TB, fabric string, listener net.Listener, count int, ending string) (*rig.Child, net.Conn) {
	child := rig.Start(t, "source", rig.Args(fabric, listener.Addr().String(), strconv.Itoa(count), ending))
	go func() { <-child.Done(); _ = listener.Close() }()
	c, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, c.SetDeadline(time.Now().Add(2*time.Minute)))
	t.Cleanup(func() { _ = c.Close() })
	return child, c
}

func expectBlocks(t *testing.T, c net.Conn, count int) {
	want, got := noise(1, bulk), make([]byte, bulk)
	for i := range count {
		_, err := io.ReadFull(c, got)
		require.NoError(t, err)
		binary.LittleEndian.PutUint64(want, uint64(i))
		require.True(t, bytes.Equal(want, got), "block %d", i)
	}
}

func TestAProcessMayExitOnceCloseReturns(t *testing.T) {
	for fabric, cfg := range fabrics {
		t.Run(fabric, func(t *testing.T) {
			child, c := startSource(t, fabric, newEnds(t, cfg).listener, 32, "close")
			expectBlocks(t, c, 32)
			require.NoError(t, child.Wait())
			_, err := c.Read(make([]byte, 1))
			assert.Equal(t, io.EOF, err)
		})
	}
}

func TestAKilledPeerIsAnErrorAndNeverEOF(t *testing.T) {
	for _, c := range []struct {
		fabric string
		count  int
	}{{"tcp", 16}, {"tcp-rdm", 16}, {"shm", 16}, {"tcp", 1000}, {"tcp-rdm", 1000}, {"shm", 1000}} {
		t.Run(fmt.Sprintf("%s after 16 of %d blocks", c.fabric, c.count), func(t *testing.T) {
			child, conn := startSource(t, c.fabric, newEnds(t, fabrics[c.fabric]).listener, c.count, "hold")
			expectBlocks(t, conn, 16)
			if c.count == 16 {
				_, err := conn.Write([]byte{1})
				require.NoError(t, err)
				child.Expect("resting")
			}
			child.Kill()
			_, err := io.Copy(io.Discard, conn)
			require.ErrorIs(t, err, sdk.ErrPeerLost)
			assert.NotErrorIs(t, err, io.EOF)
			_, err = conn.Write([]byte{1})
			assert.ErrorIs(t, err, sdk.ErrPeerLost)
		})
	}
}

func TestASilentPeerIsAnError(t *testing.T) {
	needLibfabric(t)
	node := sdktest.Node(t, sdktest.WithConfig(config.Config{PeerTimeout: config.Duration(2 * time.Second)}))
	listener, err := fabnet.Listen(node, "127.0.0.1:0")
	require.NoError(t, err)
	child, c := startSource(t, "tcp", listener, 1000, "hold")
	expectBlocks(t, c, 16)
	child.Suspend()
	_, err = io.Copy(io.Discard, c)
	assert.ErrorIs(t, err, sdk.ErrPeerLost)
	assert.ErrorIs(t, c.Close(), sdk.ErrPeerLost)
}

// BenchmarkStream reads 1 MiB writes from another process. "kernel" is a net.TCPConn.
func BenchmarkStream(b *testing.B) {
	for _, fabric := range []string{"kernel", "shm", "tcp"} {
		b.Run(fabric, func(b *testing.B) {
			const warmup = 64
			var listener net.Listener
			if cfg, ok := fabrics[fabric]; ok {
				listener = newEnds(b, cfg).listener
			} else {
				var err error
				listener, err = net.Listen("tcp", "127.0.0.1:0")
				require.NoError(b, err)
			}
			child, c := startSource(b, fabric, listener, warmup+b.N, "close")
			block := make([]byte, bulk)
			b.SetBytes(bulk)
			b.ReportAllocs()
			for i := range warmup + b.N {
				if i == warmup {
					b.ResetTimer()
				}
				if _, err := io.ReadFull(c, block); err != nil || binary.LittleEndian.Uint64(block) != uint64(i) {
					b.Fatalf("block %d is wrong: %v", i, err)
				}
			}
			b.StopTimer()
			require.NoError(b, child.Wait())
		})
	}
}
