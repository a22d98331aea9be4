package sdk

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Peer is a connection to another node. It comes from [Node.Dial],
// [Listener.Accept] or [Node.AddPeer]. Once lost, it stays lost: connect again.
type Peer struct {
	node      *Node
	name      string
	id        wire.ConnID // what its packets carry
	source    matching.Source
	transport *transport
	links     []*link
	devices   deviceSet
	control   net.Conn // of its handshake, if it had one
	byAddress bool
	calls     bool // this side opened the connection
	isForeign bool // it is not Weft, and is never sent a packet
	ready     chan struct{}
	done      chan struct{}

	// Under Node.mu from here on.
	terms      wire.Party
	packetSize int
	chunkSize  int
	tickList   list.Link[*Peer] // on Node.tickList
	led        bool             // it has many peers, and sets the beat
	born       time.Duration
	greeting   []byte      // to repeat until it is welcomed
	secret     wire.Secret // that the welcome must prove, unless it is zero
	welcomes   bool        // its greeting may be answered

	hailing      bool // it repeats its first signal on each link until that is heard
	established  bool
	leaving      bool          // it takes no new operations
	recalled     bool          // and no new Attach: it has been asked to give up its windows
	aborted      bool          // nor does it finish those under way
	lossCause    error         // it will end with this
	lossAt       time.Duration // by then
	err          error         // it has ended
	gone         bool          // its process dropped the connection, or died
	watched      bool          // its control connection is being read
	probingPorts bool          // its ports are being tried, or soon will be
	awaited      bool          // quarantined pages wait for it to be gone
	suspected    bool          // quarantined memory waits for it to be cleared
	cleared      bool          // it has ended, and nothing is left of its accesses
	quiesced     bool          // it said goodbye with no RMA in flight
	released     bool
	closed       bool // by the application
	undelivered  bool // a message that Send had accepted is lost

	vitals
	stream
	outbox     credit.Outbox[*op]
	inbox      credit.Inbox
	partial    *heapBuffer // the parts so far of a message
	unexpected list.List[*inbound]
	landing    landing
	departure  list.Link[*Peer] // on Node.departed
	announced  map[wire.MessageID]*inbound
	rendezvous map[wire.MessageID]*rendezvousSend
	spares     []*rendezvousSend

	ops       list.List[*op]
	transfers list.List[*op]    // with chunks yet to issue
	reroutes  list.List[*chunk] // that need another link
	turn      int               // the link that is first among equals
	proven    bool              // a read from it has ended
	probing   bool              // a probe is in flight
	probeDue  time.Duration     // when probes, however many, have had their time

	requests      []request
	freeRequests  []wire.RequestID
	unasked       list.List[*op] // waiting for a free request
	serving       int            // its requests that are not answered yet
	remotes       map[wire.WindowID]*Remote
	attached      map[*Window]bool // whether it has been asked to let go
	counts        opCounts
	traffic       windowTraffic
	diversions    diversions
	confirmations confirmations
	expected      list.List[*waiter] // for notices that it is to write
}

// peerSpec is what it takes to make a peer.
type peerSpec struct {
	name      string
	id        wire.ConnID
	transport *transport
	devices   []*device // one for each link
	control   net.Conn
	calls     bool
	private   bool
	byAddress bool
	foreign   bool
}

// newPeer adds a peer whose links are not yet open. It needs Node.mu.
func (n *Node) newPeer(spec peerSpec) (*Peer, error) {
	if n.closing {
		return nil, ErrClosed
	}
	n.serial++
	p := &Peer{
		node: n, name: spec.name, id: spec.id, source: matching.Source(n.serial), transport: spec.transport,
		control: spec.control, calls: spec.calls, isForeign: spec.foreign, byAddress: spec.byAddress, born: n.clock(),
		ready: make(chan struct{}), done: make(chan struct{}),
		packetSize: wire.MaxPacket, chunkSize: maxChunk,
	}
	if spec.private {
		p.source |= matching.Private
	}
	p.inbox.Limit, p.tickList.Value, p.departure.Value, p.heardAt = n.options.credit, p, p, n.clock()
	p.needTick()
	for i, d := range spec.devices {
		l := &link{peer: p, device: d, index: i, heardAt: n.clock(), sentAt: n.clock(), landedAt: n.clock()}
		l.ready.Value = l
		for _, other := range spec.devices {
			if other == d {
				l.siblings++
			}
		}
		d.links++
		p.links, p.devices = append(p.links, l), p.devices|d.bit
		p.packetSize, p.chunkSize = min(p.packetSize, d.packetSize), min(p.chunkSize, d.worker.MaxTransfer())
	}
	n.peers[p.id] = p
	return p, nil
}

