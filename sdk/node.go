package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/provider"
)

// Node is one process's presence on the fabric. It owns the devices, the peers
// and the registered memory. Make one with [Open].
type Node struct {
	engine  engine.Node
	observe func(kind op.Kind, bytes int, took time.Duration, err error)
}

// Open makes a node on the providers that cfg lists. Those that this host
// lacks are logged and passed over; if none is left, the error is a
// [*provider.Error] that says why for each. The context bounds only the call.
//
// Open does not read the environment: get cfg from [config.Load] or
// [config.FromEnv] to let WEFT_* variables apply.
func Open(ctx context.Context, cfg config.Config, options ...Option) (*Node, error) {
	o := engine.Options{Credit: credit.Amount{Messages: 8192, Bytes: 8 << 20}, MaxPooled: 1 << 30}
	applyAll(&o, options)
	if err := errors.Join(o.Err, ctx.Err(), cfg.Validate()); err != nil {
		return nil, opError("open", "", err)
	}
	n := &Node{observe: o.Observe}
	if err := n.engine.Init(cfg.WithDefaults(), &o, func(p *peer.Peer) fmt.Stringer { return &Peer{n, p} }); err != nil {
		return nil, errors.Join(opError("open", "", err), n.Close())
	}
	return n, nil
}

// Provider returns the first provider of the configuration that this host can
// use. A peer that lacks it gets a later one: see [Peer.Provider].
func (n *Node) Provider() config.Provider { return n.engine.Provider() }

// Devices returns the devices that the node has opened. On tcp with neither
// bind nor interfaces set, a device opens when a connection first uses it.
func (n *Node) Devices() []provider.Device {
	var devices []provider.Device
	for r := range n.engine.Rails.Rails() {
		devices = append(devices, r.Info)
	}
	return devices
}

// Peers returns the peers that are connected now, oldest first.
func (n *Node) Peers() []*Peer {
	var peers []*Peer
	for _, p := range n.engine.Living() {
		if p.Lock(); p.Stage() == peer.Established {
			peers = append(peers, peerOf(&p.Owner))
		}
		p.Unlock()
	}
	return peers
}

// String names the node as its peers' logs do, and leaves out its address's secret.
func (n *Node) String() string { return connect.NameOf(n.engine.Incarnation) }

// GoString keeps the secret out of %#v.
func (n *Node) GoString() string { return n.String() }

// Shutdown refuses new operations, and waits for those under way, for peers to
// acknowledge every message, and for their reads and writes that are under way. Then
// it closes the node. Receives that nothing has matched are not waited for. A large
// message is acknowledged only when the peer receives it.
//
// The node is closed even if ctx ends first. Shutdown returns [ErrUndelivered], with
// [ErrPeerLost], if a peer was lost with messages unacknowledged, unless the
// application has since closed that peer.
func (n *Node) Shutdown(ctx context.Context) error {
	lost, fault := n.engine.Shutdown(ctx)
	return errors.Join(failure("shutdown", "", lost), failure("close", "", fault))
}

// Close ends the node. Every operation under way fails with [ErrClosed] at once.
// Messages that Send has accepted get up to a second to arrive, which for a large one
// means to be received; if any may not have, Close returns [ErrUndelivered]. Regions
// stay mapped until each is closed, so their bytes remain safe to use. Close may be
// called more than once, and only the first call reports lost messages.
func (n *Node) Close() error {
	lost, fault := n.engine.Close()
	if fault == nil {
		return failure("close", "", lost)
	}
	return errors.Join(failure("close", "", lost), opError("close", "", fault))
}
