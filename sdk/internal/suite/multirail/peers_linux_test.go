package multirail

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func (c *client) requireLost(peer *sdk.Peer) {
	select {
	case <-peer.Done():
		require.ErrorIs(c.t, peer.Err(), sdk.ErrPeerLost)
	case <-c.ctx.Done():
		require.Fail(c.t, "the peer's end was not noticed")
	}
}

func TestAKilledPeerFailsEachOperationOnceAndHarmsNoOther(t *testing.T) {
	const count, size = 200, 64 << 10
	onFabrics(t, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		victim, healthy := l.host(), l.host()
		c := l.connect(victim)
		region := c.alloc(count * size)
		var ops []sdk.Op
		for i := range count {
			op := c.remote.WriteOp
			if i%2 == 0 {
				op = c.remote.ReadOp
			}
			ops = append(ops, op(sdk.OpID(i), region.Span(i*size, size), int64(i*size)))
		}
		lost := c.peer
		c.dial(healthy.card)

		victim.Suspend()
		queue := c.submit(ops...)
		victim.Kill()
		for id, done := range c.collect(queue, count) {
			require.ErrorIs(t, done.Err, sdk.ErrPeerLost, "operation %d", id)
		}
		c.requireLost(lost)
		c.exercise(2)
		assert.Zero(t, c.node.Stats().Operations)
	})
}

// The writer is cut off for long enough to be lost, and does not know it.
func TestALostWritersKeyIsClosedAndOtherWritersDoNotNotice(t *testing.T) {
	onFabrics(t, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.PeerTimeout = config.Duration(silence)
		h := l.hostWith(efaemu.Options{}, hostSpec{Config: cfg})
		connect := func(device int) *client {
			cfg := settings(l.provider)
			cfg.Interfaces = []string{efaemu.DeviceName(device)}
			c := newClient(t, cfg)
			c.add(h.card)
			return c
		}
		writer, other := connect(0), connect(1)
		writer.exercise(2)
		stale := writer.remote

		require.NoError(t, l.Self().DisconnectDevice(0))
		other.until("the writer is lost", func() bool { other.exercise(3); return h.ask("peers") == "1" })
		for range 3 {
			other.exercise(4)
		}
		require.NoError(t, l.Self().RestoreDevice(0))
		connect(0) // so that the host knows the writer's device again
		writer.submit(stale.WriteOp(1, writer.filled(5, 4096).All(), 0))
		other.until("the old key is refused", func() bool { return l.counters(l.Host(h.PID()))[0].RefusedAccesses > 0 })
		assert.True(t, h.holds(0, pattern(4, 2*mib+5)))
		other.exercise(6)
	})
}

func TestANewProcessOnAReusedQueuePairReplacesTheOld(t *testing.T) {
	const gidAndQueuePair = 18
	onFabrics(t, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		c, old := newClient(t, settings(l.provider)), l.host()
		c.add(old.card) // so that nothing but the new address tells of its death
		oldPeer := c.peer
		old.Kill()
		held := c.submit(c.remote.ReadOp(1, sdk.Bytes(make([]byte, mib)), 0))

		reborn := l.host()
		require.Equal(t, old.Fabric[:gidAndQueuePair], reborn.Fabric[:gidAndQueuePair])
		require.NotEqual(t, old.Fabric, reborn.Fabric)
		c.add(reborn.card)
		c.requireLost(oldPeer)
		assert.Error(t, c.collect(held, 1)[1].Err)
		_, err := c.peer.Attach(c.ctx, old.Token)
		assert.ErrorIs(t, err, sdk.ErrRevoked)
		c.exercise(2)
	})
}

// An address outlives its process, and by then its first 18 bytes may be another's.
func TestAStaleAddressDoesNotDisplaceALivingPeer(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*client, card){"dialled": (*client).dial, "added": (*client).add} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFADirect, efaemu.Options{}, func(t *testing.T, l *lab) {
				c, old := newClient(t, settings(l.provider)), l.host()
				old.Kill()
				connect(c, l.host().card)

				_, err := c.node.AddPeer(c.ctx, old.Address)
				require.ErrorContains(t, err, "the address is stale")
				_, err = c.node.AddForeignPeer(old.Fabric)
				require.ErrorContains(t, err, "the address is stale")
				require.NoError(t, c.peer.Err())
				c.exercise(2)
			})
		})
	}
}

