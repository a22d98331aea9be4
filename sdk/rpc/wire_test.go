//go:build cgo && linux

package rpc

import (
	"context"
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

// accepted returns a client, and the far end of the connection that it has begun to make.
func accepted(t *testing.T) (*Client, *sdk.Peer) {
	listener, err := sdktest.Node(t).Listen(anyPort)
	require.NoError(t, err)
	client := clientOf(t, sdktest.Node(t), listener.Addr().String())
	go func() { _, _ = client.Peer(t.Context()) }()
	peer, err := listener.Accept(t.Context())
	require.NoError(t, err)
	return client, peer
}

// fakeServer lets a test play the server.
func fakeServer(t *testing.T, window int) (*Client, *sdk.Peer) {
	client, peer := accepted(t)
	_, err := receiveHello(t.Context(), peer)
	require.NoError(t, err)
	require.NoError(t, hello{maxBody: 1 << 20, window: window}.send(t.Context(), peer))
	return client, peer
}

// fakeClient lets a test play a client.
func fakeClient(t *testing.T, node *sdk.Node, server *Server) *sdk.Peer {
	peer, err := node.Dial(t.Context(), server.Addr().String())
	require.NoError(t, err)
	require.NoError(t, hello{maxBody: 1 << 20}.send(t.Context(), peer))
	_, err = receiveHello(t.Context(), peer)
	require.NoError(t, err)
	return peer
}

func sendFrame(t *testing.T, peer *sdk.Peer, tag sdk.Tag, f frame) {
	require.NoError(t, peer.Send(t.Context(), tag, f.append(nil)))
}

// nextFrame takes a message that holds one frame, on either tag.
func nextFrame(t *testing.T, peer *sdk.Peer) (f frame) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	m, err := peer.RecvPooled(ctx, tagHello, sdk.Mask(^sdk.Tag(3)))
	require.NoError(t, err)
	rest, err := f.parse(m.Data)
	require.NoError(t, err)
	require.Empty(t, rest)
	return f
}

func TestVersionOneKeepsItsBytes(t *testing.T) {
	f := frame{kind: kindReply, status: statusFailed, id: 3, word: 4, method: []byte("m"), token: []byte("tt"), size: 3, body: []byte("bbb")}
	assert.Equal(t, "01020101"+"0200"+"03000000"+"0300000000000000"+"0400000000000000"+"6d7474626262", hex.EncodeToString(f.append(nil)))
	_, peer := accepted(t)
	m, err := peer.RecvPooled(t.Context(), 1<<63)
	require.NoError(t, err)
	assert.Equal(t, "wrpc\x01\x01\x00\x00\x40\x00\x00\x00\x00\x00", string(m.Data))
}

func FuzzParse(f *testing.F) {
	f.Add((&frame{kind: kindRequest, method: []byte("m"), size: 1, body: []byte("b")}).append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		var parsed frame
		if rest, err := parsed.parse(b); err == nil {
			require.Equal(t, b, append(parsed.append(nil), rest...))
		}
	})
}

func FuzzHello(f *testing.F) {
	f.Add([]byte(magic + "\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, err := parseHello(b); err == nil {
			require.LessOrEqual(t, uint(h.maxBody), uint(bodyLimit))
			require.LessOrEqual(t, uint(h.window), uint(handlersLimit))
		}
	})
}

func TestGreetingsSettleTheVersion(t *testing.T) {
	log := new(logBook)
	server, client := pair(t, Methods{}, log.option())
	for versions, refused := range map[string]bool{"\x01\x09": false, "\x02\x03": true} {
		peer, err := client.node.Dial(t.Context(), client.address)
		require.NoError(t, err)
		require.NoError(t, peer.Send(t.Context(), tagHello, []byte(magic+versions+"\x00\x01\x00\x00\x00\x00\x00\x00 and more")))
		theirs, err := receiveHello(t.Context(), peer)
		require.NoError(t, err)
		assert.Equal(t, hello{maxBody: server.maxBody, window: 128}, theirs)
		if refused {
			next(t, peer.Done())
			assert.Contains(t, log.String(), "it speaks versions 2 to 3, and this side 1")
		} else {
			sendFrame(t, peer, tagSolo, frame{kind: kindRequest, id: 1, method: []byte("echo")})
			assert.Equal(t, statusOK, nextFrame(t, peer).status)
		}
	}
}

func TestACancelMayOvertakeItsSoloRequest(t *testing.T) {
	g := newGate()
	peer := fakeClient(t, sdktest.Node(t), serve(t, sdktest.Node(t), Methods{"wait": g.heedful}))
	sendFrame(t, peer, tagBatch, frame{kind: kindCancel, id: 1, status: statusCancelled, word: cancelSolo})
	sendFrame(t, peer, tagBatch, frame{kind: kindRequest, id: 2, method: []byte("echo")})
	require.Equal(t, callID(2), nextFrame(t, peer).id)
	sendFrame(t, peer, tagSolo, frame{kind: kindRequest, id: 1, method: []byte("wait")})
	assert.Equal(t, statusCancelled, nextFrame(t, peer).status)
	assert.Empty(t, g.entered)
}

func TestAClientThatBreaksTheProtocolIsClosedAlone(t *testing.T) {
	log := new(logBook)
	server, client := pair(t, Methods{"wait": newGate().heedful}, WithHandlers(4), log.option())
	requests := func(ids ...callID) (b []byte) {
		for _, id := range ids {
			b = (&frame{kind: kindRequest, id: id, method: []byte("wait")}).append(b)
		}
		return b
	}
	for want, message := range map[string][]byte{
		"cut short":         requests(1)[:headerSize+1],
		"has version 9":     append([]byte{9}, requests(1)[1:]...),
		"frame of kind 2":   (&frame{kind: kindReply}).append(nil),
		"over the limit":    (&frame{kind: kindRequest, size: 5 << 20}).append(nil),
		"token":             (&frame{kind: kindRequest, token: []byte("junk")}).append(nil),
		"have the id 1":     requests(1, 1),
		"more than 2 calls": requests(1, 2, 3, 4),
		"1048576":           make([]byte, 1<<20),
	} {
		peer := fakeClient(t, client.node, server)
		require.NoError(t, peer.Send(t.Context(), tagBatch, message))
		next(t, peer.Done())
		assert.Contains(t, log.String(), want)
		require.NoError(t, peer.Close())
		requireEchoes(t, client)
	}
}

func TestAServerThatBreaksTheProtocolFailsTheCall(t *testing.T) {
	for _, c := range []struct {
		tag   sdk.Tag
		reply frame
	}{
		{tagSolo, frame{kind: kindReply, id: 2}},
		{tagBatch, frame{kind: kindReply, id: 2}},
		{tagSolo, frame{kind: kindReply, id: 1, size: bodyLimit}},
	} {
		client, server := fakeServer(t, 1)
		done := start(t.Context(), client, "echo", nil)
		nextFrame(t, server)
		sendFrame(t, server, c.tag, c.reply)
		assert.ErrorIs(t, next(t, done), ErrProtocol)
	}
}
