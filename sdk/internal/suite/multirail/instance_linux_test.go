package multirail

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestPlainEFAUsesTheDeviceWithinAHost(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{}, func(t *testing.T, l *lab) {
		const size = 70_000
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, toA := sdktest.Connect(t, a.node, b.node)
		queue := a.submit(toB.SendOp(1, 7, a.filled(3, size).All()))
		m, err := toA.RecvPooled(b.ctx, 7)
		require.NoError(t, err)
		b.same(pattern(3, size), m.Data, "message")
		require.NoError(t, a.collect(queue, 1)[1].Err)
		assert.EqualValues(t, size, l.own().ReadBytes)
	})
}

func TestThirtyTwoDevicesOnBothFabricsLeaveRoomForTCP(t *testing.T) {
	// Short queues only spare the test's memory: plain efa pins a buffer for each entry.
	onEFA(t, config.EFA, efaemu.Options{Devices: 32, SendQueueDepth: 64, ReceiveQueueDepth: 256}, func(t *testing.T, l *lab) {
		cfg := settings(config.EFADirect)
		cfg.Providers = []config.Provider{config.EFADirect, config.EFA, config.TCP}
		c := newClient(t, cfg)
		_, err := c.node.Address() // opens every provider
		require.NoError(t, err)
		for _, provider := range cfg.Providers {
			c.dial(l.hostWith(efaemu.Options{}, hostSpec{Config: settings(provider)}).card)
			assert.Equal(t, provider, c.peer.Provider())
			c.exercise(2)
		}
	})
}

func TestAnotherZoneIsNamedAsTheCause(t *testing.T) {
	onFabrics(t, efaemu.Options{}, func(t *testing.T, l *lab) {
		h, c := l.hostWith(efaemu.Options{Zone: 1}, hostSpec{}), newClient(t, settings(l.provider))
		_, dialErr := c.node.Dial(c.ctx, h.Listener)
		_, addErr := c.node.AddPeer(c.ctx, h.Address)
		for _, err := range []error{dialErr, addErr} {
			require.ErrorContains(t, err, "another Availability Zone")
			assert.NotContains(t, err.Error(), "room")
		}
		c.dial(l.host().card)
		c.exercise(2)
	})
}

func TestReadsFromManyDeadPeersDoNotStallTheDevice(t *testing.T) {
	const peers = 40
	onEFA(t, config.EFADirect, efaemu.Options{}, func(t *testing.T, l *lab) {
		c := l.connect(l.host())
		healthy, into := *c, c.alloc(windowSize)
		victim := l.host()
		var reads []sdk.Op
		for id := range sdk.OpID(peers) {
			c.dial(victim.card)
			reads = append(reads, c.remote.ReadOp(id, into.All(), 0))
		}
		require.NoError(t, l.Host(victim.PID()).Lose())
		queue := c.submit(reads...)
		c.until("every read is held", func() bool {
			own := l.own()
			return own.HeldReads >= uint64(c.node.Stats().Devices[0].InFlight) || own.Violations.Stalls > 0
		})
		require.Zero(t, l.own().Violations.Stalls)
		victim.Kill()
		for _, done := range c.collect(queue, peers) {
			require.ErrorIs(t, done.Err, sdk.ErrPeerLost)
		}
		healthy.exercise(2)
	})
}

func TestAnOwnerSurvivesClosingUnderTrafficThatItsDeviceCannotCarry(t *testing.T) {
	const size, depth = 60_000, 32
	t.Parallel()
	for name, devices := range map[string]efaemu.Options{"no write": efaemu.C7gn.Options(), "no read": {NoRDMARead: true}} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFA, devices, func(t *testing.T, l *lab) {
				owner, user := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
				local := user.filled(3, size)
				for range 5 {
					toOwner, toUser := sdktest.Connect(t, user.node, owner.node)
					region := owner.alloc(size)
					window, err := region.Expose(0, size, sdk.ReadWrite)
					require.NoError(t, err)
					user.attach(toOwner, window.Token())
					require.NoError(t, user.remote.Write(user.ctx, local.All(), 0))
					user.same(local.Bytes(), region.Bytes(), "write")

					var ops []sdk.Op
					for id := range sdk.OpID(depth) {
						ops = append(ops, user.remote.WriteOp(id, local.All(), 0), user.remote.ReadOp(depth+id, sdk.Bytes(make([]byte, size)), 0))
					}
					queue := user.submit(ops...)
					require.NoError(t, toUser.Close())
					require.NoError(t, region.Close())
					user.collect(queue, len(ops))
				}
			})
		})
	}
}

func TestOnlyWhatADeviceLacksIsLeftToTheOwner(t *testing.T) {
	t.Parallel()
	for name, sides := range map[string][2]efaemu.Options{
		"the owner's": {{}, {NoRDMAWrite: true}},
		"the user's":  {{NoRDMAWrite: true}, {}},
	} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFA, sides[0], func(t *testing.T, l *lab) {
				h := l.hostWith(sides[1], hostSpec{})
				c := l.connect(h)
				from, into := c.filled(3, 2*mib), c.alloc(2*mib)
				require.NoError(t, c.remote.Write(c.ctx, from.All(), 0))
				total, err := l.Total()
				require.NoError(t, err)
				assert.Zero(t, total.WrittenBytes+total.ReadBytes, "the provider wrote in software, by having the owner read")
				assert.True(t, h.holds(0, from.Bytes()))
				require.NoError(t, c.remote.Read(c.ctx, into.All(), 0))
				c.same(from.Bytes(), into.Bytes(), "read")
				assert.EqualValues(t, 2*mib, l.own().ReadBytes)
			})
		})
	}
}

func TestAnOwnerWithoutRDMAWriteClosesAfterItsWritersAreKilled(t *testing.T) {
	onEFA(t, config.EFA, efaemu.C7gn.Options(), func(t *testing.T, l *lab) {
		owner := newClient(t, settings(l.provider))
		region := owner.alloc(mib)
		window, err := region.Expose(0, mib, sdk.ReadWrite)
		require.NoError(t, err)
		listener, err := owner.node.Listen("127.0.0.1:0")
		require.NoError(t, err)
		for range 3 {
			writer := rig.Start(t, "writer", rig.Spec(card{Listener: listener.Addr().String(), Token: window.Token()}))
			writer.Expect("writing")
			writer.Kill()
		}
		require.NoError(t, region.Close())
		require.NoError(t, owner.node.Close())
	})
}

// playWriter keeps many writes under way on plain efa until it is killed.
func playWriter(parent *rig.Parent) error {
	const size, writers = 60_000, 16
	owner, err := rig.ReadSpec[card](parent)
	if err != nil {
		return err
	}
	ctx := context.Background()
	node, err := sdk.Open(ctx, settings(config.EFA))
	if err != nil {
		return err
	}
	peer, err := node.Dial(ctx, owner.Listener)
	if err != nil {
		return err
	}
	remote, err := peer.Attach(ctx, owner.Token)
	if err != nil {
		return err
	}
	results := make(chan error)
	for i := range int64(writers) {
		go func() {
			for data := pattern(2, size); ; {
				results <- remote.Write(ctx, sdk.Bytes(data), i*size)
			}
		}()
	}
	for done := 0; err == nil; done++ {
		if err = <-results; done == 4*writers {
			parent.Send("writing")
		}
	}
	return err
}
