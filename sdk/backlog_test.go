package sdk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestPeersThatHaveEndedMakeRoomInAFullBacklog(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	ctx := t.Context()
	node, err := Open(ctx, config.Config{Providers: []config.Provider{config.TCP}, Bind: "127.0.0.1"})
	require.NoError(t, err)
	defer func() { require.NoError(t, node.Close()) }()
	listener, err := node.Listen("127.0.0.1:0")
	require.NoError(t, err)
	require.True(t, listener.reserve(maxBacklogPeers-1))
	dial := func() (*Peer, error) { return node.Dial(ctx, listener.Addr().String()) }

	first, err := dial()
	require.NoError(t, err)
	_, err = dial()
	require.ErrorIs(t, err, ErrRefused)

	waiting := <-listener.backlog
	listener.backlog <- waiting
	require.NoError(t, first.Close())
	<-waiting.Done()
	second, err := dial()
	require.NoError(t, err)
	accepted, err := listener.Accept(ctx)
	require.NoError(t, err)
	require.Equal(t, second.LocalAddr().String(), accepted.RemoteAddr().String())
}
