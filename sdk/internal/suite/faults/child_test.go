//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

// child is a node in another process. It runs a service, and takes orders.
type child struct {
	*rig.Agent[contact, order, answer]
	contact
	t testing.TB
}

type verb string

const (
	// doConnect connects to order.To, and exercises the connection.
	doConnect verb = "connect"
	// doCrowd dials order.To order.Count times, and has one message echoed on each.
	doCrowd verb = "crowd"
	// doEcho has one more message echoed on each of those.
	doEcho verb = "echo"
	// doFlood starts to write without a pause, and answers once a write has landed.
	doFlood verb = "flood"
	// doOutcome waits for the flood to fail.
	doOutcome verb = "outcome"
	// doDone waits for the connection to end, and closes it.
	doDone verb = "done"
	// doChecksum sums the first order.Count bytes of the child's own window.
	doChecksum verb = "checksum"
	// doMeasure collects the garbage and gives a usage. doClock gives only its CPU.
	doMeasure verb = "measure"
	doClock   verb = "clock"
	// doReach and doExercise are the two halves of doConnect.
	doReach    verb = "reach"
	doExercise verb = "exercise"
	// doLoad runs order.Load on that connection.
	doLoad verb = "load"
	// doExpose and doExposeSlow give the token of a new window of order.Count bytes.
	doExpose     verb = "expose"
	doExposeSlow verb = "expose-slow"
	// doExposeMany gives those of order.Count small regions.
	doExposeMany verb = "expose-many"
	// doChatter starts to have messages echoed without a pause.
	doChatter verb = "chatter"
	// doExport describes the child's own window for a foreign peer.
	doExport verb = "export"
	// doReceive takes a message of any size with idleTag.
	doReceive verb = "receive"
	// doAttach attaches order.Tokens, and doDetach detaches them. doReadValues starts to read
	// them without a pause, until they are revoked: doOutcome waits for that.
	doAttach     verb = "attach"
	doDetach     verb = "detach"
	doReadValues verb = "read-values"
	// doInherit lists the sockets that a process of the child's would get.
	doInherit verb = "inherit"
	doStats   verb = "stats"
)

type order struct {
	Verb   verb
	Way    way         `json:",omitzero"`
	To     *contact    `json:",omitempty"`
	Tokens []sdk.Token `json:",omitempty"`
	Count  int
	Load   load
	Delay  time.Duration // of each page of a slow window
	// Limit, unless zero, is how long to try before answering with Stacks alone.
	Limit time.Duration
}

type answer struct {
	Err           string
	Lost, Revoked bool
	CRC           sdk.CRC
	Usage         usage
	Stacks, Text  string
	Toll          toll
	Stats         sdk.Stats
	Peers         []sdk.PeerStats
	Token         sdk.Token         `json:",omitzero"`
	Tokens        []sdk.Token       `json:",omitempty"`
	Foreign       sdk.ForeignWindow `json:",omitzero"`
}

// usage is what a child's process holds.
type usage struct {
	gauges
	Goroutines, Descriptors int
	// Own is the SDK's memory: the Go heap, the stacks and its buffers. Resident
	// includes the provider's.
	Own, Resident int64
	CPU           time.Duration
}

func spawn(t testing.TB, cfg config.Config, options ...rig.Option) *child {
	t.Helper()
	return spawnAt(t, cfg, "127.0.0.1:0", options...)
}

func spawnAt(t testing.TB, cfg config.Config, listen string, options ...rig.Option) *child {
	t.Helper()
	needLibrary(t)
	agent := rig.Meet[contact, order, answer](rig.Start(t, "node", append(options, rig.Timeout(hang), rig.Spec(cfg), rig.Args(listen))...))
	return &child{agent, agent.Card, t}
}

func (c *child) must(o order) answer {
	c.t.Helper()
	a := c.Ask(o)
	require.Empty(c.t, a.Err, "%v: %s", c, o.Verb)
	return a
}

func (c *child) connect(w way, to contact) {
	c.t.Helper()
	c.must(order{Verb: doConnect, Way: w, To: &to})
}

