package connect

import (
	"context"
	"net"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device/shm"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// On shm a node's contact is a Unix socket beside its device's, so peers by address need no network in common.

// listenLocally takes handshakes at the contact of the device with this name, unless the node does already.
func (n *Node) listenLocally(t *Transport, name wire.Name) error {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	if n.localContact != nil {
		return nil
	}
	socket, err := shm.ListenForContacts(name)
	if err == nil {
		n.localContact, err = n.serve(socket, Options{byAddress: true, local: t})
	}
	return err
}

func (n *Node) contactLocally(ctx context.Context, theirs *wire.Address, t *Transport, name wire.Name) (*peer.Peer, error) {
	if err := shm.CheckName(name); err != nil {
		return nil, op.Invalid(err.Error())
	}
	return n.contact(ctx, theirs, func(ctx context.Context, theirs *wire.Address) (*call, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", shm.ContactPath(name))
		if err != nil {
			return nil, descriptor.Explain(err)
		}
		return n.propose(ctx, conn, theirs, []*Transport{t})
	})
}

// sharing returns which of the node's memory is to be fit for peers to map.
func (n *Node) sharing() memfd.Policy {
	switch {
	case !slices.ContainsFunc(n.transports, func(t *Transport) bool { return t.Traits.HostLocal }):
		return memfd.Never
	case len(n.transports) > 1:
		return memfd.KeepHugePages
	}
	return memfd.Always
}
