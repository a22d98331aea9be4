package multirail

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// silence is the peer_timeout here, and so how long a dead link takes to be given up.
const silence = 3 * time.Second

// outage takes away one of two devices.
type outage struct {
	device int
	// pause stops the host, so that operations are certain to be in flight at the cut.
	pause func()
	// cut fails the device, and lets the host run.
	cut func()
	// mend undoes that.
	mend func()
}

var failovers = map[string]func(*client, outage){
	"idle":         (*client).failIdle,
	"mid-transfer": (*client).failMidTransfer,
	"region read":  (*client).failRegionRead,
}

func (c *client) requireBothInUse() {
	require.NotContains(c.t, c.moved(func() { c.exercise(2) }), uint64(0))
}

func (c *client) awaitLinkLost() {
	c.until("the link is given up", func() bool { return c.node.Stats().LinksLost > 0 })
}

func (c *client) requireOnlyTheOtherInUse(o outage) {
	c.awaitLinkLost()
	require.Zero(c.t, c.moved(func() { c.exercise(3) })[o.device])
	require.NoError(c.t, c.peer.Err())
	require.EqualValues(c.t, 1, c.node.Stats().LinksLost)
	c.until("that is logged", func() bool { return strings.Contains(c.log.String(), `msg="link down"`) })
}

func (c *client) cutInFlight(o outage, ops ...sdk.Op) *sdk.Queue {
	o.pause()
	queue := c.submit(ops...)
	require.Positive(c.t, c.node.Stats().Devices[o.device].InFlight)
	o.cut()
	return queue
}

func (c *client) failIdle(o outage) {
	c.requireBothInUse()
	o.cut()
	c.requireOnlyTheOtherInUse(o)
}

func (c *client) failMidTransfer(o outage) {
	const (
		write, read, firstMessage = 0, 1, 2
		writeAt, readAt, size     = 4 * mib, 8 * mib, mib
		messages                  = 100
	)
	c.requireBothInUse()
	from, into := c.filled(4, size), make([]byte, 2*size)
	ops := []sdk.Op{c.remote.WriteOp(write, from.All(), writeAt), c.remote.ReadOp(read, sdk.Bytes(into), readAt)}
	message := func(i int) []byte { return pattern(byte(i), []int{8, 3000, 12 << 10, 200 << 10}[i%4]) }
	for i := range messages {
		ops = append(ops, c.peer.SendOp(sdk.OpID(firstMessage+i), 9, sdk.Bytes(message(i))))
	}
	queue := c.cutInFlight(o, ops...)

	for i := range messages {
		m, err := c.peer.RecvPooled(c.ctx, 9)
		require.NoError(c.t, err, "message %d", i)
		c.same(message(i), m.Data, fmt.Sprint("message ", i))
	}
	for id, done := range c.collect(queue, len(ops)) {
		if id != write {
			require.NoError(c.t, done.Err, "operation %d", id)
			continue
		}
		require.ErrorIs(c.t, done.Err, sdk.ErrOutcomeUnknown)
		require.NotErrorIs(c.t, done.Err, sdk.ErrPeerLost)
	}
	c.same(pattern(hostSeed, windowSize)[readAt:][:len(into)], into, "the read")

	// On tcp's shared endpoint the owner cannot hang up on the original, which
	// would land over a repeat once the link came back.
	c.awaitLinkLost()
	err := c.remote.Write(c.ctx, from.All(), writeAt)
	if c.peer.Provider() == config.TCP && c.peer.Endpoint() == config.EndpointRDM {
		require.ErrorIs(c.t, err, sdk.ErrQuarantined)
		require.NotErrorIs(c.t, err, sdk.ErrOutcomeUnknown)
	} else {
		require.NoError(c.t, err)
	}
	c.requireOnlyTheOtherInUse(o)
}