func (c *child) flood(w way, to contact) {
	c.t.Helper()
	c.connect(w, to)
	c.must(order{Verb: doFlood})
}

// requireFloodLost waits until the child has lost the peer that it floods.
func (c *child) requireFloodLost() {
	c.t.Helper()
	for _, v := range []verb{doOutcome, doDone} {
		a := c.Ask(order{Verb: v})
		require.True(c.t, a.Lost, "%s: %s", v, a.Err)
	}
}

func (c *child) measure() usage {
	c.t.Helper()
	return c.must(order{Verb: doMeasure}).Usage
}

func (u usage) hasPeers(want int) error {
	if u.Peers != want {
		return fmt.Errorf("the child has %d peers, not %d", u.Peers, want)
	}
	return nil
}

// requireBackTo waits until the child holds no more than it did before.
func (c *child) requireBackTo(before usage) {
	c.t.Helper()
	eventually(c.t, func() error {
		after := c.measure()
		if after.gauges != before.gauges || after.Goroutines > before.Goroutines || after.Descriptors > before.Descriptors {
			return fmt.Errorf("%v held %+v, and now holds %+v", c, before, after)
		}
		return nil
	})
}

// actor is the child's own side.
type actor struct {
	node    *sdk.Node
	service *service
	client  client
	crowd   []*sdk.Peer
	values  []*sdk.Remote
	flooded <-chan error
}

