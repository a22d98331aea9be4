package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/provider"
)

// onDevices has a node run on a scheduler, which may be nil, and on devices that are open already.
func onDevices[D device.Device](s sched.Scheduler, devices ...D) sdk.Option {
	capabilities := devices[0].Capabilities()
	t := &connect.Transport{Choice: provider.Choice{Provider: config.Other("sim"), Endpoint: config.EndpointRDM}, Traits: capabilities.Traits}
	if !capabilities.Shared {
		t.Endpoint = config.EndpointMsg
	}
	byName := make(map[string]D)
	for i, d := range devices {
		info := provider.Device{Provider: t.Provider, Endpoint: t.Endpoint, Name: fmt.Sprint("sim", i), PinsMemory: capabilities.Pins}
		t.Devices, byName[info.Name] = append(t.Devices, info), d
	}
	t.Open = func(info provider.Device, _ uint16) (device.Device, error) { return byName[info.Name], nil }
	return func(o *engine.Options) { o.Scheduler, o.Transports = s, []*connect.Transport{t} }
}

// node is a process with one sdk.Node.
type node struct {
	*sdk.Node
	engine  *engine.Node
	run     *run
	index   int
	process *sim.Process
	devices []*sim.Device
	peers   []*sdk.Peer // by their nodes' indices
	regions []*sdk.Region
	// restingBytes is its registered memory before any work.
	restingBytes int64
	// doomed says that its peers are right to lose it, and it them.
	doomed bool
}

func (n *node) String() string { return n.process.Name }

func (r *run) open(index int) *node {
	n := &node{run: r, index: index, process: r.NewProcess(string(rune('A' + index))), peers: make([]*sdk.Peer, r.Nodes)}
	n.process.Cores = r.Cores
	for range r.Rails {
		n.devices = append(n.devices, r.network.NewDevice(n.process, r.Conditions))
	}
	options := []sdk.Option{onDevices(n.process, n.devices...), sdk.WithCredit(r.Credit, credit.MinBytes)}
	options = append(options, func(o *engine.Options) { o.Opened = func(e *engine.Node) { n.engine = e } })
	if r.lonely {
		options = append(options, func(o *engine.Options) {
			var other engine.Options
			onDevices(n.process, r.network.NewDevice(n.process, r.Conditions))(&other)
			t, open := other.Transports[0], other.Transports[0].Open
			info := t.Devices[0]
			t.Open = func(_ provider.Device, port uint16) (device.Device, error) { return open(info, port) }
			t.Scope, t.Devices[0].Name, o.Transports = n.process.Name, "lonely", append(o.Transports, t)
		})
	}
	if r.log != nil {
		stamp := func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Duration(a.Key, r.Elapsed())
			}
			return a
		}
		options = append(options, sdk.WithLogger(slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{ReplaceAttr: stamp})).With("node", n.process.Name)))
	}
	timeout := peerTimeout
	if index < len(r.timeouts) {
		timeout = r.timeouts[index]
	}
	var err error
	n.Node, err = sdk.Open(r.ctx, config.Config{PeerTimeout: config.Duration(timeout)}, options...)
	r.must(err, "open")
	return n
}

// connect opens the nodes, and joins each to every other.
func (r *run) connect() {
	for i := range r.Nodes {
		r.nodes = append(r.nodes, r.open(i))
	}
	if r.Dialled {
		r.dial()
	} else {
		r.greet()
	}
	r.work.Wait(r.main, sched.Forever)
	for _, n := range r.nodes {
		n.restingBytes = n.Stats().RegisteredBytes
	}
}

// dial leaves each pair a control connection, over their first devices' cables.
func (r *run) dial() {
	shake := func(n, other *node, side func(context.Context, net.Conn) (*peer.Peer, error), conn net.Conn) {
		r.spawn(n, func() {
			p, err := side(r.ctx, conn)
			r.must(err, "shake hands")
			n.peers[other.index] = p.Handle.(*sdk.Peer)
		})
	}
	for i, caller := range r.nodes {
		for _, called := range r.nodes[:i] {
			near, far := caller.devices[0].Pipe(called.devices[0])
			shake(caller, called, caller.engine.CallOver, near)
			shake(called, caller, called.engine.AnswerOver, far)
		}
	}
}

// greet has all add each other at about the same time, so that greetings cross.
func (r *run) greet() {
	var addresses []sdk.Address
	for _, n := range r.nodes {
		address, err := n.Address()
		r.must(err, "address")
		addresses = append(addresses, address)
	}
	for _, n := range r.nodes {
		for i, address := range addresses {
			if i != n.index {
				r.spawn(n, func() {
					n.process.Sleep(r.soon() / 4)
					var err error
					n.peers[i], err = n.AddPeer(context.Background(), address)
					r.must(err, "add a peer")
				})
			}
		}
	}
}

func (n *node) shut() {
	if err := n.Close(); !errors.Is(err, sdk.ErrUndelivered) {
		n.run.must(err, "close a node")
	}
}

// keyLife is how long the buffer of a large message may keep its key.
const keyLife = 15 * time.Second

// close closes everything, and checks that nothing is left. The world checks that for goroutines.
func (r *run) close() {
	r.over = true
	stranded := r.Trouble == railLoss || r.Trouble.fatal()
	for _, n := range r.nodes {
		for _, region := range n.regions {
			if err := region.Close(); !stranded || !errors.Is(err, sdk.ErrQuarantined) {
				r.must(err, "close a region")
			}
		}
		s := n.Stats()
		r.require(s.Regions+s.Windows+s.Operations == 0, "%v holds %+v", n, s)
	}
	if !stranded && r.Chance(0.1) { // the wait is dear
		for _, n := range r.nodes {
			r.require(r.eventually(keyLife, func() bool { return n.Stats().Keys == 0 }), "%v leaks keys", n)
			// A link with an endpoint of its own keeps its wide receives.
			trimmed := func() bool { return !r.profile.Shared || n.Stats().RegisteredBytes < n.restingBytes+rail.MaxBounce }
			r.require(r.eventually(keyLife, trimmed), "%v leaks buffers: %d bytes are registered, and %d were at first", n, n.Stats().RegisteredBytes, n.restingBytes)
		}
	}
	for _, n := range r.nodes {
		r.spawn(n, n.shut)
	}
	r.work.Wait(r.main, sched.Forever)
	for _, n := range r.nodes {
		freed := func() bool {
			s := n.Stats()
			return s.RegisteredBytes+s.QuarantinedBytes == 0 && s.Peers+s.Operations == 0
		}
		r.require(r.eventually(peerTimeout, freed), "%v is closed, and holds %+v", n, n.Stats())
	}
}
