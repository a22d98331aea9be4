package sdk_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// trial is one test on one fabric. It closes what its methods made, and then
// fails the test on whatever is left in a node.
type trial struct {
	*testing.T
	fabric
	ctx   context.Context
	abort context.CancelFunc

	// way is zero, and gpu nil, unless it uses a GPU.
	way
	gpu gpuUser

	nodes     []*sdk.Node
	called    []*sdk.Node // the second of each duo
	peers     []*sdk.Peer
	resources []io.Closer
	// afterNodes is closed once no node can touch it.
	afterNodes []io.Closer
	// losesPeer says that the test loses a peer with work in flight. Without an
	// endpoint of that peer's own to close, memory may then stay quarantined.
	losesPeer bool
}

// prepareTrial, unless nil, varies the trials of the test that is running.
var prepareTrial func(*trial)

func newTrial(t *testing.T, f fabric) *trial {
	c := &trial{T: t, fabric: f}
	c.ctx, c.abort = context.WithTimeout(context.Background(), scaled(1, time.Duration(2), 8)*hangLimit)
	before := c.violations()
	t.Cleanup(func() {
		defer c.abort()
		c.tearDown()
		assert.Equal(t, before, c.violations(), "the emulated device was misused")
	})
	if prepareTrial != nil {
		prepareTrial(c)
	}
	return c
}

func (c *trial) violations() efaemu.Violations {
	network := efaemu.Current()
	if network == nil {
		return efaemu.Violations{}
	}
	total, err := network.Total()
	require.NoError(c, err)
	if c.provider == config.EFA {
		total.Violations.MissingReceives = 0 // that fabric posts its own receives, late by design
	}
	return total.Violations
}

func (c *trial) mayQuarantine() bool { return c.losesPeer && c.dialled() != config.EndpointMsg }

func (c *trial) tearDown() {
	for _, resource := range slices.Backward(c.resources) {
		if err := resource.Close(); !c.mayQuarantine() || !errors.Is(err, sdk.ErrQuarantined) {
			assert.NoError(c, err, "closing a %T", resource)
		}
	}
	for _, node := range c.nodes {
		s := node.Stats()
		assert.Zero(c, s.Regions, "leaked regions")
		assert.Zero(c, s.Windows, "leaked windows")
		assert.Zero(c, s.Operations, "leaked operations")
	}
	for _, peer := range c.peers {
		assert.NoError(c, peer.Close())
	}
	for _, node := range c.nodes {
		assert.True(c, c.Failed() || c.comesTrue(func() bool { return node.Stats().Keys == 0 }), "leaked keys")
		// Where a device pins memory, the node's own buffers stay registered until it closes.
		if pins := slices.ContainsFunc(node.Stats().Devices, func(d sdk.DeviceStats) bool { return d.Device.PinsMemory }); !pins && !c.Failed() {
			assert.True(c, c.comesTrue(func() bool { return node.Stats().Registrations == 0 }), "leaked registrations")
		}
	}
	for _, node := range c.nodes {
		assert.NoError(c, node.Close())
		assert.Zero(c, node.Stats().Registrations, "registrations outlive the node")
		if !c.mayQuarantine() && !c.Failed() {
			assert.True(c, c.comesTrue(func() bool { return node.Stats().RegisteredBytes == 0 }), "registered memory outlives the node")
		}
	}
	for _, resource := range c.afterNodes {
		assert.NoError(c, resource.Close())
	}
}

// comesTrue polls a gauge, for which there is no event to wait on.
func (c *trial) comesTrue(condition func() bool) bool {
	for !condition() {
		if c.ctx.Err() != nil {
			return false
		}
		time.Sleep(500 * time.Microsecond)
	}
	return true
}

func (c *trial) until(what string, condition func() bool) {
	c.Helper()
	require.True(c, c.comesTrue(condition), "waiting until %s", what)
}

func (c *trial) untilOperations(node *sdk.Node, count int) {
	c.Helper()
	c.until("the operations are under way", func() bool { return node.Stats().Operations == count })
}

func (c *trial) untilHeld(node *sdk.Node, count int) {
	c.Helper()
	c.until("the messages have arrived", func() bool { return node.Stats().Held == count })
}

func (c *trial) untilClosed(done <-chan struct{}) {
	c.Helper()
	select {
	case <-done:
	case <-c.ctx.Done():
		c.Fatal("the wait did not end")
	}
}

// start runs f in the background. The result waits for it.
func (c *trial) start(f func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return sync.OnceValue(func() error { return <-done })
}

// together runs count goroutines, and fails the test with the first error among them.
func (c *trial) together(count int, f func(i int) error) {
	c.Helper()
	var group sync.WaitGroup
	errs := make(chan error, count)
	for i := range count {
		group.Go(func() {
			if err := f(i); err != nil {
				errs <- err
				c.abort()
			}
		})
	}
	group.Wait()
	close(errs)
	require.NoError(c, <-errs)
}

// briefly returns a context for a call that must not end by itself. A loaded
// machine can only make that easier.
func (c *trial) briefly() context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, 20*time.Millisecond)
	c.Cleanup(cancel)
	return ctx
}

func (c *trial) cancelled() context.Context {
	ctx, cancel := context.WithCancel(c.ctx)
	cancel()
	return ctx
}

func (c *trial) open(options ...sdk.Option) *sdk.Node {
	c.Helper()
	return c.openWith(c.config(), options...)
}

