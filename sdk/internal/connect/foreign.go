package connect

import (
	"context"
	"net/netip"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// foreignTransport returns the one transport that foreign peers use.
func (n *Node) foreignTransport() (*Transport, error) {
	transports, err := n.sharedTransports()
	if err != nil {
		return nil, err
	}
	if t := transports[0]; !t.Traits.HostLocal {
		return t, nil
	}
	return nil, op.Unsupported("shm takes no foreign peers, since it is Weft's own device")
}

// ForeignRail returns the one that foreign peers are told of. Its name stays good from now on.
func (n *Node) ForeignRail() (*rail.Rail, error) {
	t, err := n.foreignTransport()
	if err != nil {
		return nil, err
	}
	rails, err := n.openTransport(t, netip.Addr{})
	if err != nil {
		return nil, err
	}
	unpin(rails[1:])
	return rails[0], nil
}

// AddForeignPeer returns the peer for a libfabric program that is not Weft.
func (n *Node) AddForeignPeer(name wire.Name) (*peer.Peer, error) {
	t, err := n.foreignTransport()
	if err != nil {
		return nil, err
	}
	rails, err := n.openToward(t, name)
	if err != nil {
		return nil, err
	}
	defer unpin(rails)
	m, names := n.newMeeting(ofi.DescribeName(t.Provider, name), t, peer.Foreign, rails), []wire.Name{name}
	m.call(names)
	m.pairs = m.pairs[:1]
	if err := n.refuseStale(context.Background(), rails[m.pairs[0][0]:][:1], names); err != nil {
		return nil, err
	}

	n.mu.Lock()
	if p := n.foreign[m.name]; p != nil && !sched.Closed(p.Done()) {
		n.mu.Unlock()
		return p, nil
	}
	p, err := n.newPeer(m)
	if err == nil {
		n.foreign[p.Name] = p
		p.Establish()
		p.Unlock()
	}
	if n.mu.Unlock(); err != nil {
		return nil, err
	}
	m.openLinks(p, names, 0)
	p.Lock()
	defer p.UnlockAndPost()
	if _, doom := p.Doom(); doom != nil {
		p.End(doom)
	}
	return p, p.Err()
}
