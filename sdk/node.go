package sdk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

// Node is one process's presence on the fabric. It owns the devices, the peers
// and the registered memory. Make one with [Open].
type Node struct {
	cfg         config.Config
	options     nodeOptions
	log         *slog.Logger
	incarnation wire.Incarnation
	transports  []*transport // in order of preference
	memory      memory.Registry
	crc         *checksum.Pool[*chunk]
	limits      limits
	reserve     descriptor.Reserve
	sleepers    atomic.Int32 // waiting goroutines that have stopped polling
	warnedAt    atomic.Int64 // by now, of running out of descriptors

	// publishing serializes opening the ports for peers by address. It is taken before mu.
	publishing   sync.Mutex
	contactPorts map[string]uint16 // by what was listened on

	// setup serializes opening and closing devices. It is taken before a
	// device's progress lock.
	setup   sync.Mutex
	devices [maxDevices]*device // an entry is set before its bit in opened
	opened  atomic.Uint64       // a deviceSet
	dirty   atomic.Uint64       // the devices with work to post; changed under mu

	life      context.Context // ends once every peer has
	endLife   context.CancelFunc
	ticking   sync.WaitGroup
	closeOnce sync.Once
	closeErr  error

	mu          sync.Mutex
	closing     bool          // no new operations or peers
	closed      bool          // no device is driven any more
	unreachable bool          // every endpoint is closed, and no peer can touch memory
	watchers    chan struct{} // see changed
	woke        bool          // a parked goroutine was woken since a step last looked

	ticker
	tickList list.List[*Peer] // for the next tick to look at
	roundAt  time.Duration    // when a tick last looked at them all
	beatAt   time.Duration    // when one must again, for a heartbeat
	dueAt    time.Duration    // or for anything else
	trimAt   time.Duration

	peers      map[wire.ConnID]*Peer
	added      map[addedKey]*Peer
	contacting map[wire.Incarnation]*contacting
	foreign    map[string]*Peer
	ending     map[*Peer]struct{} // ended, and not yet released
	serial     uint64             // counts peers, windows, operations and large messages
	greeting   wire.Secret        // zero until Address is called
	greeters   int                // greetings being answered
	listeners  map[*Listener]struct{}
	queues     map[*Queue]struct{}
	windows    map[wire.WindowID]*Window

	posted     matching.Posted[*op]
	unexpected matching.Held[*inbound]
	arrivals   uint64
	asking     map[*Peer]struct{} // the peers that are told what receives want
	anyOps     list.List[*op]     // receives from any peer
	stale      list.List[*op]     // ended, with chunks that the fabric still has
	deferred   list.List[*op]     // waiting for stale operations

	departed   list.List[*Peer] // ended, with messages held
	leftBehind int              // the memory of those

	atomics     atomicHome
	quarantine  quarantine
	aborted     bool // Close has begun
	cutShort    bool // a message that Send had accepted has been lost since
	undelivered int  // peers that lost such a message, and that the application has not closed
	stats       Stats
	counts      opCounts

	packets, scraps      *memory.Pool
	bounces              bouncePools
	spareOps             list.Spare[op]
	spareChunks          list.Spare[chunk]
	sparePackets         list.Spare[packet]
	spareInbound         list.Spare[inbound]
	spareRendezvousSends list.Spare[rendezvousSend]
}

// Open makes a node on the providers that cfg lists. Those that this host
// lacks are logged and passed over; if none is left, the error is a
// [*provider.Error] that says why for each. The context bounds only the call.
//
// Open does not read the environment: get cfg from [config.Load] or
// [config.FromEnv] to let WEFT_* variables apply.
func Open(ctx context.Context, cfg config.Config, options ...Option) (*Node, error) {
	o, err := newNodeOptions(options)
	if err = errors.Join(err, ctx.Err(), cfg.Validate()); err != nil {
		return nil, opError("open", "", err)
	}
	n := newNode(cfg.WithDefaults(), o)
	if err := n.selectTransports(); err != nil {
		n.drainLibraryLog()
		return nil, errors.Join(opError("open", "", err), n.Close())
	}
	n.ticking.Go(n.runTicker)
	return n, nil
}

