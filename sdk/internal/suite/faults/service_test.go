//go:build linux

package faults

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// echoTag comes back as replyTag, and largeTag is answered with largeSize
	// bytes. A service neither sends nor receives idleTag.
	echoTag sdk.Tag = iota + 1
	largeTag
	replyTag
	idleTag

	largeSize  = 1 << 20
	windowSize = 32 << 20
)

// contact is all that it takes to use a service.
type contact struct {
	Listen  string
	Address sdk.Address `json:",omitzero"`
	Token   sdk.Token
}

// service is the passive side of a test, in this process or in a child: it
// listens, echoes, and exposes a window, until its node closes.
type service struct {
	contact
	region *sdk.Region
	window *sdk.Window
}

func newService(node *sdk.Node, cfg config.Config, listen string, options ...sdk.ConnOption) (*service, error) {
	listener, err := node.Listen(listen, options...)
	if err != nil {
		return nil, err
	}
	s := &service{contact: contact{Listen: listener.Addr().String()}}
	if cfg.Endpoint != config.EndpointMsg {
		if s.Address, err = node.Address(); err != nil {
			return nil, err
		}
	}
	if s.region, err = node.Alloc(windowSize); err != nil {
		return nil, err
	}
	if s.window, err = s.region.Expose(0, windowSize, sdk.ReadWrite); err != nil {
		return nil, err
	}
	s.Token = s.window.Token()

	ctx := context.Background()
	go func() {
		for err := error(nil); err == nil; {
			_, err = listener.Accept(ctx)
		}
	}()
	answer := func(tag sdk.Tag, reply func(sdk.Message) []byte) {
		for m, err := node.RecvPooled(ctx, tag); err == nil; m, err = node.RecvPooled(ctx, tag) {
			_ = m.From.Send(ctx, replyTag, reply(m)) // the sender will miss it
			m.Release()
		}
	}
	go answer(echoTag, func(m sdk.Message) []byte { return m.Data })
	go answer(largeTag, func(sdk.Message) []byte { return make([]byte, largeSize) })
	return s, nil
}

// serve makes a service in this process.
func serve(t testing.TB, node *sdk.Node, cfg config.Config, options ...sdk.ConnOption) *service {
	t.Helper()
	s, err := newService(node, cfg, "127.0.0.1:0", options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close(); _ = s.region.Close() })
	return s
}

// client is a connection to a service, with its window attached.
type client struct {
	*sdk.Peer
	remote *sdk.Remote
}

func (w way) reach(ctx context.Context, node *sdk.Node, to contact, options ...sdk.ConnOption) (c client, err error) {
	switch w.Meeting {
	case dialled:
		c.Peer, err = node.Dial(ctx, to.Listen, options...)
	case added:
		c.Peer, err = node.AddPeer(ctx, to.Address)
	case greeted:
		if to.Address, err = edited(to.Address, dropContacts); err == nil {
			c.Peer, err = node.AddPeer(ctx, to.Address)
		}
	}
	if err == nil {
		c.remote, err = c.Attach(ctx, to.Token)
	}
	return c, err
}

func dropContacts(a *wire.Address) { a.Contacts = nil }

func edited(address sdk.Address, edit func(*wire.Address)) (result sdk.Address, err error) {
	sealed, err := address.MarshalBinary()
	if err != nil {
		return result, err
	}
	fields, err := wire.ParseAddress(sealed)
	if err != nil {
		return result, err
	}
	edit(&fields)
	err = result.UnmarshalBinary(fields.Bytes())
	return result, err
}

func editAddress(t testing.TB, address sdk.Address, edit func(*wire.Address)) sdk.Address {
	t.Helper()
	result, err := edited(address, edit)
	require.NoError(t, err)
	return result
}

// connect returns a client that has been seen to work.
func (w way) connect(t testing.TB, node *sdk.Node, to contact, options ...sdk.ConnOption) client {
	t.Helper()
	c, err := w.reach(bounded(t), node, to, options...)
	require.NoError(t, err)
	c.requireWorks(t)
	return c
}

// exercise moves fresh bytes by message and by RMA, at the end of the window.
func (c client) exercise(ctx context.Context) error {
	const size, offset = 128 << 10, windowSize - 128<<10
	want, read, echoed := randomBytes(size), make([]byte, size), make([]byte, size)
	if err := c.remote.Write(ctx, sdk.Bytes(want), offset); err != nil {
		return err
	}
	if err := c.remote.Read(ctx, sdk.Bytes(read), offset); err != nil {
		return err
	}
	if err := c.Send(ctx, echoTag, want); err != nil {
		return err
	}
	if _, err := c.Recv(ctx, replyTag, echoed); err != nil {
		return err
	}
	if !bytes.Equal(read, want) || !bytes.Equal(echoed, want) {
		return errors.New("wrong bytes came back")
	}
	return nil
}

func (c client) requireWorks(t testing.TB) {
	t.Helper()
	require.NoError(t, c.exercise(bounded(t)))
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // documented never to fail
	return b
}

// requireFilled reports a difference without printing megabytes.
func requireFilled(t testing.TB, memory []byte, with byte) {
	t.Helper()
	require.Zero(t, len(memory)-bytes.Count(memory, []byte{with}), "bytes were changed")
}

func fill(memory []byte, with byte) {
	memory[0] = with
	for n := 1; n < len(memory); n *= 2 {
		copy(memory[n:], memory[:n])
	}
}

// gauges is the part of a node's Stats that must come back after a fault.
type gauges struct{ Peers, Regions, Windows, Operations, Held, Registrations, InFlight int }

func gaugesOf(node *sdk.Node) gauges {
	s := node.Stats()
	g := gauges{s.Peers, s.Regions, s.Windows, s.Operations, s.Held, s.Registrations, 0}
	for _, d := range s.Devices {
		g.InFlight += d.InFlight
	}
	return g
}

func requirePeers(t testing.TB, node *sdk.Node, want int) {
	t.Helper()
	eventually(t, func() error {
		if got := node.Stats().Peers; got != want {
			return fmt.Errorf("the node has %d peers, not %d", got, want)
		}
		return nil
	})
}
