package sdk_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// altered returns a well-formed token that its owner never made.
func (c *trial) altered(token sdk.Token, change func(*wire.Token)) sdk.Token {
	c.Helper()
	sealed, _ := token.MarshalBinary()
	fields, err := wire.ParseToken(sealed)
	require.NoError(c, err)
	change(&fields)
	require.NoError(c, token.UnmarshalBinary(fields.Bytes()))
	return token
}

func TestATokenTravelsAsBytesOrTextAndOpensItsRange(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		region := c.alloc(d.b, 100)
		window, err := region.Expose(11, 5, sdk.ReadWrite)
		require.NoError(c, err)
		if c.remote != onGPU {
			c.aliases(region.Bytes()[11:16], window.Bytes())
		}
		token := window.Token()
		assert.EqualValues(c, 5, token.Len())
		assert.Equal(c, sdk.ReadWrite, token.Rights())

		var fromBytes, fromJSON sdk.Token
		sealed, _ := token.MarshalBinary()
		require.NoError(c, fromBytes.UnmarshalBinary(sealed))
		text, err := json.Marshal(token)
		require.NoError(c, err)
		require.NoError(c, json.Unmarshal(text, &fromJSON))
		assert.True(c, token == fromBytes && token == fromJSON)
		assert.Regexp(c, `^"[\w.:-]+"$`, string(text))
		assert.NotContains(c, fmt.Sprintf("%v %+v %#v", token, token, token), string(text[1:len(text)-1]))

		remote := c.attach(d.toB, fromJSON)
		assert.True(c, remote == c.attach(d.toB, fromBytes) && remote.Peer() == d.toB)
		assert.EqualValues(c, 5, remote.Len())
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte("hello")), 0))
		c.same(slices.Concat(make([]byte, 11), []byte("hello"), make([]byte, 84)), c.contents(region))

		c.refused(errorOf(region.Expose(99, 2, sdk.ReadOnly)), sdk.ErrOutOfRange)
		c.refused(errorOf(region.Expose(-1, 2, sdk.ReadOnly)), sdk.ErrOutOfRange)
		c.refused(errorOf(region.Expose(0, 2, 0)), sdk.ErrInvalid)
	})
}

func TestABadTokenIsRefusedBeforeTheFabricSeesIt(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		token := c.expose(c.alloc(d.b, 8), sdk.ReadWrite).Token()
		sealed, _ := token.MarshalBinary()
		for _, bad := range damaged(sealed) {
			require.ErrorIs(c, new(sdk.Token).UnmarshalBinary(bad), sdk.ErrInvalid, "%x", bad)
		}
		text, _ := token.MarshalText()
		for _, bad := range []string{"", "01007fffab 42 139638282147448", string(text[:len(text)-2]), string(text[1:])} {
			require.ErrorIs(c, errorOf(sdk.ParseToken(bad)), sdk.ErrInvalid, "%q", bad)
		}
		c.refused(errorOf(d.toB.Attach(c.ctx, sdk.Token{})), sdk.ErrInvalid)
		stranger := c.openWith(fabric{provider: c.another()}.config())
		c.refused(errorOf(d.toB.Attach(c.ctx, c.expose(c.alloc(stranger, 8), sdk.ReadWrite).Token())), sdk.ErrRevoked)
		c.attach(d.toB, token)
	})
}

func TestAWrongKeyRangeOrRightTouchesNothing(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 4 * kib
		d := c.duo()
		region := c.holding(d.b, repeated(canary, 3*size))
		writable, err := region.Expose(size, size, sdk.ReadWrite)
		require.NoError(c, err)
		readable := c.expose(region, sdk.ReadOnly)
		payload := sdk.Bytes(repeated(1, size))

		wrongKey := c.altered(writable.Token(), func(t *wire.Token) { t.Secret[0]++ })
		c.refused(errorOf(d.toB.Attach(c.ctx, wrongKey)), sdk.ErrRevoked)
		good := c.attach(d.toB, c.altered(writable.Token(), func(t *wire.Token) { t.Length *= 2 }))
		c.refused(errorOf(d.toB.Attach(c.ctx, wrongKey)), sdk.ErrRevoked)
		c.refused(good.Write(c.ctx, payload, 1), sdk.ErrOutOfRange)

		readOnly := c.attach(d.toB, c.altered(readable.Token(), func(t *wire.Token) { t.Writable = true }))
		assert.Equal(c, sdk.ReadOnly, readOnly.Rights())
		c.refused(readOnly.Write(c.ctx, payload, 0), sdk.ErrReadOnly)
		c.refused(readOnly.WritePages(c.ctx, payload, []sdk.Page{{Len: 1}}), sdk.ErrReadOnly)
		if c.remote != onGPU {
			c.refused(errorOf(readOnly.Word64(0).Add(c.ctx, 1)), sdk.ErrReadOnly)
		}
		c.allAre(canary, c.contents(region))

		require.NoError(c, good.Write(c.ctx, payload, 0))
		got := make([]byte, 3*size)
		require.NoError(c, readOnly.Read(c.ctx, sdk.Bytes(got), 0))
		c.same(slices.Concat(repeated(canary, size), payload.Bytes(), repeated(canary, size)), got)
	})
}

