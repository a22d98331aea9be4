//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

func TestOnlyADialerWithTheRightCredentialsBecomesAPeer(t *testing.T) {
	type options = []sdk.ConnOption
	server, user, stranger := newIdentity(t, "server", loopback), newIdentity(t, "user", loopback), newIdentity(t, "user", loopback)
	elsewhere, nobody := newIdentity(t, "server", net.IPv4(127, 0, 0, 9)), identity{}
	secret, other := sdk.WithSecret(randomBytes(16)), sdk.WithSecret(randomBytes(16))
	tests := []struct {
		name               string
		listen, good, bad  options
		dialError, logLine string
	}{
		{"wrong secret", options{secret}, options{secret}, options{other}, "secrets differ", "secrets differ"},
		{"secret on the listener alone", options{secret}, options{secret}, nil, "only one side has a shared secret", "only one side"},
		{"secret on the dialer alone", nil, nil, options{secret}, "only one side has a shared secret", "only one side"},
		{"TLS on the listener alone", options{server.listens(nil)}, options{nobody.dials(server)}, nil, "only one side uses TLS", "TLS"},
		{"TLS on the dialer alone", nil, nil, options{nobody.dials(server)}, "TLS", "only one side uses TLS"},
		{
			"listener not trusted", options{server.listens(nil)}, options{nobody.dials(server)},
			options{nobody.dials(stranger)}, "unknown authority", "bad certificate",
		},
		{
			"no certificate from the dialer", options{server.listens(user.trust)}, options{user.dials(server)},
			options{nobody.dials(server)}, "certificate required", "certificate",
		},
		{
			"dialer not trusted", options{server.listens(user.trust)}, options{user.dials(server)},
			options{stranger.dials(server)}, "unknown certificate authority", "unknown authority",
		},
		{
			"right TLS and wrong secret", options{server.listens(nil), secret}, options{nobody.dials(server), secret},
			options{nobody.dials(server), other}, "secrets differ", "secrets differ",
		},
	}
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg, log := w.config(never), new(logbook)
		node, dialer := open(t, cfg, log.option()), open(t, cfg)
		for i, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				listener, logged := listen(t, node, test.listen...), len(log.String())
				_, err := dialer.Dial(bounded(t), listener.Addr().String(), test.bad...)
				log.await(t, "handshake failed", i+1)
				peers := node.Stats().Peers
				requireNextAccepted(t, dialer, listener, test.good...)

				require.Equal(t, i, peers)
				require.ErrorContains(t, err, test.dialError)
				require.Regexp(t, "handshake failed.*"+test.logLine, log.String()[logged:])
			})
		}
		t.Run("certificate for another host", func(t *testing.T) {
			listener := listen(t, node, elsewhere.listens(nil))
			_, err := dialer.Dial(bounded(t), listener.Addr().String(), nobody.dials(elsewhere))
			require.ErrorContains(t, err, "not 127.0.0.1")
		})
	})
}

func TestARecordedHandshakeCannotBeReplayed(t *testing.T) {
	t.Parallel()
	cfg, secret, log := dialledMsg.config(never), randomBytes(32), new(logbook)
	node := open(t, cfg, log.option())
	owner := serve(t, node, cfg, sdk.WithSecret(secret))
	spoken := make(chan []byte, 64)
	tapped := owner.contact
	tapped.Listen = relay(t, owner.Listen, func(turn int, data []byte) []byte {
		if turn%2 == 1 && turn < turnReady {
			spoken <- bytes.Clone(data)
		}
		return data
	})
	dialledMsg.connect(t, open(t, cfg), tapped, sdk.WithSecret(secret))

	replay := rawDial(t, owner.Listen)
	for len(spoken) > 0 {
		_, _ = replay.Write(<-spoken) // the listener may have hung up already
	}
	log.await(t, "secrets differ", 1)
	require.Equal(t, 1, node.Stats().Peers)
}

// The fabric's port is open to all. What admits a packet is the id in the offer.
func TestANodeThatDidNotLearnItsConnectionIDIsNotHeard(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		node, dialer := open(t, w.config(never)), open(t, w.config(brief()))
		listener := listen(t, node)
		lastDigit := regexp.MustCompile(`"conn":\d+`)
		address := relay(t, listener.Addr().String(), func(turn int, data []byte) []byte {
			if at := lastDigit.FindIndex(data); turn == turnOffer {
				data[at[1]-1] ^= 1
			}
			return data
		})
		_, err := dialer.Dial(bounded(t), address)
		require.ErrorIs(t, err, sdk.ErrPeerLost)
		if w == dialledRDM {
			require.NotZero(t, node.Stats().Dropped, "its packets reached the node")
		}
		requirePeers(t, node, 0)
		requireNextAccepted(t, dialer, listener)
	})
}

func TestAnAddressWithoutItsSecretAdmitsNoOne(t *testing.T) {
	t.Parallel()
	cfg := greetedRDM.config(never)
	node := open(t, cfg)
	owner := serve(t, node, cfg)
	guess := editAddress(t, owner.Address, func(a *wire.Address) { a.Secret[1] ^= 1 })
	_, err := open(t, cfg).AddPeer(bounded(t), guess)
	require.ErrorIs(t, err, sdk.ErrRefused)
	guess = editAddress(t, guess, dropContacts)

	ctx, cancel := context.WithCancel(context.Background())
	stranger := open(t, cfg)
	added := background(func() error { _, err := stranger.AddPeer(ctx, guess); return err })
	eventually(t, func() error {
		if dropped := node.Stats().Dropped; dropped < 2 {
			return fmt.Errorf("%d greetings were dropped", dropped)
		}
		return nil
	})
	cancel()
	require.ErrorIs(t, await(t, "AddPeer", added), context.Canceled)
	require.Zero(t, node.Stats().Peers)
	greetedRDM.connect(t, open(t, cfg), owner.contact)
}