func TestASenderThatIsNoPeerIsDropped(t *testing.T) {
	onFabrics(t, efaemu.Options{}, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connect(h)
		sealed, err := h.Address.MarshalBinary()
		require.NoError(t, err)
		parsed, err := wire.ParseAddress(sealed)
		require.NoError(t, err)
		parsed.Secret[0]++
		var wrong sdk.Address
		require.NoError(t, wrong.UnmarshalBinary(parsed.Bytes()))

		stranger := newClient(t, settings(l.provider))
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		result := make(chan error, 1)
		go func() {
			_, err := stranger.node.AddPeer(ctx, wrong)
			result <- err
		}()
		c.until("the host drops a packet", func() bool { return h.ask("dropped") != "0" })
		cancel()
		assert.ErrorIs(t, <-result, context.Canceled)
		c.exercise(2)
	})
}

// A device stops working for everyone once it holds about 60 MiB of reads from dead peers.
func TestReadsFromLostPeersDoNotStallTheDevice(t *testing.T) {
	const size = 128 * mib
	t.Parallel()
	for name, lost := range map[string]struct{ hosts, devices int }{
		"one host":                {1, 1},
		"one host of six devices": {1, 6},
		"four hosts":              {4, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFADirect, efaemu.Options{}, func(t *testing.T, l *lab) {
				c := l.connect(l.host())
				healthy := *c
				var reads []sdk.Op
				var victims []*host
				for i := range lost.hosts {
					victims = append(victims, l.hostWith(efaemu.Options{Devices: lost.devices}, hostSpec{Extra: size}))
					c.dial(victims[i].card)
					reads = append(reads, c.remote.ReadOp(sdk.OpID(i), c.alloc(size).All(), 0))
				}
				for _, victim := range victims {
					require.NoError(t, l.Host(victim.PID()).Lose())
				}
				queue := c.submit(reads...)
				c.until("every read is held", func() bool {
					own := l.own()
					return own.HeldReads >= uint64(c.node.Stats().Devices[0].InFlight) || own.Violations.Stalls > 0
				})
				require.Zero(t, l.own().Violations.Stalls)
				for _, victim := range victims {
					victim.Kill()
				}
				for _, done := range c.collect(queue, len(reads)) {
					require.ErrorIs(t, done.Err, sdk.ErrPeerLost)
				}
				healthy.exercise(2)
			})
		})
	}
}

func (l *lab) connectProbing(h *host, limit time.Duration) *client {
	cfg := settings(l.provider)
	cfg.LivenessProbe = config.Duration(limit)
	c := newClient(l.t, cfg)
	c.dial(h.card)
	return c
}

func TestLivenessProbeCostsALivingPeerOneEmptyRead(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{}, func(t *testing.T, l *lab) {
		c := l.connectProbing(l.host(), patience)
		into := c.alloc(mib)
		for range 3 {
			require.NoError(t, c.remote.Read(c.ctx, into.All(), 0))
		}
		c.same(pattern(hostSeed, mib), into.Bytes(), "read")
		assert.EqualValues(t, 1+3, l.own().Reads)
		assert.EqualValues(t, 3*mib, l.own().ReadBytes)
	})
}

func TestLivenessProbeKeepsLargeReadsFromADeadPeer(t *testing.T) {
	const limit = 600 * time.Millisecond
	t.Parallel()
	for name, deviceGivesUp := range map[string]time.Duration{"the device waits longer": time.Hour, "the device gives up first": limit / 6} {
		t.Run(name, func(t *testing.T) {
			onFabrics(t, efaemu.Options{PeerTimeout: deviceGivesUp}, func(t *testing.T, l *lab) {
				h := l.host()
				c := l.connectProbing(h, limit)
				require.NoError(t, l.Host(h.PID()).Lose())
				err := c.remote.Read(c.ctx, c.alloc(windowSize).All(), 0)
				require.ErrorIs(t, err, sdk.ErrPeerLost)
				assert.ErrorContains(t, err, "liveness_probe")
				assert.Zero(t, l.own().HeldReads)
			})
		})
	}
}
