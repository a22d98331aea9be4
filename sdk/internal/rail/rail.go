// Package rail drives one device: it owns the device's lock, its contexts, its receive and
// bounce buffers, and the links that peers have over it. It knows of packets only their header.
//
// The rail's lock is held by whoever posts and polls, who takes each peer's lock in turn. Links and
// their posts are under their peer's lock. Whoever holds that puts a link in the rail's inbox, which needs none.
package rail

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

const (
	// MaxRails is the most that a node opens.
	MaxRails = 64
	// defaultInFlight caps the default of max_in_flight, since each chunk in
	// flight pins its memory and may hold a bounce buffer.
	defaultInFlight = 512
)

// Host is the node, as a rail sees it. It is called under the rail's lock alone.
type Host interface {
	// Link returns the link that a packet or a request to connect names, or nil.
	Link(conn wire.ConnID, index int) *Link
	// Greeted takes a Greet packet, and reports whether it was of any use.
	Greeted(r *Rail, body []byte) bool
	// Starved follows a connection that there is no descriptor for. It turns away those that
	// wait at listener, and reports whether none is left.
	Starved(listener descriptor.Socket, cause error) bool
}

// Config is what it takes to make a rail.
type Config struct {
	// Index numbers it among the node's.
	Index    int
	Info     provider.Device
	Device   device.Device
	Host     Host
	Table    *op.Table
	Registry *memory.Registry
	// MaxInFlight and ProgressDeadline are the configuration's.
	MaxInFlight      int
	ProgressDeadline time.Duration
}

// endpointState is the life of a rail's endpoints.
type endpointState uint8

const (
	serving  endpointState = iota
	renewing               // the shared one is closed, and about to be replaced
	shut
)

// Rail is a device, and the node's state for it. Its exported fields never change.
type Rail struct {
	Config
	*device.Capabilities
	Bit op.Rails
	// Domain is the device as local memory knows it.
	Domain *memory.Domain
	// PacketSize is the largest packet that it carries.
	PacketSize int

	inbox   atomic.Pointer[Link] // a stack of the links that have become ready
	backlog atomic.Bool          // links in ready can post now
	stalled atomic.Bool          // links in ready wait to try again
	load    load
	moved   atomic.Uint64 // bytes of RMA
	dropped atomic.Uint64 // packets
	untidy  atomic.Bool
	pools   pools
	roster  roster
	sockets sockets
	fencing sync.Mutex // taken before mu

	mu     sync.Mutex
	state  endpointState
	broken error // why the endpoint could not be replaced
	slots  slots
	batch  batch
	ready  list.List[*Link]
	links  list.List[*Link]      // that are open and not yet retired
	owners map[device.Link]*Link // of those, the ones with an endpoint of their own

	refill    []*slot // receives to post
	resting   []*slot // receives that failed, to be posted at the next tick
	faults    int     // failed receives since the last good one
	wideLinks int     // whose receives are not narrow
	faulted   []*Link // to reconnect at the end of the step
	parting   []parting
	claims    []*Claim
	writers   []*Link // that were closed with their peer inside a write
}

// New makes a rail with its receives posted, since a peer may send as soon as it has
// the name. It takes over the device, and closes that if it fails.
func New(c Config) (*Rail, error) {
	r := &Rail{
		Config: c, Capabilities: c.Device.Capabilities(), Bit: 1 << c.Index,
		Domain: &memory.Domain{Registrar: c.Device, Index: c.Index, Name: c.Info.Name}, owners: make(map[device.Link]*Link),
	}
	r.batch.calls = make([]device.Post, 0, device.MaxBatch)
	r.PacketSize = min(r.Packet, r.MaxMessage, wire.MaxPacket)
	if r.MaxInFlight == 0 {
		r.MaxInFlight = min(r.TransmitDepth, defaultInFlight)
	}
	r.MaxInFlight = min(r.MaxInFlight, cmp.Or(r.MaxChunks, r.Contexts/2)) // the rest is for receives and packets
	r.pools = newPools(c.Registry, r.Domain, r.PacketSize, r.WidePacket)

	var err error
	if r.PacketSize < wire.MinPacket {
		err = fmt.Errorf("its messages hold %d bytes, and Weft needs %d", r.PacketSize, wire.MinPacket)
	} else if r.Pins {
		err = c.Registry.AddDevice(r.Domain)
	}
	if err == nil && r.Shared {
		err = r.addReceives(nil)
	}
	if err != nil {
		_, closeErr := r.Close()
		return nil, errors.Join(err, closeErr)
	}
	for range len(r.refill)/device.MaxBatch + 1 {
		r.step(false)
	}
	return r, nil
}

// Close closes the device, whose links are all down and which nobody drives any more. It
// reports whether a peer can still reach memory.
func (r *Rail) Close() (reachable bool, err error) {
	r.Table.Scheduler.Lock(&r.mu)
	defer r.mu.Unlock()
	if r.Shared && r.Hardware && r.UsesIP {
		// ofi_rxm posts to a connection that it has just freed if a receive is unread when it closes.
		r.drain()
	}
	r.state = shut
	r.Registry.RemoveDevice(r.Domain)
	err = r.Device.Close()
	flying := r.slots.flying()
	for _, s := range flying {
		r.hold(s.link.owner)
		r.finish(s, op.ErrClosed)
	}
	r.letGo()
	r.pools.close()
	return slices.ContainsFunc(r.writers, (*Link).Writing), err
}

// Exclusively runs f under the rail's lock, unless the device is closed, and reports whether it did.
func (r *Rail) Exclusively(f func()) bool {
	r.Table.Scheduler.Lock(&r.mu)
	open := r.state != shut
	if open {
		f()
	}
	r.Table.Driver.Wake(r.unlock() | r.Bit)
	return open
}

// unlock returns the other rails that were given work under the lock.
func (r *Rail) unlock() op.Rails {
	r.letGo()
	marked := r.batch.marked &^ r.Bit
	r.batch.marked = 0
	r.mu.Unlock()
	return marked
}

// Dirty reports whether a link has something to post now.
func (r *Rail) Dirty() bool { return r.inbox.Load() != nil || r.backlog.Load() }

// Stalled reports whether a link waits to try again.
func (r *Rail) Stalled() bool { return r.stalled.Load() }

// Stats returns the bytes of RMA that have moved, and the packets that were malformed or came from no peer.
func (r *Rail) Stats() (moved, dropped uint64) { return r.moved.Load(), r.dropped.Load() }

// CountServed adds the bytes of served transfers whose answers came over the rail. It needs the rail's lock.
func (r *Rail) CountServed(bytes int) { r.batch.moved += uint64(bytes) }

// InFlight returns the number of chunks on links that are up.
func (r *Rail) InFlight() int {
	chunks, _ := r.load.read()
	return chunks
}

// load is a rail's RMA in one word: the chunks on links that are up, and the bytes of those on all links.
type load struct{ word atomic.Int64 }

const chunkShift = 40

func (l *load) add(chunks, bytes int) { l.word.Add(int64(chunks)<<chunkShift + int64(bytes)) }

func (l *load) read() (chunks, bytes int) {
	word := l.word.Load()
	return int(word >> chunkShift), int(word & (1<<chunkShift - 1))
}