// Plain RMA skips the SDK's own checks, so this is what the provider enforces.
func TestPlainRMAReachesOnlyWhatAKeyOpens(t *testing.T) {
	t.Parallel()
	const offset, length, secretByte, openByte = 4096, 64, 0x11, 0x22
	cfg := dialledRDM.config(never)
	node := open(t, cfg)
	region := alloc(t, node, 3*4096)
	fill(region.Bytes(), secretByte)
	fill(region.Bytes()[offset:][:length], openByte)
	before := bytes.Clone(region.Bytes())
	_, err := region.Expose(0, region.Len(), sdk.ReadWrite) // whose key nobody is told
	require.NoError(t, err)
	window, err := region.Expose(offset, length, sdk.ReadOnly)
	require.NoError(t, err)
	known, done, err := window.Export()
	require.NoError(t, err)
	defer done()

	stranger := open(t, cfg)
	attach := func(key sdk.ForeignKey) *sdk.Remote {
		remote, err := stranger.AttachForeign(sdk.ForeignWindow{Address: known.Address, Key: key, Base: known.Base}, 4096)
		require.NoError(t, err)
		return remote
	}
	// A refusal resets the connection, and may take the next operation with it.
	// So a good read goes first, and shows that the failure is the key's.
	refused := func(what string, access func(sdk.Span) error, size int) {
		got := make([]byte, length)
		eventually(t, func() error { return attach(known.Key).Read(bounded(t), sdk.Bytes(got), 0) })
		requireFilled(t, got, openByte)

		got = make([]byte, size)
		err := access(sdk.Bytes(got))
		require.Error(t, err, what)
		require.NotErrorIs(t, err, context.DeadlineExceeded, what)
		require.NotContains(t, got, byte(secretByte), what)
	}
	ctx := bounded(t)
	refused("a write with a read-only key", func(s sdk.Span) error { return attach(known.Key).Write(ctx, s, 0) }, 8)
	refused("a read past the window", func(s sdk.Span) error { return attach(known.Key).Read(ctx, s, 0) }, length+1)
	for _, key := range []sdk.ForeignKey{0, 1, known.Key - 1, known.Key + 1} {
		refused("a read with another key", func(s sdk.Span) error { return attach(key).Read(ctx, s, 0) }, 8)
		refused("a write with another key", func(s sdk.Span) error { return attach(key).Write(ctx, s, 0) }, 8)
	}
	require.Equal(t, before, region.Bytes())
	require.Zero(t, node.Stats().Peers)
}

func tokenFields(t testing.TB, token sdk.Token) wire.Token {
	t.Helper()
	sealed, err := token.MarshalBinary()
	require.NoError(t, err)
	fields, err := wire.ParseToken(sealed)
	require.NoError(t, err)
	return fields
}

func TestAnEditedTokenGivesNoMoreRights(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		cfg, ctx := w.config(never), bounded(t)
		node := open(t, cfg)
		peer := w.connect(t, open(t, cfg), serve(t, node, cfg).contact)
		region := alloc(t, node, 8192)
		fill(region.Bytes(), poison)
		given, err := region.Expose(0, 64, sdk.ReadOnly)
		require.NoError(t, err)
		withheld, err := region.Expose(0, region.Len(), sdk.ReadWrite)
		require.NoError(t, err)
		attach := func(edit func(*wire.Token)) (*sdk.Remote, error) {
			fields := tokenFields(t, given.Token())
			edit(&fields)
			var token sdk.Token
			require.NoError(t, token.UnmarshalBinary(fields.Bytes()))
			return peer.Attach(ctx, token)
		}

		// The second round finds the window attached already.
		for range 2 {
			for name, edit := range map[string]func(*wire.Token){
				"another window": func(f *wire.Token) { f.Window = tokenFields(t, withheld.Token()).Window },
				"another owner":  func(f *wire.Token) { f.Owner++ },
				"low secret":     func(f *wire.Token) { f.Secret[0] ^= 1 },
				"high secret":    func(f *wire.Token) { f.Secret[1] ^= 1 << 63 },
				"no secret":      func(f *wire.Token) { f.Secret = wire.Secret{} },
			} {
				_, err := attach(edit)
				require.ErrorIs(t, err, sdk.ErrRevoked, name)
			}
			remote, err := attach(func(f *wire.Token) { f.Writable, f.Length = true, 8192 })
			require.NoError(t, err)
			require.Equal(t, sdk.ReadOnly, remote.Rights())
			require.EqualValues(t, 64, remote.Len())
			require.ErrorIs(t, remote.Write(ctx, sdk.Bytes([]byte{1}), 0), sdk.ErrReadOnly)
			_, err = remote.Word64(0).Add(ctx, 1)
			require.ErrorIs(t, err, sdk.ErrReadOnly)
			require.ErrorIs(t, remote.Read(ctx, sdk.Bytes(make([]byte, 65)), 0), sdk.ErrOutOfRange)
		}
		requireFilled(t, region.Bytes(), poison)
		peer.requireWorks(t)
	})
}