func TestRevokeClosesOneWindowToEveryPeer(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		second := c.connect(d.a, d.b)
		region := c.alloc(d.b, 64)
		revoked, kept := c.expose(region, sdk.ReadWrite), c.expose(region, sdk.ReadWrite)
		remotes := []*sdk.Remote{c.attach(d.toB, revoked.Token()), c.attach(second.toB, revoked.Token())}
		waiting := c.start(func() error { return revoked.Wait(c.ctx, 1, 1) })

		c.together(3, func(int) error { return revoked.Revoke(c.ctx) })
		require.NoError(c, revoked.Revoke(c.cancelled()), "it is done, so there is nothing to wait for")
		c.refused(waiting(), sdk.ErrRevoked)
		for _, remote := range remotes {
			c.refused(remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0), sdk.ErrRevoked)
			c.refused(remote.Read(c.ctx, sdk.Bytes([]byte{1}), 0), sdk.ErrRevoked)
			c.refused(errorOf(remote.Word64(0).Add(c.ctx, 1)), sdk.ErrRevoked)
			c.refused(errorOf(remote.Peer().Attach(c.ctx, revoked.Token())), sdk.ErrRevoked)
		}
		c.allAre(0, region.Bytes())
		assert.Equal(c, 1, d.b.Stats().Windows)
		require.NoError(c, c.attach(d.toB, kept.Token()).Write(c.ctx, sdk.Bytes(repeated(1, 64)), 0))
		c.allAre(1, region.Bytes())
	})
}

func TestNothingLandsAfterRevokeReturns(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, size := c.duo(), midTransferSize()
		target, source, guard := c.alloc(d.b, size), c.alloc(d.a, size), repeated(canary, size)
		for range scaled(2, 4, 40) {
			window := c.expose(target, sdk.ReadWrite)
			remote := c.attach(d.toB, window.Token())
			spans := c.stream(func() error { return remote.Write(c.ctx, source.Span(8, size-8), 8) })
			plain := c.stream(func() error { return remote.Write(c.ctx, sdk.Bytes(make([]byte, 100)), 8) })
			adds := func() []error { return nil }
			if c.remote != onGPU {
				adds = c.stream(func() error { return errorOf(remote.Word64(0).Add(c.ctx, 1)) })
			}
			require.NoError(c, window.Revoke(c.ctx))
			c.store(target, guard)
			c.allFailWith(sdk.ErrRevoked, slices.Concat(spans(), plain(), adds()))
			c.exchange(d)
			c.same(guard, c.contents(target))
		}
	})
}

func TestRevokeNeedsNoAnswerFromAPeerThatLeft(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0))
		require.NoError(c, d.a.Shutdown(c.ctx))
		require.NoError(c, window.Revoke(c.ctx))
	})
}

func TestARevokedTokenDisturbsNoMessageOrAdd(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const streams = 16
		count := scaled(200, 10000, 10000)
		d := c.duo()
		_, counter := c.share(d, 8)
		window, stale := c.share(d, 8)
		misuses := []func() error{
			func() error { return errorOf(d.toB.Attach(c.ctx, window.Token())) },
			func() error { return stale.Write(c.ctx, sdk.Bytes([]byte{1}), 0) },
		}
		if c.takesForeignPeers() && !efaemu.LacksRDMAWrite() { // libfabric's writes in software crash on a stale key
			// Only a bare key gets as far as the provider, which may reset the link for it.
			exported, done := c.export(d, window)
			done()
			bare := c.attachForeign(d.a, exported, 8)
			misuses = append(misuses, func() error { return bare.Write(c.ctx, sdk.Bytes([]byte{1}), 0) })
		}
		require.NoError(c, window.Revoke(c.ctx))

		olds := make([]uint64, count)
		c.together(2*streams, func(role int) (err error) {
			tag := sdk.Tag(role / 2)
			for i := role / 2; i < count && err == nil; i += streams {
				if role%2 == 1 {
					err = expectNumber(c.ctx, d.toA, tag, i, 8)
					continue
				}
				sent := d.toB.Send(c.ctx, tag, numbered(i, 8))
				if i%(count/4) == count/8 && slices.ContainsFunc(misuses, func(misuse func() error) bool { return misuse() == nil }) {
					return errors.New("a revoked window was used")
				}
				olds[i], err = counter.Word64(0).Add(c.ctx, 1)
				err = errors.Join(sent, err)
			}
			return err
		})
		slices.Sort(olds)
		for i, old := range olds {
			require.EqualValues(c, i, old, "an add was lost or repeated")
		}
		assert.EqualValues(c, count, c.load(counter.Word64(0)))
		assert.Zero(c, d.b.Stats().Held, "a message was repeated")
		c.allAre(0, window.Bytes())
	})
}