func playNode(parent *rig.Parent) error {
	cfg, err := rig.ReadSpec[config.Config](parent)
	if err != nil {
		return err
	}
	node, err := sdk.Open(context.Background(), cfg, sdk.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	a := &actor{node: node}
	if a.service, err = newService(node, cfg, parent.Args[1]); err != nil {
		return err
	}
	if err := rig.Serve(parent, a.service.contact, func(o order) (answer, error) { return a.attempt(o), nil }); err != nil {
		return err
	}
	return node.Close()
}

func (a *actor) attempt(o order) answer {
	var reply answer
	var limit <-chan time.Time
	if o.Limit > 0 {
		limit = time.After(o.Limit)
	}
	select {
	case err := <-background(func() error { return a.obey(o, &reply) }):
		if err != nil {
			reply.Err, reply.Lost, reply.Revoked = err.Error(), errors.Is(err, sdk.ErrPeerLost), errors.Is(err, sdk.ErrRevoked)
		}
		return reply
	case <-limit:
		stacks := make([]byte, 1<<20)
		return answer{Stacks: string(stacks[:runtime.Stack(stacks, true)])}
	}
}

// obey needs no deadline: the test has one on each answer.
func (a *actor) obey(o order, reply *answer) (err error) {
	ctx := context.Background()
	switch o.Verb {
	case doConnect:
		if a.client, err = o.Way.reach(ctx, a.node, *o.To); err != nil {
			return err
		}
		return a.client.exercise(ctx)
	case doReach:
		a.client, err = o.Way.reach(ctx, a.node, *o.To)
		return err
	case doExercise:
		// A message goes first, since only that is sent again if it is not acknowledged.
		return errors.Join(echoAll(ctx, []*sdk.Peer{a.client.Peer}), a.client.exercise(ctx))
	case doLoad:
		reply.Toll, err = o.Load.run(a.node, a.client)
		return err
	case doExpose:
		reply.Token, err = exposeFilled(a.node, o.Count)
		return err
	case doExposeMany:
		reply.Tokens = make([]sdk.Token, o.Count)
		for i := 0; i < o.Count && err == nil; i++ {
			reply.Tokens[i], err = exposeFilled(a.node, 64)
		}
		return err
	case doChatter:
		background(func() error { return chatter(a.client.Peer) })
		return nil
	case doExposeSlow:
		reply.Token, err = exposeSlow(a.node, o.Count, o.Delay)
		return err
	case doExport:
		reply.Foreign, _, err = a.service.window.Export()
		return err
	case doReceive:
		_, err = a.node.RecvPooled(ctx, idleTag)
		return err
	case doInherit:
		reply.Text, err = inherited()
		return err
	case doStats:
		reply.Stats = a.node.Stats()
		for _, peer := range a.node.Peers() {
			reply.Peers = append(reply.Peers, peer.Stats())
		}
		return nil
	case doAttach:
		a.values, err = a.client.AttachAll(ctx, o.Tokens)
		return err
	case doDetach:
		for _, remote := range a.values {
			remote.Detach()
		}
		return nil
	case doReadValues:
		a.flooded = background(func() error { return readValues(ctx, a.values) })
		return nil
	case doCrowd:
		if a.crowd, err = dialAll(ctx, a.node, o.To.Listen, o.Count); err != nil {
			return err
		}
		fallthrough
	case doEcho:
		return echoAll(ctx, a.crowd)
	case doFlood:
		landed, remote := make(chan error, 1), a.client.remote
		a.flooded = background(func() error { return flood(a.node, remote, landed) })
		return <-landed
	case doOutcome:
		return <-a.flooded
	case doDone:
		<-a.client.Done()
		return errors.Join(a.client.Err(), a.client.Close())
	case doChecksum:
		reply.CRC = sdk.Checksum(a.service.region.Bytes()[:o.Count])
		return nil
	case doMeasure:
		reply.Usage, err = measure(a.node)
		return err
	case doClock:
		reply.Usage.CPU = rig.CPUTime()
		return nil
	}
	return fmt.Errorf("unknown order %q", o.Verb)
}

func dialAll(ctx context.Context, node *sdk.Node, address string, count int) ([]*sdk.Peer, error) {
	const atOnce = 50
	peers, failures := make([]*sdk.Peer, count), make([]error, count)
	for first := 0; first < count; first += atOnce {
		var dialling sync.WaitGroup
		for i := first; i < min(first+atOnce, count); i++ {
			dialling.Go(func() { peers[i], failures[i] = node.Dial(ctx, address) })
		}
		dialling.Wait()
	}
	return peers, errors.Join(failures...)
}

func echoAll(ctx context.Context, peers []*sdk.Peer) error {
	words := func(i int) []byte { return fmt.Appendf(nil, "peer %d of process %d", i, os.Getpid()) }
	for i, peer := range peers {
		if err := peer.Send(ctx, echoTag, words(i)); err != nil {
			return err
		}
	}
	for i, peer := range peers {
		m, err := peer.Recv(ctx, replyTag, make([]byte, 64))
		if err != nil {
			return err
		}
		if string(m.Data) != string(words(i)) {
			return fmt.Errorf("%q came back as %q", words(i), m.Data)
		}
	}
	return nil
}

// A flood fills the first floodSize bytes of a window with floodByte. That is
// more than the sockets hold, so a suspended writer is stopped inside a write.
const (
	floodSize = 16 << 20
	floodByte = 0xf1
)

// flood keeps two writes under way until one fails. It sends the first result to landed.
func flood(node *sdk.Node, remote *sdk.Remote, landed chan<- error) error {
	source, err := node.Alloc(floodSize)
	if err != nil {
		landed <- err
		return err
	}
	defer source.Close()
	fill(source.Bytes(), floodByte)
	queue := node.NewQueue(2)
	defer queue.Close()

	ctx, write := context.Background(), remote.WriteOp(0, source.All(), 0)
	_, err = queue.Submit(ctx, write)
	for first := true; err == nil; first = false {
		var done [1]sdk.Completion
		if _, err = queue.Submit(ctx, write); err == nil {
			_, err = queue.Wait(ctx, done[:])
		}
		if err = errors.Join(err, done[0].Err); first {
			landed <- err
		}
	}
	return err
}

func measure(node *sdk.Node) (usage, error) {
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return usage{}, err
	}
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return usage{}, err
	}
	var size, resident int64
	_, err = fmt.Sscan(string(statm), &size, &resident)
	return usage{
		gauges: gaugesOf(node), Goroutines: runtime.NumGoroutine(), Descriptors: len(descriptors),
		Own:      int64(memory.HeapAlloc+memory.StackInuse) + node.Stats().RegisteredBytes,
		Resident: resident * int64(os.Getpagesize()),
	}, err
}
