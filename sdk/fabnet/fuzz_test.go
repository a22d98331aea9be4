//go:build cgo && linux

package fabnet

import (
	"bytes"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// FuzzStream sends a connection a script of messages, each a tag, a length and that many bytes.
func FuzzStream(f *testing.F) {
	if err := sys.Load(); err != nil {
		rig.Missing(f, err.Error())
	}
	node := sdktest.Node(f)
	listener, err := Listen(node, "127.0.0.1:0")
	require.NoError(f, err)
	defer listener.Close()
	f.Add([]byte{3, 2, byte(verbHello), version, 0, 2, 'h', 'i', 3, 9, byte(verbEnd), 2, 0, 0, 0, 0, 0, 0, 0})
	f.Add([]byte{3, 1, byte(verbAsk), 1, 4, 1, 0, 0, 0, 2, 0, 3, 2, byte(verbRing), 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		peer, err := node.Dial(t.Context(), listener.Addr().String())
		require.NoError(t, err)
		conn, err := listener.Accept()
		require.NoError(t, err)
		defer conn.Close()
		var inline []byte
		for len(script) >= 2 {
			tag, body := sdk.Tag(script[0]%4), script[2:min(len(script), 2+int(script[1]))]
			if script = script[2+len(body):]; tag == tagInline {
				inline = append(inline, body...)
			}
			_ = peer.Send(t.Context(), tag, body) // the connection may have hung up by now
		}
		_ = peer.Close()
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // so may this fail
		got, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		require.True(t, bytes.HasPrefix(inline, got), "read %q of %q", got, inline)
	})
}
