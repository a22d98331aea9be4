package connect

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// errCrossed ends a connection that lost to one opened from the other side at the same moment.
var errCrossed = fmt.Errorf("%w: the peer connected first", op.ErrClosed)

// Address returns the node's, and from then on the node admits those who have it.
func (n *Node) Address() (*wire.Address, error) {
	if n.Closing() {
		return nil, op.ErrClosed
	}
	n.mu.Lock()
	if n.greeting == (wire.Secret{}) {
		n.greeting = wire.NewSecret()
	}
	address := &wire.Address{Version: wire.Version, Incarnation: n.Incarnation, Secret: n.greeting, Features: wire.Supported}
	n.mu.Unlock()

	transports, err := n.sharedTransports()
	if err != nil {
		transports = n.transports // these routes only name the providers
	}
	for _, t := range transports {
		var rails []*rail.Rail
		if rails, err = n.openTransport(t, netip.Addr{}); err == nil && t.Traits.HostLocal {
			err = n.listenLocally(t, rails[0].Device.Name())
		}
		if err != nil {
			n.Log.Warn("provider left out of the address", "provider", t.Provider, "reason", err)
			continue
		}
		address.Routes = append(address.Routes, wire.Route{Transport: t.wire(), Names: n.party(0, rails).Names})
	}
	if len(address.Routes) == 0 {
		return nil, err
	}
	address.Contacts, err = n.contacts()
	return address, err
}

// AddPeer returns the one connection by address to a node, which it makes if there is none.
func (n *Node) AddPeer(ctx context.Context, theirs *wire.Address) (*peer.Peer, error) {
	for {
		p, err := n.connectTo(ctx, theirs)
		if err != nil {
			return nil, err
		}
		// Other callers may be waiting for the same peer, so ctx does not end it.
		if err = p.AwaitReady(ctx); !errors.Is(err, errCrossed) {
			return p, err
		}
	}
}

// connectTo returns the peer for an address, and starts to connect if there is none:
// on this node's favourite among the address's routes.
func (n *Node) connectTo(ctx context.Context, theirs *wire.Address) (*peer.Peer, error) {
	if theirs.Version != wire.Version {
		return nil, handshake.VersionError(theirs.Version)
	}
	for _, t := range n.transports {
		for _, route := range theirs.Routes {
			if len(theirs.Contacts) > 0 && t.Traits.UsesIP && route.Transport.Provider == t.wire().Provider {
				return n.contact(ctx, theirs, n.raceContacts)
			}
			if t.Traits.HostLocal && route.Transport == t.wire() {
				return n.contactLocally(ctx, theirs, t, route.Names[0])
			}
			if t.Endpoint == config.EndpointRDM && route.Transport == t.wire() {
				return n.greet(ctx, theirs, t, route.Names)
			}
		}
	}
	var others []wire.Transport
	for _, route := range theirs.Routes {
		others = append(others, route.Transport)
	}
	return nil, op.Invalid(fmt.Sprintf("no provider in common: the address has %v and this node %v", others, wireTransports(n.transports)))
}

// addedKey names a connection by address. A node that adds itself has both its ends.
type addedKey struct {
	node     wire.Incarnation
	loopback bool // the end that answers
}

// added is a connection by address.
type added struct {
	*peer.Peer
	// greeter is the id in the greeting that made it, if one did, and open says that this may be answered.
	greeter wire.ConnID
	open    bool
}

// All that follows needs Node.mu.

func (n *Node) addedKey(node wire.Incarnation, calls bool) addedKey {
	return addedKey{node, node == n.Incarnation && !calls}
}

// addedTo returns the connection to a node, unless there is none or it has ended.
func (n *Node) addedTo(node wire.Incarnation, calls bool) *added {
	if a := n.added[n.addedKey(node, calls)]; a != nil && !sched.Closed(a.Done()) {
		return a
	}
	return nil
}

// enrol makes a peer, which is locked, the connection by address to a node.
func (n *Node) enrol(p *peer.Peer, node wire.Incarnation) *added {
	a := &added{Peer: p}
	p.Terms.Incarnation, n.added[n.addedKey(node, p.Calls)] = node, a
	return a
}

// makeWay ends the connection by address that a caller's replaces. It reports false
// if the caller's must give way instead.
func (n *Node) makeWay(caller *wire.Party) bool {
	old := n.addedTo(caller.Incarnation, false)
	if old == nil {
		return true
	}
	old.Lock()
	defer old.Unlock()
	switch unanswered := old.Calls && old.Terms.Attempt == 0; {
	case old.Err() != nil:
	case unanswered && n.Incarnation < caller.Incarnation:
		return false // the two crossed, and this node's wins
	case unanswered:
		old.End(errCrossed)
	case caller.Attempt <= old.Terms.Attempt:
		return false
	default:
		old.Fate.MarkGone()
		old.End(fmt.Errorf("%w: it dropped the connection and made a new one", op.ErrPeerLost))
	}
	return true
}