// party returns this node's terms for a connection over devices.
func (n *Node) party(id wire.ConnID, devices []*device) *wire.Party {
	party := &wire.Party{
		Incarnation: n.incarnation, Conn: id, Credit: n.options.credit, Timeout: n.peerTimeout(), Features: wire.Supported,
		Packet: wire.MaxPacket, Window: devices[0].traits.Window, Transfer: maxChunk,
	}
	for _, d := range devices {
		party.Names = append(party.Names, d.worker.Name())
		party.Packet, party.Transfer = min(party.Packet, d.packetSize), min(party.Transfer, d.worker.MaxTransfer())
	}
	return party
}

// agree takes the peer's terms. It needs Node.mu.
func (p *Peer) agree(terms *wire.Party) {
	p.terms = *terms
	p.terms.Names = nil
	p.packetSize, p.chunkSize = min(p.packetSize, terms.Packet), min(p.chunkSize, terms.Transfer)
	p.sender.Window, p.outbox.Limit = terms.Window, terms.Credit
	p.node.period = min(p.node.period, periodFor(terms.Timeout))
}

// linkHeard follows the first packet on a link, and a link's failure.
func (p *Peer) linkHeard() {
	if p.unsent.Len() > 0 {
		p.chooseOutlet()
	}
	p.pump()
	for _, l := range p.links {
		if !l.heard && l.state != linkDown {
			return
		}
	}
	if p.inlet != nil {
		p.establish()
	}
}

func (p *Peer) establish() {
	if p.established {
		return
	}
	p.established = true
	p.node.quarantine.supersede(p)
	if !p.links[0].device.hasSockets() || p.isForeign {
		close(p.ready)
		return
	}
	go func() {
		p.findSockets()
		close(p.ready)
	}()
}

// awaitLinks waits until the peer can be used. If ctx ends first, so does the peer.
func (p *Peer) awaitLinks(ctx context.Context) error {
	select {
	case <-p.ready:
		p.node.log.Debug("peer connected", "peer", p, "provider", p.Provider(), "endpoint", p.Endpoint(), "links", len(p.links))
		return nil
	case <-p.done:
	case <-ctx.Done():
	}
	p.node.mu.Lock()
	defer p.node.unlockLater()
	if p.established {
		return nil
	}
	if p.err == nil {
		p.end(ErrClosed)
		return ctx.Err()
	}
	return p.err
}

// String returns the peer's host and port, or a short id if it was added by address.
func (p *Peer) String() string { return p.name }

// LogValue makes a peer log as its name.
func (p *Peer) LogValue() slog.Value { return slog.StringValue(p.name) }

// Provider returns the provider that both sides agreed on.
func (p *Peer) Provider() config.Provider { return p.transport.Provider }

// Endpoint returns the type of endpoint that both sides agreed on.
func (p *Peer) Endpoint() config.Endpoint { return p.transport.Endpoint }

// LocalAddr returns this side's address on the handshake's TCP connection, or
// nil for a peer that was added by address.
func (p *Peer) LocalAddr() net.Addr {
	if p.control == nil || p.byAddress {
		return nil
	}
	return p.control.LocalAddr()
}

// RemoteAddr returns the other side's address on the handshake's TCP
// connection, or nil for a peer that was added by address.
func (p *Peer) RemoteAddr() net.Addr {
	if p.control == nil || p.byAddress {
		return nil
	}
	return p.control.RemoteAddr()
}

// TLS returns the state of the handshake's TLS connection, with the peer's
// certificates, or nil if there was none.
func (p *Peer) TLS() *tls.ConnectionState {
	if conn, ok := p.control.(*tls.Conn); ok {
		state := conn.ConnectionState()
		return &state
	}
	return nil
}

// Done is closed when the peer is lost or closed.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Context returns a context that ends with parent, or when the peer does, with
// the peer's error as its [context.Cause]. Call cancel when done with it.
func (p *Peer) Context(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	ctx, end := context.WithCancelCause(parent)
	go func() {
		select {
		case <-p.done:
			end(p.Err())
		case <-ctx.Done():
		}
	}()
	return ctx, func() { end(nil) }
}

// Err returns nil until Done is closed, and then [ErrClosed] or an error that
// is [ErrPeerLost] and says why.
func (p *Peer) Err() error {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	return p.err
}

// refusal returns why the peer takes no new operation, or nil. It needs Node.mu.
func (p *Peer) refusal() error {
	switch {
	case p.err != nil:
		return p.err
	case p.leaving:
		return ErrClosed
	}
	return nil
}