func newNode(cfg config.Config, o nodeOptions) *Node {
	n := &Node{
		cfg:          cfg,
		options:      o,
		log:          o.logger,
		incarnation:  wire.Incarnation(wire.Random()),
		limits:       newLimits(time.Duration(cfg.PeerTimeout)),
		contactPorts: make(map[string]uint16),
		ticker:       newTicker(time.Duration(cfg.PeerTimeout)),
		peers:        make(map[wire.ConnID]*Peer),
		added:        make(map[addedKey]*Peer),
		contacting:   make(map[wire.Incarnation]*contacting),
		foreign:      make(map[string]*Peer),
		ending:       make(map[*Peer]struct{}),
		listeners:    make(map[*Listener]struct{}),
		queues:       make(map[*Queue]struct{}),
		windows:      make(map[wire.WindowID]*Window),
		asking:       make(map[*Peer]struct{}),
	}
	n.life, n.endLife = context.WithCancel(context.Background())
	n.reserve.Fill()
	if n.log == nil {
		n.log = slog.New(slog.DiscardHandler)
	}
	processors.Store(int32(runtime.GOMAXPROCS(0)))
	n.crc = checksum.NewPool(n.summed)
	n.packets = n.memory.NewPool(wire.MaxPacket, 16, nil)
	n.bounces = newBouncePools(&n.memory)
	n.scraps = n.memory.NewPool(scrapSize, 256, nil)
	return n
}

// Provider returns the first provider of the configuration that this host can
// use. A peer that lacks it gets a later one: see [Peer.Provider].
func (n *Node) Provider() config.Provider { return n.transports[0].Provider }

// Devices returns the devices that the node has opened. On tcp with neither
// bind nor interfaces set, a device opens when a connection first uses it.
func (n *Node) Devices() []provider.Device {
	var devices []provider.Device
	for d := range n.each(n.allDevices()) {
		devices = append(devices, d.info)
	}
	return devices
}

// Peers returns the peers that are connected now, oldest first.
func (n *Node) Peers() []*Peer {
	n.mu.Lock()
	peers := slices.DeleteFunc(slices.Collect(maps.Values(n.peers)), func(p *Peer) bool { return !p.established })
	n.mu.Unlock()
	slices.SortFunc(peers, func(a, b *Peer) int { return cmp.Compare(a.source&^matching.Private, b.source&^matching.Private) })
	return peers
}

func (n *Node) peerTimeout() time.Duration { return time.Duration(n.cfg.PeerTimeout) }

// patience bounds a wait that only a stuck provider or a misbehaving peer can
// make long: by then a silent peer has been dropped and its links closed.
func (n *Node) patience() time.Duration { return 2*n.peerTimeout() + time.Second }

// unlock releases mu and posts what was queued under it.
func (n *Node) unlock() {
	n.changed()
	n.mu.Unlock()
	n.flush()
}

// unlockLater releases mu and leaves the posting to the devices' goroutines.
// It is for callers that must never enter the provider.
func (n *Node) unlockLater() {
	n.changed()
	n.mu.Unlock()
	n.wakeBackground(deviceSet(n.dirty.Load()))
}

// changed wakes whoever is in waitUntil, and the ticker if it is needed. It needs mu.
func (n *Node) changed() {
	if n.idle && n.hasTimers() {
		n.advance()
		n.rewind(0)
	}
	if n.watchers != nil {
		close(n.watchers)
		n.watchers = nil
	}
}

// waitUntil blocks until done, which is called under mu, returns true. It is
// for closing and draining, not for the data path.
func (n *Node) waitUntil(ctx context.Context, done func() bool) error {
	for first := true; ; first = false {
		n.mu.Lock()
		if done() {
			n.mu.Unlock()
			return nil
		}
		if n.watchers == nil {
			n.watchers = make(chan struct{})
		}
		changed := n.watchers
		n.mu.Unlock()
		if first {
			n.wakeBackground(n.allDevices())
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// waitAtMost is waitUntil with a time limit, and reports whether done came true.
func (n *Node) waitAtMost(limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return n.waitUntil(ctx, done) == nil
}
