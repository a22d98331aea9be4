package sdk

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

const (
	greetEvery = 200 * time.Millisecond
	// maxGreeters bounds the greetings being answered. Others are sent again.
	maxGreeters = 64
)

// errCrossed ends a connection that lost to one opened from the other side at
// the same moment.
var errCrossed = fmt.Errorf("%w: the peer connected first", ErrClosed)

// AddPeer connects to the node that has this address, over the fabric alone.
// The other node need not call AddPeer: it meets this one as the sender of a
// message. Two nodes have one such connection between them, so AddPeer returns
// the same Peer until that ends, whichever side made it.
//
// With no connection of its own to break, a peer that is killed is noticed by its
// silence, after peer_timeout, or on tcp as soon as a message or transfer misses it. The context bounds the call, not the connection.
func (n *Node) AddPeer(ctx context.Context, address Address) (*Peer, error) {
	theirs, err := address.parse()
	for err == nil {
		var p *Peer
		if p, err = n.greet(ctx, &theirs); err != nil {
			break
		}
		// Other callers may be waiting for the same peer, so ctx does not end it.
		select {
		case <-p.ready:
			return p, nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-p.done:
			if err = p.Err(); errors.Is(err, errCrossed) {
				err = nil
			}
		}
	}
	return nil, opError("add peer", address.String(), err)
}

// chooseRoute returns this node's favourite among an address's routes.
func (n *Node) chooseRoute(theirs *wire.Address) (*transport, []wire.Name, error) {
	if theirs.Version != wire.Version {
		return nil, nil, handshake.VersionError(theirs.Version)
	}
	if theirs.Incarnation == n.incarnation {
		return nil, nil, invalid("the address is this node's own")
	}
	transports, err := n.transportsByAddress()
	if err != nil {
		return nil, nil, err
	}
	var ours, others []wire.Transport
	for _, t := range transports {
		ours, others = append(ours, t.wire()), nil
		for _, route := range theirs.Routes {
			if route.Transport == t.wire() {
				return t, route.Names, nil
			}
			others = append(others, route.Transport)
		}
	}
	return nil, nil, invalid(fmt.Sprintf("no provider in common: the address has %v and this node %v", others, ours))
}

// greet returns the peer for an address, and starts to connect if there is none.
func (n *Node) greet(ctx context.Context, theirs *wire.Address) (*Peer, error) {
	t, names, err := n.chooseRoute(theirs)
	if err != nil {
		return nil, err
	}
	devices, err := n.openToward(t, names[0])
	if err != nil {
		return nil, err
	}
	defer n.unpin(devices)
	pairs := pairDevices(devices, names)
	spec := peerSpec{name: nodeName(theirs.Incarnation), id: newConnID(), transport: t, calls: true}
	spec.link(devices, pairs)
	if err := n.refuseStale(ctx, devices, names); err != nil {
		return nil, err
	}

	n.mu.Lock()
	if p := n.added[theirs.Incarnation]; p != nil {
		n.mu.Unlock()
		return p, nil
	}
	p, err := n.newPeer(spec)
	if err != nil {
		n.mu.Unlock()
		return nil, err
	}
	p.terms.Incarnation, n.added[theirs.Incarnation] = theirs.Incarnation, p
	party := n.party(p.id, devices)
	party.Attempt = uint64(p.source)
	greeting := wire.Encode(&wire.Greeting{Version: wire.Version, Secret: theirs.Secret, Party: *party, Pairs: pairs})
	n.mu.Unlock()

	p.openLinks(names, pairs, false)
	n.mu.Lock()
	defer n.unlock()
	p.greeting = greeting
	p.greet()
	return p, nil
}

// greet sends the greeting, on each link in turn. It needs Node.mu.
func (p *Peer) greet() {
	l := p.links[p.turn%len(p.links)]
	p.turn, p.resendAt = (p.turn+1)%len(p.links), p.node.clock()+greetEvery
	if l.packets == 0 {
		l.sendLoose(&wire.Header{Kind: wire.Greet}, p.greeting)
		l.schedule()
	}
}

