// Package connect takes two nodes from an address to agreed terms: by Dial and Listen, by
// AddPeer, or toward a program that is not Weft. It opens the rails that those need.
//
// Node.setup serializes opening and closing devices, and comes before a rail's lock. Node.mu guards
// the tables of connections, and comes after a rail's lock and before a peer's.
package connect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/progress"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// warnEvery paces the log of a process that stays out of descriptors.
const warnEvery = 10 * time.Second

// Node is a node's side of all its connections. Its exported fields never change.
type Node struct {
	*peer.Table
	Config      config.Config
	Incarnation wire.Incarnation
	Credit      credit.Amount
	Registry    *memory.Registry
	Rails       *progress.Driver
	// Opened follows the opening of a rail.
	Opened func(*rail.Rail)

	transports []*Transport // in order of preference
	reserve    descriptor.Reserve
	warnedAt   atomic.Int64 // by the scheduler, of running out of descriptors

	// publishing serializes opening the ports for peers by address. It is taken before mu.
	publishing   sync.Mutex
	contactPorts map[string]uint16 // by what was listened on
	localContact *Listener

	setup  sync.Mutex
	closed bool // no rail opens any more

	mu         sync.Mutex
	added      map[addedKey]*added
	contacting map[wire.Incarnation]*contacting
	foreign    map[string]*peer.Peer
	listeners  map[*Listener]struct{}
	greeting   wire.Secret // zero until Address is called
	greeters   int         // greetings being answered
}

// Init readies a node whose exported fields are set.
func (n *Node) Init() {
	n.contactPorts, n.listeners = make(map[string]uint16), make(map[*Listener]struct{})
	n.added, n.contacting, n.foreign = make(map[addedKey]*added), make(map[wire.Incarnation]*contacting), make(map[string]*peer.Peer)
	n.reserve.Fill()
}

// NameOf returns what logs call a node.
func NameOf(id wire.Incarnation) string { return fmt.Sprintf("node-%016x", uint64(id)) }

// Link implements [rail.Host].
func (n *Node) Link(conn wire.ConnID, index int) *rail.Link {
	if p := n.Find(conn); p != nil && index < len(p.Links) {
		return p.Links[index]
	}
	return nil
}

// Starved implements [rail.Host].
func (n *Node) Starved(listener descriptor.Socket, cause error) bool {
	n.Scheduler.Go(func() { n.warnExhausted(cause) })
	return n.reserve.Shed(listener)
}

func (n *Node) warnExhausted(err error) {
	at, last := n.Scheduler.Now(), n.warnedAt.Load()
	if (last == 0 || at-time.Duration(last) >= warnEvery) && n.warnedAt.CompareAndSwap(last, int64(at)) {
		n.Log.Warn("turning connections away", "reason", err)
	}
}

// StopListening stops every listener, and leaves the peers that wait there to whoever closes the node.
func (n *Node) StopListening() {
	n.mu.Lock()
	listeners := slices.Collect(maps.Keys(n.listeners))
	n.mu.Unlock()
	for _, l := range listeners {
		l.stop()
	}
}

// CloseRails closes the devices, and reports whether a peer can still reach memory that was posted.
func (n *Node) CloseRails() (reachable bool, err error) {
	n.Scheduler.Lock(&n.setup)
	defer n.setup.Unlock()
	n.closed = true
	n.AbandonOrphans()
	for r := range n.Rails.Rails() {
		n.Rails.Stop(r)
		open, fault := r.Close()
		reachable, err = reachable || open, errors.Join(err, fault)
	}
	return reachable, err
}

// Close gives up the node's last descriptor.
func (n *Node) Close() { n.reserve.Close() }

// meeting is what it takes to make a peer.
type meeting struct {
	peer.Spec
	name  string
	rails []*rail.Rail // that this side offers
	pairs []wire.Pair
}

func (n *Node) newMeeting(name string, t *Transport, kind peer.Kind, rails []*rail.Rail) *meeting {
	return &meeting{Spec: peer.Spec{ID: wire.ConnID(n.Scheduler.Random()), Provider: t.Provider, Endpoint: t.Endpoint, Kind: kind}, name: name, rails: rails}
}

// call makes this side the caller, to a node whose devices have these names.
func (m *meeting) call(names []wire.Name) { m.Calls, m.pairs = true, pairRails(m.rails, names) }

// sides returns which half of a Pair is this node's, and which the peer's.
func (m *meeting) sides() (ours, theirs int) {
	if m.Calls {
		return 0, 1
	}
	return 1, 0
}

// newPeer returns a peer whose links are not yet open, locked.
func (n *Node) newPeer(m *meeting) (*peer.Peer, error) {
	ours, _ := m.sides()
	rails := make([]*rail.Rail, len(m.pairs))
	for i, pair := range m.pairs {
		rails[i] = m.rails[pair[ours]]
	}
	m.Gone = n.forget
	return n.Add(m.name, m.Spec, rails)
}

// forget follows the end of a peer.
func (n *Node) forget(p *peer.Peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := n.addedKey(p.Terms.Incarnation, p.Calls); n.added[key] != nil && n.added[key].Peer == p {
		delete(n.added, key)
	}
	if n.foreign[p.Name] == p {
		delete(n.foreign, p.Name)
	}
}

// openLinks starts to bring them up. Those with endpoints of their own connect if dial is the peer's id.
func (m *meeting) openLinks(p *peer.Peer, names []wire.Name, dial wire.ConnID) {
	_, theirs := m.sides()
	for i, l := range p.Links {
		l.Open(names[m.pairs[i][theirs]], dial)
	}
}

// party returns this node's terms for a connection over rails.
func (n *Node) party(id wire.ConnID, rails []*rail.Rail) *wire.Party {
	party := &wire.Party{
		Incarnation: n.Incarnation, Conn: id, Credit: n.Credit, Timeout: n.PeerTimeout, Features: wire.Supported,
		Packet: wire.MaxPacket, Window: rails[0].Window, Transfer: rma.MaxChunk,
	}
	for _, r := range rails {
		party.Names = append(party.Names, r.Device.Name())
		party.Packet, party.Transfer = min(party.Packet, r.PacketSize), min(party.Transfer, r.MaxTransfer)
	}
	return party
}

// attempt orders a connection by address among this node's. It is zero for any other.
func attempt(p *peer.Peer) uint64 {
	if p.Kind != peer.ByAddress {
		return 0
	}
	return p.Serial
}

// awaitLinks waits until a peer can be used. If ctx ends first, so does the peer.
func (n *Node) awaitLinks(ctx context.Context, p *peer.Peer) error {
	err := p.AwaitReady(ctx)
	if p.Lock(); p.Stage() == peer.Established {
		err = nil
	} else {
		p.End(op.ErrClosed)
	}
	if p.Unlock(); err == nil {
		n.Log.Debug("peer connected", "peer", p.Handle, "provider", p.Provider, "endpoint", p.Endpoint, "links", len(p.Links))
	}
	return err
}