func (c *client) failRegionRead(o outage) {
	into := c.alloc(8 * mib)
	queue := c.cutInFlight(o, c.remote.ReadOp(1, into.All(), 0))
	require.NoError(c.t, c.collect(queue, 1)[1].Err)
	c.same(pattern(hostSeed, into.Len()), into.Bytes(), "the read")
	c.requireOnlyTheOtherInUse(o)
}

// breaking fails the first device of victim, which is the one that messages prefer.
func breaking(t *testing.T, victim efaemu.Host, h *host) outage {
	return outage{device: 0, pause: h.Suspend, cut: func() {
		require.NoError(t, victim.FailDevice(0))
		h.Resume()
	}, mend: func() { require.NoError(t, victim.RestoreDevice(0)) }}
}

func TestWorkCarriesOnWhenAnEFADeviceFails(t *testing.T) {
	t.Parallel()
	for name, scenario := range failovers {
		for _, where := range []string{"local", "remote"} {
			for _, provider := range []config.Provider{config.EFADirect, config.EFA} {
				if provider == config.EFA && (name != "mid-transfer" || where != "remote") && !full() {
					continue
				}
				t.Run(fmt.Sprintf("%s/%s/%s", provider, where, name), func(t *testing.T) {
					onEFA(t, provider, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
						cfg := settings(provider)
						cfg.PeerTimeout = config.Duration(silence)
						h, c := startHost(t, hostSpec{Config: cfg}), newClient(t, cfg)
						c.dial(h.card)
						victim := l.Self()
						if where == "remote" {
							victim = l.Host(h.PID())
						}
						scenario(c, breaking(t, victim, h))
					})
				})
			}
		}
	}
}

func TestAPeerThatConnectsAfterADeviceFailedUsesTheOthers(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 3}, func(t *testing.T, l *lab) {
		h, c := l.host(), newClient(t, settings(l.provider))
		require.NoError(t, l.Self().FailDevice(0))
		require.NoError(t, l.Host(h.PID()).FailDevice(1))
		for _, connect := range []func(card){c.dial, c.add} {
			connect(h.card)
			require.Zero(t, c.moved(func() { c.exercise(2) })[0])
		}
	})
}

// crowded returns a client of two hosts, so that its endpoints cannot be closed, as
// the client of each. The outage is at the first.
func crowded(t *testing.T, l *lab) (c, bystander *client, o outage) {
	cfg := settings(l.provider)
	cfg.PeerTimeout = config.Duration(silence)
	h, c := l.host(), newClient(t, cfg)
	c.dial(l.host().card)
	other := *c
	c.dial(h.card)
	return c, &other, breaking(t, l.Host(h.PID()), h)
}

func TestBesideAnotherPeerAHeldRegionReadIsFencedAndCarriesOn(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		c, bystander, o := crowded(t, l)
		region, want := c.alloc(8*mib), pattern(hostSeed, 4*mib)
		held, busy := region.Span(0, len(want)), region.Span(len(want), len(want))
		queue := c.cutInFlight(o, c.remote.ReadOp(1, held, 0))

		// The other peer's reads use the registration that is replaced, and must not notice.
		done := make([]sdk.Completion, 1)
		ended, cancel := context.WithCancel(c.ctx)
		cancel()
		for n := 0; n == 0; n, _ = queue.Wait(ended, done) {
			clear(busy.Bytes())
			require.NoError(t, bystander.remote.Read(c.ctx, busy, 0))
			c.same(want, busy.Bytes(), "the other peer's read")
		}
		require.NoError(t, done[0].Err)
		c.same(want, held.Bytes(), "the held read")
		require.Positive(t, l.own().HeldReads)

		registrations := c.node.Stats().Registrations
		require.NoError(t, c.remote.Read(c.ctx, held, 0))
		require.NoError(t, region.Close())
		require.Equal(t, registrations-2, c.node.Stats().Registrations, "one for each device")
		c.requireOnlyTheOtherInUse(o)
		bystander.requireBothInUse()
	})
}

