package multirail

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// patience bounds every wait, and is far above any that should occur.
const patience = 30 * time.Second

func full() bool { return os.Getenv("WEFT_TEST_FULL") == "1" }

// settings gives a node timeouts that no test reaches.
func settings(provider config.Provider) config.Config {
	return config.Config{
		Providers: []config.Provider{provider}, Bind: "127.0.0.1",
		PeerTimeout: config.Duration(2 * patience), ProgressDeadline: config.Duration(patience),
	}
}

// journal keeps a node's log.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// client is the node that drives a test. It needs no testing.T, so that it can
// also be a process in another namespace.
type client struct {
	t    require.TestingT
	ctx  context.Context
	node *sdk.Node
	log  *journal

	// The host that it connected to last.
	peer   *sdk.Peer
	remote *sdk.Remote
	token  sdk.Token
}

func openClient(ctx context.Context, t require.TestingT, cfg config.Config) *client {
	c := &client{t: t, ctx: ctx, log: new(journal)}
	var err error
	c.node, err = sdk.Open(ctx, cfg, sdk.WithLogger(slog.New(slog.NewTextHandler(c.log, nil))))
	require.NoError(t, err)
	return c
}

func newClient(t *testing.T, cfg config.Config) *client {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	c := openClient(ctx, t, cfg)
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, c.node.Close())
		if t.Failed() {
			t.Logf("the client's log:\n%s", c.log)
		}
	})
	return c
}

func (c *client) dial(h card) {
	peer, err := c.node.Dial(c.ctx, h.Listener)
	require.NoError(c.t, err)
	c.attach(peer, h.Token)
}

func (c *client) add(h card) {
	peer, err := c.node.AddPeer(c.ctx, h.Address)
	require.NoError(c.t, err)
	c.attach(peer, h.Token)
}

func (c *client) attach(peer *sdk.Peer, token sdk.Token) {
	remote, err := peer.Attach(c.ctx, token)
	require.NoError(c.t, err)
	c.peer, c.remote, c.token = peer, remote, token
}

func (c *client) alloc(size int) *sdk.Region {
	region, err := c.node.Alloc(size)
	require.NoError(c.t, err)
	return region
}

// filled returns a region that holds a pattern.
func (c *client) filled(seed byte, size int) *sdk.Region {
	region := c.alloc(size)
	copy(region.Bytes(), pattern(seed, size))
	return region
}

// same compares without printing megabytes.
func (c *client) same(want, got []byte, what string) {
	require.True(c.t, bytes.Equal(want, got), "%s: the bytes differ", what)
}

// exercise sends messages of every kind, writes the start of the window and reads it back.
func (c *client) exercise(seed byte) {
	sizes := []int{0, 1, 8 << 10, 20 << 10, 64<<10 + 1, mib + 3}
	for _, size := range sizes {
		require.NoError(c.t, c.peer.Send(c.ctx, 7, pattern(seed, size)), "send %d bytes", size)
	}
	for _, size := range sizes {
		m, err := c.peer.RecvPooled(c.ctx, 7)
		require.NoError(c.t, err, "receive %d bytes", size)
		c.same(pattern(seed, size), m.Data, "echo")
	}

	const size = 2*mib + 5
	from, into, plain := c.filled(seed, size), c.alloc(size), make([]byte, size)
	require.NoError(c.t, c.remote.Write(c.ctx, from.All(), 0))
	require.NoError(c.t, c.remote.Read(c.ctx, into.All(), 0))
	require.NoError(c.t, c.remote.Read(c.ctx, sdk.Bytes(plain), 0))
	c.same(from.Bytes(), into.Bytes(), "read into a region")
	c.same(from.Bytes(), plain, "read into a slice")
	require.NoError(c.t, from.Close())
	require.NoError(c.t, into.Close())
}

// moved runs work, and returns the bytes of RMA that each device carried meanwhile.
func (c *client) moved(work func()) []uint64 {
	before := c.node.Stats().Devices
	work()
	var shares []uint64
	for i, d := range c.node.Stats().Devices {
		shares = append(shares, d.Bytes-before[i].Bytes)
	}
	return shares
}

// until waits for a state that only counters show.
func (c *client) until(what string, reached func() bool) {
	for !reached() {
		require.NoError(c.t, c.ctx.Err(), "waiting until %s", what)
		time.Sleep(2 * time.Millisecond)
	}
}

// collect returns the next count completions, by id.
func (c *client) collect(queue *sdk.Queue, count int) map[sdk.OpID]sdk.Completion {
	all, batch := make(map[sdk.OpID]sdk.Completion), make([]sdk.Completion, count)
	for len(all) < count {
		n, err := queue.Wait(c.ctx, batch)
		require.NoError(c.t, err, "%d of %d operations have ended", len(all), count)
		for _, done := range batch[:n] {
			require.NotContains(c.t, all, done.ID, "an operation ended twice")
			all[done.ID] = done
		}
	}
	return all
}

func (c *client) submit(ops ...sdk.Op) *sdk.Queue {
	queue := c.node.NewQueue(len(ops))
	_, err := queue.Submit(c.ctx, ops...)
	require.NoError(c.t, err)
	return queue
}

// lab is a test's process on the emulated network.
type lab struct {
	*efaemu.Network
	t        *testing.T
	provider config.Provider
	// allowed clears the violations that the test causes on purpose.
	allowed func(*efaemu.Violations)
}

// onEFA runs body in a process that has emulated devices, and fails the test if
// any process misused one.
func onEFA(t *testing.T, provider config.Provider, devices efaemu.Options, body func(*testing.T, *lab)) {
	t.Parallel()
	network := efaemu.Rerun(t, devices)
	if network == nil {
		return
	}
	l := &lab{Network: network, t: t, provider: provider, allowed: func(*efaemu.Violations) {}}
	t.Cleanup(func() {
		total, err := network.Total()
		require.NoError(t, err)
		if l.allowed(&total.Violations); provider == config.EFA {
			total.Violations.MissingReceives = 0 // that fabric posts its own receives, late
		}
		assert.Zero(t, total.Violations)
	})
	body(t, l)
}

// onFabrics runs body on efa-direct, and in the full run on plain efa too, which is slow to open.
func onFabrics(t *testing.T, devices efaemu.Options, body func(*testing.T, *lab)) {
	t.Parallel()
	providers := []config.Provider{config.EFADirect}
	if full() {
		providers = append(providers, config.EFA)
	}
	for _, provider := range providers {
		t.Run(provider.String(), func(t *testing.T) { onEFA(t, provider, devices, body) })
	}
}

// host starts a host with the same devices as this process.
func (l *lab) host() *host { return startHost(l.t, hostSpec{Config: settings(l.provider)}) }

func (l *lab) hostWith(devices efaemu.Options, spec hostSpec) *host {
	env, err := l.Env(devices)
	require.NoError(l.t, err)
	if spec.Config.Providers == nil {
		spec.Config = settings(l.provider)
	}
	return startHost(l.t, spec, rig.Env(env...))
}

// connect dials h from a new node.
func (l *lab) connect(h *host) *client {
	c := newClient(l.t, settings(l.provider))
	c.dial(h.card)
	return c
}

func (l *lab) counters(h efaemu.Host) []efaemu.Counters {
	counters, err := h.Counters()
	require.NoError(l.t, err)
	return counters
}

// own returns the counters of this process's first device.
func (l *lab) own() efaemu.Counters { return l.counters(l.Self())[0] }
