package connect

import (
	"context"
	"errors"
	"net/netip"

	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// maxGreeters bounds the greetings being answered. Others are sent again.
const maxGreeters = 64

// Where an address has no contact to shake hands at, as on EFA, the two nodes
// meet over the fabric: one repeats a Greet packet until the other sends a Welcome.

// greet returns the peer for an address, and starts to connect to the endpoints with these names if there is none.
func (n *Node) greet(ctx context.Context, theirs *wire.Address, t *Transport, names []wire.Name) (*peer.Peer, error) {
	rails, err := n.openToward(t, names[0])
	if err != nil {
		return nil, err
	}
	defer unpin(rails)
	m := n.newMeeting(NameOf(theirs.Incarnation), t, peer.ByAddress, rails)
	m.call(names)
	if err := n.refuseStale(ctx, rails, names); err != nil {
		return nil, err
	}
	u := n.newNumbering(m, theirs.Incarnation, names)
	defer u.release()
	if err := u.await(ctx); err != nil {
		return nil, err
	}

	n.mu.Lock()
	if a := n.addedTo(theirs.Incarnation, true); a != nil {
		n.mu.Unlock()
		return a.Peer, nil
	}
	p, err := n.newPeer(m)
	if err == nil {
		n.enrol(p, theirs.Incarnation)
		p.Unlock()
	}
	if n.mu.Unlock(); err != nil {
		return nil, err
	}
	var proven wire.Secret
	g := wire.Greeting{Version: wire.Version, Party: *n.party(p.ID, rails), Pairs: m.pairs}
	if g.Party.Attempt = attempt(p); theirs.Features.Has(wire.Proofs) {
		proven, g.Proof = theirs.Secret, theirs.Secret.Prove(wire.Greet, &g.Party, 0)
	} else {
		g.Secret = theirs.Secret
	}
	m.openLinks(p, names, 0)
	p.Lock()
	defer p.UnlockAndPost()
	p.Greet(wire.Encode(&g), proven)
	return p, nil
}

// Greeted implements [rail.Host]. Only a greeting with the address's secret is answered.
func (h host) Greeted(r *rail.Rail, body []byte) bool {
	n := h.Node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.greeting == (wire.Secret{}) || n.Closing() || n.greeters >= maxGreeters {
		return false
	}
	g, err := wire.ParseGreeting(body)
	if err != nil || !g.Knows(n.greeting) {
		return false
	}
	n.greeters++
	n.Scheduler.Go(func() {
		if err := n.answerGreeting(h.transport, r, &g); err != nil {
			n.Log.Warn("greeting refused", "from", NameOf(g.Party.Incarnation), "reason", err)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.greeters--
	})
	return true
}

func (n *Node) answerGreeting(t *Transport, via *rail.Rail, g *wire.Greeting) error {
	if g.Version != wire.Version {
		return handshake.VersionError(g.Version)
	}
	rails, err := n.openTransport(t, netip.Addr{}) // those that the address lists
	if err != nil {
		return err
	}
	defer unpin(rails)
	if err := errors.Join(g.Party.Validate(), wire.ValidatePairs(g.Pairs, len(g.Party.Names), len(rails))); err != nil {
		return err
	}
	for _, name := range g.Party.Names {
		if err := via.Device.CheckName(name); err != nil {
			return err
		}
	}
	m := n.newMeeting(NameOf(g.Party.Incarnation), t, peer.ByAddress, rails)
	m.pairs = g.Pairs
	a, fresh, err := n.greetedPeer(m, g)
	if a == nil {
		return err
	}
	if fresh {
		m.openLinks(a.Peer, g.Party.Names, 0)
		a.FindSockets()
	}
	welcome := wire.Acceptance{Party: *n.party(a.ID, rails)}
	if welcome.Names, welcome.Attempt = nil, attempt(a.Peer); g.Proof != nil {
		welcome.Proof = n.greeting.Prove(wire.Welcome, &welcome.Party, g.Party.Conn)
	}

	// Until every link is open, an answer could invite RMA that EFA would refuse.
	n.mu.Lock()
	a.open = a.open || fresh
	open := a.open
	n.mu.Unlock()
	a.Lock()
	defer a.UnlockAndPost()
	for _, l := range a.Links {
		if open && l.Rail == via && l.Packets == 0 {
			a.SendLoose(l, &wire.Header{Kind: wire.Welcome}, wire.Encode(&welcome))
		}
	}
	return nil
}

// greetedPeer returns the peer that a greeting stands for, or nil if the greeting is to be ignored.
func (n *Node) greetedPeer(m *meeting, g *wire.Greeting) (a *added, fresh bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.addedTo(g.Party.Incarnation, false); old != nil && old.greeter == g.Party.Conn {
		return old, false, nil
	}
	if !n.makeWay(&g.Party) {
		return nil, false, nil
	}
	p, err := n.newPeer(m)
	if err != nil {
		return nil, false, err
	}
	defer p.Unlock()
	p.Agree(&g.Party)
	a = n.enrol(p, g.Party.Incarnation)
	a.greeter = g.Party.Conn
	return a, true, nil
}
