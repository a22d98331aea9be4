package sdk

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

const (
	maxDevices = 64
	// defaultInFlight caps the default of max_in_flight, since each chunk in
	// flight pins its memory and may hold a bounce buffer.
	defaultInFlight = 512
)

// deviceSet has one bit for each of a node's devices.
type deviceSet uint64

func (n *Node) allDevices() deviceSet { return deviceSet(n.opened.Load()) }

func (n *Node) each(set deviceSet) iter.Seq[*device] {
	return func(yield func(*device) bool) {
		for rest := set; rest != 0 && yield(n.devices[bits.TrailingZeros64(uint64(rest))]); {
			rest &= rest - 1
		}
	}
}

// device is a worker, and the node's state for it.
type device struct {
	node        *Node
	transport   *transport
	traits      traits.Traits
	info        provider.Device
	worker      *ofi.Worker
	bit         deviceSet
	shared      bool // all its links use one endpoint
	packetSize  int
	maxInFlight int
	background  sync.WaitGroup
	fencing     sync.Mutex // taken before the progress lock

	claimed     atomic.Bool   // a waiting goroutine is polling
	handoff     atomic.Bool   // a goroutine has parked, counting on that one
	driven      atomic.Bool   // a waiting goroutine has polled lately
	flushed     atomic.Bool   // a goroutine that does not wait has posted lately
	wakeAsked   atomic.Bool   // the background goroutine is asked to take over
	parked      atomic.Bool   // it sleeps on the provider's descriptors
	beatsSlowly atomic.Bool   // it has slowBeatPeers links or more, as of the last tick
	spinning    atomic.Bool   // it polls
	stopping    atomic.Bool   // it is asked to end
	expects     atomic.Bool   // RMA is in flight, so a completion should come soon
	stalled     atomic.Bool   // a link waits to try again after EAGAIN
	quickest    atomic.Int64  // the shortest step seen, in nanoseconds
	misses      atomic.Uint32 // spins in a row that found nothing
	steps       atomic.Uint32 // counts steps, to pace the reading of events
	surveyedAt  atomic.Int64  // by now
	pollBudget  pollBudget

	// progress is held by whoever posts and polls, and guards these fields.
	progress  sync.Mutex
	shut      bool
	renewed   bool  // the shared endpoint is closed, and about to be replaced
	broken    error // why it could not be
	batch     []*post
	faulted   []*link // to reconnect at the end of the step
	refill    []*post // receives to post
	endpoints map[*ofi.Endpoint]*link

	// Under Node.mu.
	posts    []*post // by slot
	free     []*post
	ready    list.List[*link] // links with something to post
	receives *memory.Pool
	resting  []*post // receives that failed, to be posted at the next tick
	parting  []parting
	origins  map[netip.AddrPort]netip.AddrPort // from the far end of an incoming connection to that node's port
	tidying  bool
	faults   int // failed receives since the last good one
	links    int // that are not down
	pins     int // see pin
	renewing bool
	inFlight int    // chunks of RMA on links that are up
	pending  int    // bytes of the chunks on all links, those that are down included
	orphans  int    // posts on links that are down and cannot be closed
	bytes    uint64 // moved by RMA
}

// openDevice needs Node.setup.
func (n *Node) openDevice(t *transport, info provider.Device, source ofi.Source) (*device, error) {
	index := bits.Len64(n.opened.Load())
	if index == maxDevices {
		return nil, fmt.Errorf("a node opens at most %d devices", maxDevices)
	}
	if n.closed {
		return nil, ErrClosed
	}
	w, err := ofi.Open(index, t.Provider, t.Endpoint, source)
	if err != nil {
		return nil, err
	}
	d := &device{
		node: n, transport: t, traits: t.traits, info: info, worker: w, bit: 1 << index, shared: w.Shared() != nil,
		packetSize:  min(t.traits.Packet, w.MaxMessage(), wire.MaxPacket),
		maxInFlight: n.cfg.MaxInFlight,
		endpoints:   make(map[*ofi.Endpoint]*link),
	}
	if d.maxInFlight == 0 {
		d.maxInFlight = min(w.TransmitDepth(), defaultInFlight)
	}
	d.maxInFlight = min(d.maxInFlight, w.Contexts()/2) // the rest is for receives and packets
	d.receives = n.memory.NewPool(d.packetSize, 32, w)
	if d.packetSize < wire.MinPacket {
		err = fmt.Errorf("its messages hold %d bytes, and Weft needs %d", d.packetSize, wire.MinPacket)
	} else if err = n.memory.AddDevice(w); err == nil && w.Shared() != nil {
		n.mu.Lock()
		_, err = d.addReceives(nil, w.Shared())
		n.mu.Unlock()
	}
	if err != nil {
		n.memory.RemoveDevice(w)
		err = errors.Join(err, w.Close())
		d.receives.Close()
		return nil, err
	}

	n.devices[index] = d
	n.opened.Or(uint64(d.bit))
	threads := n.cfg.CRCPoolThreads
	if threads == 0 {
		threads = 2 * (index + 1)
	}
	n.crc.SetLimit(threads)
	d.quickest.Store(int64(time.Second))
	// A peer may send as soon as it has the name, so the receives are posted first.
	d.progress.Lock()
	for range len(d.refill)/ofi.MaxBatch + 1 {
		d.step(false)
	}
	d.progress.Unlock()
	d.background.Go(d.runBackground)
	return d, nil
}

// close needs Node.setup. Every link is down by now.
func (d *device) close() error {
	d.stopping.Store(true)
	d.worker.Interrupt()
	d.background.Wait()

	d.progress.Lock()
	defer d.progress.Unlock()
	if d.shared && d.traits.Hardware && d.traits.UsesIP {
		// ofi_rxm posts to a connection that it has just freed if a receive is unread when it closes.
		d.drain()
	}
	d.shut = true
	d.node.memory.RemoveDevice(d.worker)
	err := d.worker.Close()

	d.node.mu.Lock()
	defer d.node.mu.Unlock()
	if d.traits.OutlivesClose && d.orphans > 0 {
		return err
	}
	for _, p := range d.posts {
		if p.state == postFlying && p.kind != postReceive {
			d.finish(p, ErrClosed)
		}
	}
	d.receives.Close()
	return err
}

// exclusively runs f under the progress lock, unless the device is closed.
func (d *device) exclusively(f func()) bool {
	d.progress.Lock()
	open := !d.shut
	if open {
		f()
	}
	d.progress.Unlock()
	d.node.wakeBackground(d.bit | deviceSet(d.node.dirty.Load()))
	return open
}
