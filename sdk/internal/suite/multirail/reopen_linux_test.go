package multirail

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// awaitBothInUse waits until the window is read over every device.
func (c *client) awaitBothInUse() {
	into := c.alloc(mib)
	c.until("the link carries the window again", func() bool {
		shares := c.moved(func() { require.NoError(c.t, c.remote.Read(c.ctx, into.All(), 0)) })
		return min(shares[0], shares[1]) > 0
	})
	require.NoError(c.t, into.Close())
}

// flap cuts a link under a write, and attaches afresh while it is down, so that the window has no key there.
func (c *client) flap(o outage) {
	const at, size = 4 * mib, mib
	c.requireBothInUse()
	stale, fresh := c.filled(4, size), c.filled(5, size)
	queue := c.cutInFlight(o, c.remote.WriteOp(1, stale.All(), at))
	require.ErrorIs(c.t, c.collect(queue, 1)[1].Err, sdk.ErrOutcomeUnknown)
	c.awaitLinkLost()
	repeated := c.remote.Write(c.ctx, fresh.All(), at)
	c.remote.Detach()
	c.attach(c.peer, c.token)

	o.mend()
	c.awaitBothInUse()
	c.requireBothInUse()
	if repeated != nil {
		require.ErrorIs(c.t, repeated, sdk.ErrQuarantined, "only tcp's shared endpoint refuses the repeat")
		require.Equal(c.t, config.TCP, c.peer.Provider())
	} else {
		require.NoError(c.t, c.remote.Read(c.ctx, stale.All(), at))
		c.same(fresh.Bytes(), stale.Bytes(), "the later write, after the link came back")
	}
	require.NoError(c.t, c.peer.Err())
	require.EqualValues(c.t, 1, c.node.Stats().LinksLost, "a probe that fails loses nothing")
	c.until("that is logged", func() bool { return strings.Contains(c.log.String(), `msg="link up again"`) })
}

func TestAnEFADeviceThatComesBackTakesOverFromTheOther(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"local", "remote"} {
		t.Run(where, func(t *testing.T) {
			onFabrics(t, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
				cfg := settings(l.provider)
				cfg.PeerTimeout = config.Duration(silence)
				h, c := startHost(t, hostSpec{Config: cfg}), newClient(t, cfg)
				c.dial(h.card)
				victim := l.Self()
				if where == "remote" {
					victim = l.Host(h.PID())
				}
				c.flap(breaking(t, victim, h))

				require.NoError(t, l.Self().FailDevice(1))
				c.until("the other link is given up", func() bool { return c.node.Stats().LinksLost == 2 })
				require.Zero(t, c.moved(func() { c.exercise(6) })[1])
			})
		})
	}
}