// receiveGreeting needs Node.mu. Only a greeting with the address's secret is answered.
func (n *Node) receiveGreeting(d *device, body []byte) {
	if n.greeting == (wire.Secret{}) || n.closing || n.greeters >= maxGreeters {
		n.stats.Dropped++
		return
	}
	g, err := wire.ParseGreeting(body)
	if err != nil || !g.Secret.Equal(n.greeting) {
		n.stats.Dropped++
		return
	}
	n.greeters++
	go func() {
		if err := n.answerGreeting(d, &g); err != nil {
			n.log.Warn("greeting refused", "from", nodeName(g.Party.Incarnation), "reason", err)
		}
		n.mu.Lock()
		n.greeters--
		n.unlock()
	}()
}

func (n *Node) answerGreeting(d *device, g *wire.Greeting) error {
	if g.Version != wire.Version {
		return handshake.VersionError(g.Version)
	}
	t := d.transport
	devices, err := n.openTransport(t, netip.Addr{}) // those that the address lists
	if err != nil {
		return err
	}
	defer n.unpin(devices)
	if err := errors.Join(g.Party.Validate(), wire.ValidatePairs(g.Pairs, len(g.Party.Names), len(devices))); err != nil {
		return err
	}
	for _, name := range g.Party.Names {
		if err := worker.CheckName(t.Provider, name); err != nil {
			return err
		}
	}
	p, fresh, err := n.greetedPeer(t, g, devices)
	if p == nil {
		return err
	}
	if fresh {
		p.openLinks(g.Party.Names, g.Pairs, false)
	}
	party := n.party(p.id, devices)
	party.Names, party.Attempt = nil, uint64(p.source)

	n.mu.Lock()
	defer n.mu.Unlock()
	// Until every link is open, an answer could invite RMA that EFA would refuse.
	if p.welcomes = p.welcomes || fresh; p.welcomes {
		for _, l := range p.links {
			if l.device == d && l.packets == 0 {
				l.sendLoose(&wire.Header{Kind: wire.Welcome}, wire.Encode(party))
				l.schedule()
			}
		}
	}
	return nil
}

// greetedPeer returns the peer that a greeting stands for, or nil if the
// greeting is to be ignored.
func (n *Node) greetedPeer(t *transport, g *wire.Greeting, devices []*device) (p *Peer, fresh bool, err error) {
	from := g.Party.Incarnation
	n.mu.Lock()
	defer n.mu.Unlock()
	switch old := n.added[from]; {
	case old == nil:
	case old.terms.Conn == g.Party.Conn:
		return old, false, nil
	case old.calls && old.terms.Conn == 0 && n.incarnation < from:
		return nil, false, nil // the greetings crossed, and this node's wins
	case old.calls && old.terms.Conn == 0:
		old.end(errCrossed)
	case g.Party.Attempt <= old.terms.Attempt:
		return nil, false, nil
	default:
		old.gone = true
		old.end(fmt.Errorf("%w: it dropped the connection and made a new one", ErrPeerLost))
	}
	spec := peerSpec{name: nodeName(from), id: newConnID(), transport: t}
	spec.link(devices, g.Pairs)
	if p, err = n.newPeer(spec); err != nil {
		return nil, false, err
	}
	p.agree(&g.Party)
	n.added[from] = p
	return p, true, nil
}

// receiveWelcome needs Node.mu.
func (p *Peer) receiveWelcome(body []byte) error {
	if p.greeting == nil {
		return nil
	}
	party, err := wire.ParseParty(body)
	if err != nil {
		return err
	}
	if party.Incarnation != p.terms.Incarnation {
		return errors.New("another node answered")
	}
	p.greeting = nil
	p.agree(&party)
	p.hail()
	return nil
}
