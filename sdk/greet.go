package sdk

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	greetEvery = 200 * time.Millisecond
	// maxGreeters bounds the greetings being answered. Others are sent again.
	maxGreeters = 64
)

// Where an address has no contact to shake hands at, as on shm and EFA, the two nodes
// meet over the fabric: one repeats a Greet packet until the other sends a Welcome.

// greet returns the peer for an address, and starts to connect to the endpoints with these names if there is none.
func (n *Node) greet(ctx context.Context, theirs *wire.Address, t *transport, names []wire.Name) (*Peer, error) {
	devices, err := n.openToward(t, names[0])
	if err != nil {
		return nil, err
	}
	defer n.unpin(devices)
	pairs := pairDevices(devices, names)
	spec := peerSpec{name: nodeName(theirs.Incarnation), id: newConnID(), transport: t, calls: true, byAddress: true}
	spec.link(devices, pairs)
	if err := n.refuseStale(ctx, devices, names); err != nil {
		return nil, err
	}

	n.mu.Lock()
	if p := n.added[n.addedKey(theirs.Incarnation, true)]; p != nil {
		n.mu.Unlock()
		return p, nil
	}
	p, err := n.newPeer(spec)
	if err != nil {
		n.mu.Unlock()
		return nil, err
	}
	p.enrol(theirs.Incarnation)
	g := wire.Greeting{Version: wire.Version, Party: *n.party(p.id, devices), Pairs: pairs}
	if g.Party.Attempt = p.attempt(); theirs.Features.Has(wire.Proofs) {
		p.secret, g.Proof = theirs.Secret, theirs.Secret.Prove(wire.Greet, &g.Party, 0)
	} else {
		g.Secret = theirs.Secret
	}
	n.mu.Unlock()

	p.openLinks(names, pairs, false)
	n.mu.Lock()
	defer n.unlock()
	p.greeting = wire.Encode(&g)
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
	if err != nil || !g.Knows(n.greeting) {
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
		if err := ofi.CheckName(t.Provider, name); err != nil {
			return err
		}
	}
	p, fresh, err := n.greetedPeer(t, g, devices)
	if p == nil {
		return err
	}
	if fresh {
		p.openLinks(g.Party.Names, g.Pairs, false)
		p.findSockets()
	}
	welcome := wire.Acceptance{Party: *n.party(p.id, devices)}
	welcome.Names, welcome.Attempt = nil, p.attempt()

	n.mu.Lock()
	defer n.mu.Unlock()
	if g.Proof != nil {
		welcome.Proof = n.greeting.Prove(wire.Welcome, &welcome.Party, g.Party.Conn)
	}
	// Until every link is open, an answer could invite RMA that EFA would refuse.
	if p.welcomes = p.welcomes || fresh; p.welcomes {
		for _, l := range p.links {
			if l.device == d && l.packets == 0 {
				l.sendLoose(&wire.Header{Kind: wire.Welcome}, wire.Encode(&welcome))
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
	if old := n.added[n.addedKey(from, false)]; old != nil && old.terms.Conn == g.Party.Conn {
		return old, false, nil
	}
	if !n.makeWay(&g.Party) {
		return nil, false, nil
	}
	spec := peerSpec{name: nodeName(from), id: newConnID(), transport: t, byAddress: true}
	spec.link(devices, g.Pairs)
	if p, err = n.newPeer(spec); err != nil {
		return nil, false, err
	}
	p.agree(&g.Party)
	p.enrol(from)
	return p, true, nil
}

// receiveWelcome needs Node.mu.
func (p *Peer) receiveWelcome(body []byte) error {
	if p.greeting == nil {
		return nil
	}
	welcome, err := wire.ParseAcceptance(body)
	if err != nil {
		return err
	}
	if welcome.Incarnation != p.terms.Incarnation || p.secret != (wire.Secret{}) && !welcome.Knows(p.secret, p.id) {
		return errors.New("another node answered")
	}
	p.greeting = nil
	p.agree(&welcome.Party)
	p.hail()
	return nil
}