// Plain efa cannot fence a read, and another peer uses the endpoint.
func TestOnPlainEFAAHeldRegionReadFailsAndAStagedOneCarriesOn(t *testing.T) {
	const intoRegion, intoSlice = 1, 2
	onEFA(t, config.EFA, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		c, bystander, o := crowded(t, l)
		region, plain := c.alloc(mib), make([]byte, mib)

		done := c.collect(c.cutInFlight(o, c.remote.ReadOp(intoRegion, region.All(), 0), c.remote.ReadOp(intoSlice, sdk.Bytes(plain), 0)), 2)
		require.NoError(t, done[intoSlice].Err)
		c.same(pattern(hostSeed, mib), plain, "the plain read")
		require.ErrorIs(t, done[intoRegion].Err, sdk.ErrOutcomeUnknown)
		require.ErrorIs(t, c.remote.Read(c.ctx, region.All(), 0), sdk.ErrQuarantined, "the held read may yet store there")
		c.requireOnlyTheOtherInUse(o)
		bystander.requireBothInUse()
	})
}

func TestThePeerIsLostWithTheLastDevice(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.PeerTimeout = config.Duration(silence)
		h, c := l.host(), newClient(t, cfg)
		c.dial(h.card)
		from := c.filled(2, mib)
		require.NoError(t, errors.Join(l.Self().FailDevice(0), l.Self().FailDevice(1)))
		require.ErrorIs(t, c.remote.Write(c.ctx, from.All(), 0), sdk.ErrPeerLost)
		c.requireLost(c.peer)
	})
}

// tcpScenarios adds one that has a test of its own on EFA.
var tcpScenarios = func() map[string]func(*client, outage) {
	all := maps.Clone(failovers)
	all["and comes back"] = (*client).flap
	return all
}()

func TestWorkCarriesOnWhenATCPLinkGoesDown(t *testing.T) {
	t.Parallel()
	for name := range tcpScenarios {
		for _, endpoint := range []config.Endpoint{config.EndpointMsg, config.EndpointRDM} {
			t.Run(fmt.Sprintf("%s/%s", endpoint, name), func(t *testing.T) {
				t.Parallel()
				near, far := rig.NewNamespace(t), rig.NewNamespace(t)
				first, farFirst := rig.Connect(near, far, 1)
				second, _ := rig.Connect(near, far, 2)
				cfg := settings(config.TCP)
				cfg.Bind, cfg.Interfaces = "", []string{first.Name, second.Name}
				cfg.Endpoint, cfg.PeerTimeout = endpoint, config.Duration(silence)

				// The link that goes down also carries the handshake's connection.
				h := startHost(t, hostSpec{Config: cfg, Listen: farFirst.Addr.String() + ":0"}, rig.In(far))
				c := rig.Start(t, "client", rig.In(near), rig.Spec(clientSpec{cfg, h.card, name}))
				for line := c.Line(); line != "done"; line = c.Line() {
					switch line {
					case "pause":
						h.Suspend()
					case "cut":
						first.Down()
						h.Resume()
					case "mend":
						first.Up()
					}
					c.Send("ok")
				}
				require.NoError(t, c.Wait())
			})
		}
	}
}

// clientSpec describes a process that goes through one of tcpScenarios.
type clientSpec struct {
	Config   config.Config
	Host     card
	Scenario string
}

// exiting reports a role's failed assertions.
type exiting struct{}

func (exiting) Errorf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (exiting) FailNow()                          { os.Exit(1) }

func playClient(parent *rig.Parent) error {
	spec, err := rig.ReadSpec[clientSpec](parent)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c := openClient(ctx, exiting{}, spec.Config)
	c.dial(spec.Host)
	request := func(word string) func() {
		return func() {
			parent.Send("%s", word)
			_, err := parent.Line()
			require.NoError(c.t, err)
		}
	}
	device := slices.Index(deviceNames(c.node), spec.Config.Interfaces[0])
	tcpScenarios[spec.Scenario](c, outage{device: device, pause: request("pause"), cut: request("cut"), mend: request("mend")})
	parent.Send("done")
	return c.node.Close()
}
