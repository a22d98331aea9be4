package sdk

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// errCrossed ends a connection that lost to one opened from the other side at
// the same moment.
var errCrossed = fmt.Errorf("%w: the peer connected first", ErrClosed)

// AddPeer connects to the node that has this address, which may be this one. The
// other node need not call AddPeer: it meets this one as the sender of a message. Two
// nodes have one such connection between them, so AddPeer returns the same Peer
// until that ends, whichever side made it.
//
// On tcp and verbs the peer gets all that a dialled one does, over the first of the
// address's interfaces that leads to the node. On shm and EFA they meet over the fabric
// alone, so one that is killed is noticed only by its silence.
//
// The context bounds the call, not the connection.
func (n *Node) AddPeer(ctx context.Context, address Address) (*Peer, error) {
	theirs, err := address.parse()
	for err == nil {
		var p *Peer
		if p, err = n.connectTo(ctx, &theirs); err != nil {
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

// connectTo returns the peer for an address, and starts to connect if there is none:
// on this node's favourite among the address's routes.
func (n *Node) connectTo(ctx context.Context, theirs *wire.Address) (*Peer, error) {
	if theirs.Version != wire.Version {
		return nil, handshake.VersionError(theirs.Version)
	}
	for _, t := range n.transports {
		for _, route := range theirs.Routes {
			if len(theirs.Contacts) > 0 && t.traits.UsesIP && route.Transport.Provider == t.wire().Provider {
				return n.contact(ctx, theirs)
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
	return nil, invalid(fmt.Sprintf("no provider in common: the address has %v and this node %v", others, wireTransports(n.transports)))
}

// addedKey names a connection by address. A node that adds itself has both its ends.
type addedKey struct {
	node     wire.Incarnation
	loopback bool // the end that answers
}

// All that follows needs Node.mu.

func (n *Node) addedKey(node wire.Incarnation, calls bool) addedKey {
	return addedKey{node, node == n.incarnation && !calls}
}

// enrol makes p the connection by address to a node.
func (p *Peer) enrol(node wire.Incarnation) {
	p.terms.Incarnation, p.node.added[p.node.addedKey(node, p.calls)] = node, p
}

// makeWay ends the connection by address that a caller's replaces. It reports false
// if the caller's must give way instead.
func (n *Node) makeWay(caller *wire.Party) bool {
	old := n.added[n.addedKey(caller.Incarnation, false)]
	switch unanswered := old != nil && old.calls && old.terms.Attempt == 0; {
	case old == nil:
	case unanswered && n.incarnation < caller.Incarnation:
		return false // the two crossed, and this node's wins
	case unanswered:
		old.end(errCrossed)
	case caller.Attempt <= old.terms.Attempt:
		return false
	default:
		old.gone = true
		old.end(fmt.Errorf("%w: it dropped the connection and made a new one", ErrPeerLost))
	}
	return true
}

// ipTransports returns those on which peers by address meet with a handshake.
func (n *Node) ipTransports() []*transport {
	return slices.DeleteFunc(slices.Clone(n.transports), func(t *transport) bool { return !t.traits.UsesIP })
}