func (c *trial) openWith(cfg config.Config, options ...sdk.Option) *sdk.Node {
	c.Helper()
	node, err := sdk.Open(c.ctx, cfg, options...)
	require.NoError(c, err)
	c.nodes = append(c.nodes, node)
	return node
}

func (c *trial) listen(node *sdk.Node, options ...sdk.ConnOption) *sdk.Listener {
	c.Helper()
	listener, err := node.Listen("127.0.0.1:0", options...)
	require.NoError(c, err)
	c.resources = append(c.resources, listener)
	return listener
}

func (c *trial) dial(node *sdk.Node, address string, options ...sdk.ConnOption) *sdk.Peer {
	c.Helper()
	return c.keepPeer(node.Dial(c.ctx, address, options...))
}

func (c *trial) keepPeer(peer *sdk.Peer, err error) *sdk.Peer {
	c.Helper()
	require.NoError(c, err)
	c.peers = append(c.peers, peer)
	return peer
}

// duo is two connected nodes. toB is a's peer, and toA is b's. Node b owns the windows.
type duo struct {
	a, b     *sdk.Node
	toB, toA *sdk.Peer
}

func (c *trial) connect(a, b *sdk.Node, options ...sdk.ConnOption) duo {
	c.Helper()
	c.called = append(c.called, b)
	listener := c.listen(b, options...)
	toB := c.dial(a, listener.Addr().String(), options...)
	return duo{a, b, toB, c.keepPeer(listener.Accept(c.ctx))}
}

func (c *trial) duo(options ...sdk.Option) duo {
	c.Helper()
	return c.connect(c.open(options...), c.open(options...))
}

func (c *trial) keepRegion(region *sdk.Region, err error) *sdk.Region {
	c.Helper()
	require.NoError(c, err)
	c.resources = append(c.resources, region)
	return region
}

func (c *trial) expose(region *sdk.Region, rights sdk.Rights) *sdk.Window {
	c.Helper()
	window, err := region.Expose(0, region.Len(), rights)
	require.NoError(c, err)
	return window
}

func (c *trial) attach(peer *sdk.Peer, token sdk.Token) *sdk.Remote {
	c.Helper()
	remote, err := peer.Attach(c.ctx, token)
	require.NoError(c, err)
	return remote
}

// share gives a all of a new region of b's, to read and write.
func (c *trial) share(d duo, size int) (*sdk.Window, *sdk.Remote) {
	c.Helper()
	window := c.expose(c.alloc(d.b, size), sdk.ReadWrite)
	return window, c.attach(d.toB, window.Token())
}

func (c *trial) queue(node *sdk.Node, depth int, options ...sdk.QueueOption) *sdk.Queue {
	queue := node.NewQueue(depth, options...)
	c.resources = append(c.resources, queue)
	return queue
}

func (c *trial) submit(queue *sdk.Queue, ops ...sdk.Op) {
	c.Helper()
	taken, err := queue.Submit(c.ctx, ops...)
	require.NoError(c, err)
	require.Equal(c, len(ops), taken)
}

// collect takes count completions, of which no two may have one ID.
func (c *trial) collect(queue *sdk.Queue, count int) map[sdk.OpID]sdk.Completion {
	c.Helper()
	byID, batch := make(map[sdk.OpID]sdk.Completion), make([]sdk.Completion, 32)
	for len(byID) < count {
		n, err := queue.Wait(c.ctx, batch[:min(len(batch), count-len(byID))])
		require.NoError(c, err, "after %d of %d completions", len(byID), count)
		for _, completion := range batch[:n] {
			_, again := byID[completion.ID]
			require.False(c, again, "operation %d completed twice", completion.ID)
			byID[completion.ID] = completion
		}
	}
	return byID
}

// succeed is collect, for operations that must not fail.
func (c *trial) succeed(queue *sdk.Queue, count int) map[sdk.OpID]sdk.Completion {
	c.Helper()
	byID := c.collect(queue, count)
	for id, completion := range byID {
		require.NoError(c, completion.Err, "operation %d", id)
	}
	return byID
}

func (c *trial) send(peer *sdk.Peer, tag sdk.Tag, payload []byte) {
	c.Helper()
	require.NoError(c, peer.Send(c.ctx, tag, payload))
}

// expect receives the peer's next message with this tag, which must be want.
func (c *trial) expect(peer *sdk.Peer, tag sdk.Tag, want []byte) {
	c.Helper()
	message, err := peer.Recv(c.ctx, tag, make([]byte, len(want)+1))
	require.NoError(c, err)
	c.same(want, message.Data)
}

// exchange passes a message each way, which shows that the connection works.
func (c *trial) exchange(d duo) {
	c.Helper()
	const tag = 0xec40
	c.send(d.toB, tag, []byte("ping"))
	c.expect(d.toA, tag, []byte("ping"))
	c.send(d.toA, tag, []byte("pong"))
	c.expect(d.toB, tag, []byte("pong"))
}

// refused checks for an *OpError with this cause, from an operation that never started.
func (c *trial) refused(err, cause error) {
	c.Helper()
	require.ErrorIs(c, err, cause)
	require.NotErrorIs(c, err, sdk.ErrOutcomeUnknown)
	require.ErrorAs(c, err, new(*sdk.OpError))
}

// errorOf drops a call's first result.
func errorOf[T any](_ T, err error) error { return err }
