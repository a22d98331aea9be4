//go:build linux && cgo

package transfer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// memorySink is a Sink whose steps can be made to fail.
type memorySink struct {
	bytes.Buffer
	header              Header
	committed           bool
	beginErr, commitErr error
}

func (s *memorySink) Begin(h Header) error {
	s.header = h
	return s.beginErr
}

func (s *memorySink) Commit(context.Context) error {
	s.committed = s.commitErr == nil
	return s.commitErr
}

// link is a receiver that runs, and a node from which to reach it.
type link struct {
	t       *testing.T
	ctx     context.Context
	node    *sdk.Node
	address string

	done    chan struct{}
	summary Summary
	err     error
}

func listen(t *testing.T, sink Sink) *link {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	open := func() *sdk.Node {
		node, err := sdk.Open(ctx, config.Config{Bind: "127.0.0.1", PeerTimeout: config.Duration(time.Minute)})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, node.Close()) })
		return node
	}
	receiver := open()
	listener, err := receiver.Listen("127.0.0.1:0")
	require.NoError(t, err)
	l := &link{t: t, ctx: ctx, node: open(), address: listener.Addr().String(), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		var offer *Offer
		if offer, l.err = Await(ctx, listener, slog.New(slog.DiscardHandler)); l.err == nil {
			l.summary, l.err = offer.Receive(receiver, sink, func(int64) {})
		}
	}()
	return l
}

func (l *link) dial() *sdk.Peer {
	l.t.Helper()
	peer, err := l.node.Dial(l.ctx, l.address)
	require.NoError(l.t, err)
	return peer
}

func (l *link) send(size int64, source io.Reader) (Summary, error) {
	return Send(l.ctx, l.node, l.dial(), Header{Size: size, Mode: 0o640}, source, func(int64) {})
}

func (l *link) received() error {
	<-l.done
	return l.err
}

func TestEverySizeArrivesWithItsCRC(t *testing.T) {
	const ring = slots * wideSlot
	for _, size := range []int{0, 1, wideSlot - 1, wideSlot, wideSlot + 1, ring, ring + 1, 3*ring - 1} {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		sink := new(memorySink)
		l := listen(t, sink)
		var stored int64
		header := Header{Size: int64(size), Mode: 0o640}
		sent, err := Send(l.ctx, l.node, l.dial(), header, bytes.NewReader(data), func(n int64) { stored = n })
		require.NoError(t, err)
		require.NoError(t, l.received())
		assert.True(t, sink.committed && bytes.Equal(data, sink.Bytes()), "size %d", size)
		assert.Equal(t, header, sink.header)
		assert.Equal(t, int64(size), stored)
		for _, s := range []Summary{sent, l.summary} {
			assert.Equal(t, Summary{int64(size), sdk.Checksum(data), s.Elapsed}, s)
		}
	}
}

func TestAFailureReachesTheOtherSideQuoted(t *testing.T) {
	fault := errors.New("bad\x1b[2J\nnews")
	const quoted = `the other side failed: "bad\x1b[2J\nnews"`
	for _, sink := range []*memorySink{{beginErr: fault}, {commitErr: fault}} {
		l := listen(t, sink)
		_, err := l.send(4, strings.NewReader("data"))
		assert.EqualError(t, err, quoted)
		assert.ErrorIs(t, l.received(), fault)
	}

	sink := new(memorySink)
	l := listen(t, sink)
	_, err := l.send(UnknownSize, io.MultiReader(strings.NewReader("data"), iotest.ErrReader(fault)))
	assert.ErrorIs(t, err, fault)
	assert.EqualError(t, l.received(), quoted)
	assert.False(t, sink.committed)
}

// stalledSink never finishes a write, which it says on entered.
type stalledSink struct {
	memorySink
	entered chan struct{}
	release <-chan struct{}
}

func (s *stalledSink) Write([]byte) (int, error) {
	close(s.entered)
	<-s.release
	return 0, io.ErrClosedPipe
}

func TestAStalledSinkDoesNotHideALostSender(t *testing.T) {
	sink := &stalledSink{entered: make(chan struct{}), release: t.Context().Done()}
	l := listen(t, sink)
	go func() {
		<-sink.entered
		_ = l.node.Close()
	}()
	_, err := l.send(4, strings.NewReader("data"))
	assert.ErrorIs(t, err, sdk.ErrClosed)
	assert.ErrorIs(t, l.received(), sdk.ErrPeerLost)
}

func TestAFaultySenderCommitsNothing(t *testing.T) {
	zeros := sdk.Checksum(make([]byte, 4))
	chunk := message{kind: kindChunk, size: 4, crc: zeros}
	for name, c := range map[string]struct {
		flip     bool
		messages []message
		want     error
		stored   int
	}{
		"a flipped byte":    {flip: true, messages: []message{chunk, {kind: kindEnd, size: 4, crc: zeros}}, want: sdk.ErrChecksum},
		"another whole CRC": {messages: []message{chunk, {kind: kindEnd, size: 4, crc: zeros + 1}}, want: sdk.ErrChecksum, stored: 4},
		"more than offered": {messages: []message{chunk, chunk}, want: errProtocol, stored: 4},
		"less than offered": {messages: []message{{kind: kindEnd}}, want: errProtocol},
		"a huge chunk":      {messages: []message{{kind: kindChunk, size: 1 << 40}}, want: errProtocol},
		"an empty chunk":    {messages: []message{{kind: kindChunk}}, want: errProtocol},
		"a second offer":    {messages: []message{{kind: kindOffer}}, want: errProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			sink := new(memorySink)
			l := listen(t, sink)
			s := sender{conversation: converse(l.ctx, l.dial())}
			require.NoError(t, s.offer(l.node, Header{Size: 4}))
			if c.flip {
				s.ring.Bytes()[2] ^= 1
			}
			for _, m := range c.messages {
				_ = s.say(m) // The receiver may have given up already.
			}
			assert.ErrorIs(t, l.received(), c.want)
			assert.False(t, sink.committed)
			assert.Equal(t, c.stored, sink.Len(), "only checked bytes are written")
			assert.NoError(t, s.finish(nil))
		})
	}
}

func TestPeersThatOfferNoFileHoldUpNoOne(t *testing.T) {
	sink := new(memorySink)
	l := listen(t, sink)
	for opening, why := range map[string]string{
		"\x02 a later version":                                  "upgrade the older weft",
		"\x01 short":                                            "does not follow the protocol",
		strings.Repeat("\x01", 2*maxMessage):                    "does not fit",
		string(message{kind: kindChunk}.encode()):               "out of turn",
		string(message{kind: kindOffer, text: "junk"}.encode()): "token",
	} {
		c := converse(l.ctx, l.dial())
		require.NoError(t, c.peer.Send(l.ctx, tag, []byte(opening)))
		_, err := c.next()
		assert.ErrorContains(t, c.finish(err), why)
	}

	oldest := converse(l.ctx, l.dial())
	for range maxCandidates {
		l.dial()
	}
	_, err := oldest.next()
	assert.ErrorContains(t, oldest.finish(err), "offered no file")

	_, err = l.send(4, iotest.DataErrReader(strings.NewReader("data")))
	require.NoError(t, err)
	require.NoError(t, l.received())
	assert.Equal(t, "data", sink.String())
}
