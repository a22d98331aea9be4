package connect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/hostnet"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

// On tcp and verbs, an address lists contacts: TCP ports at which its node takes the
// handshake of Dial, with the address's secret for the shared one.

// contactSecret ties a proof to the port that was dialled. So whoever has one of an
// address's ports on another host, as on a bridge, cannot pass the proof on to the node.
func contactSecret(secret wire.Secret, port net.Addr) []byte {
	at := addrPortOf(port)
	return netip.AddrPortFrom(at.Addr().WithZone(""), at.Port()).AppendTo(secret.Bytes())
}

// contacts listens for peers by address, unless it does already, and returns where.
func (n *Node) contacts() ([]netip.AddrPort, error) {
	transports := n.ipTransports()
	// That port is the only one which a firewall is known to pass.
	if len(transports) == 0 || transports[0].port != 0 && transports[0].Endpoint == config.EndpointRDM {
		return nil, nil
	}
	everywhere := slices.ContainsFunc(transports, func(t *Transport) bool { return t.OnDemand })
	var addrs []netip.Addr
	if everywhere {
		addrs = hostnet.Local().Usable(hostnet.DefaultInterface())
	}
	for _, t := range transports {
		for _, d := range t.Devices {
			if !everywhere && !slices.Contains(addrs, d.Addr) {
				addrs = append(addrs, d.Addr)
			}
		}
	}

	n.publishing.Lock()
	defer n.publishing.Unlock()
	var contacts []netip.AddrPort
	for _, addr := range addrs[:min(len(addrs), wire.MaxContacts)] {
		at := net.JoinHostPort(addr.String(), "0")
		if everywhere {
			at = ":0"
		}
		if n.contactPorts[at] == 0 {
			l, err := n.Listen(at, Options{byAddress: true})
			if err != nil {
				return nil, err
			}
			n.contactPorts[at] = addrPortOf(l.Addr()).Port()
		}
		contacts = append(contacts, netip.AddrPortFrom(addr.WithZone(""), n.contactPorts[at]))
	}
	return contacts, nil
}

// contacting is an attempt to reach a node, which all who want that node wait for.
type contacting struct {
	done chan struct{}
	peer *peer.Peer
	err  error
}

// crossedPause gives the connection that won time to arrive.
const crossedPause = 5 * time.Millisecond

// contact returns the peer for an address that has contacts.
func (n *Node) contact(ctx context.Context, theirs *wire.Address, reach reach) (*peer.Peer, error) {
	var failure error
	for {
		n.mu.Lock()
		p, attempt := n.addedTo(theirs.Incarnation, true), n.contacting[theirs.Incarnation]
		if n.Closing() {
			p, failure = nil, op.ErrClosed
		} else if p == nil && attempt == nil && failure == nil {
			attempt = &contacting{done: make(chan struct{})}
			n.contacting[theirs.Incarnation] = attempt
			go n.runContact(attempt, theirs, reach)
		}
		settled := p != nil && (attempt == nil || !p.Calls)
		n.mu.Unlock()
		if settled {
			return p.Peer, nil
		}
		if failure != nil {
			return nil, failure
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-attempt.done:
		}
		if attempt.err == nil {
			return attempt.peer, nil
		}
		if !crossed(attempt.err) {
			failure = attempt.err // unless the other side has connected meanwhile
		}
	}
}

func crossed(err error) bool {
	return errors.Is(err, handshake.ErrCrossed) || errors.Is(err, errCrossed)
}

// reach takes a handshake with the node of an address as far as the proof that the node itself answers.
type reach func(context.Context, *wire.Address) (*call, error)

func (n *Node) raceContacts(ctx context.Context, theirs *wire.Address) (*call, error) {
	return hostnet.Race(ctx, n.orderContacts(theirs.Contacts), func(ctx context.Context, port netip.AddrPort) (*call, error) {
		conn, err := n.dialTCP(ctx, port.String())
		if err != nil {
			return nil, err
		}
		return n.propose(ctx, conn, theirs, n.ipTransports())
	})
}

func (n *Node) runContact(attempt *contacting, theirs *wire.Address, reach reach) {
	ctx, cancel := context.WithTimeout(n.Life, n.handshakeTimeout())
	defer cancel()
	c, err := reach(ctx, theirs)
	if err != nil {
		err = fmt.Errorf("%w: it answers at none of its addresses: %w", op.ErrPeerLost, err)
	} else if attempt.peer, err = n.converse(n.Life, c.Conn, func() (*peer.Peer, error) { return c.join(n.Life) }); crossed(err) {
		time.Sleep(crossedPause)
	} else if err != nil {
		err = fmt.Errorf("%w: %w", op.ErrPeerLost, err)
	}
	attempt.err = err
	n.mu.Lock()
	delete(n.contacting, theirs.Incarnation)
	n.mu.Unlock()
	close(attempt.done)
}

// orderContacts puts first those on a network of the devices that this node is held to.
func (n *Node) orderContacts(contacts []netip.AddrPort) []netip.AddrPort {
	n.setup.Lock()
	defer n.setup.Unlock()
	var near, rest []netip.AddrPort
	t := n.ipTransports()[0]
	for _, port := range hostnet.Local().Order(contacts) {
		if !t.OnDemand && slices.ContainsFunc(t.Devices, func(d provider.Device) bool { return d.Subnet.Contains(port.Addr().WithZone("")) }) {
			near = append(near, port)
		} else {
			rest = append(rest, port)
		}
	}
	return append(near, rest...)
}

// propose is the rest of a reach, once there is a connection.
func (n *Node) propose(ctx context.Context, conn net.Conn, theirs *wire.Address, transports []*Transport) (*call, error) {
	c := &call{Conn: conn, node: n, name: NameOf(theirs.Incarnation)}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := c.propose(Options{Secret: contactSecret(theirs.Secret, conn.RemoteAddr()), byAddress: true}, transports)
	if !stop() {
		err = errors.New("no answer in time")
	} else if err == nil && c.theirs.Incarnation != theirs.Incarnation {
		err = errors.New("another node answered")
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%v: %w", conn.RemoteAddr(), err)
	}
	return c, nil
}
