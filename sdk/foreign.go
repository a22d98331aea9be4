package sdk

import (
	"encoding/hex"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// FabricAddress is the name of an FI_EP_RDM endpoint, as fi_getname gives it.
type FabricAddress []byte

// String returns the address in hexadecimal.
func (a FabricAddress) String() string { return hex.EncodeToString(a) }

// ForeignKey is a registration's key, as fi_mr_key gives it.
type ForeignKey uint64

// ForeignBase is the remote address of a window's first byte: a virtual address where
// the provider has FI_MR_VIRT_ADDR, and otherwise an offset in the registration.
type ForeignBase uint64

// ForeignWindow is registered memory as any libfabric program describes it, for
// plain RMA with peers that are not Weft. Its text form is the three fields that
// dma-libfabric uses: "01007fffab 42 139638282147448".
type ForeignWindow struct {
	// Address is the owner's endpoint.
	Address FabricAddress
	// Key opens the memory.
	Key ForeignKey
	// Base is the remote address of its first byte.
	Base ForeignBase
}

// ParseForeignWindow reads a hexadecimal fabric address, a decimal key and a
// decimal remote address, with space between them.
func ParseForeignWindow(text string) (ForeignWindow, error) {
	if limit := 2*wire.MaxName + 128; len(text) > limit {
		return ForeignWindow{}, op.Invalid(fmt.Sprintf("%d bytes are too many for a foreign window; the limit is %d", len(text), limit))
	}
	fields := strings.Fields(text)
	if len(fields) != 3 {
		return ForeignWindow{}, op.Invalid(fmt.Sprintf("a foreign window has 3 fields (hex address, key, remote address), not %d", len(fields)))
	}
	address, err := hex.DecodeString(fields[0])
	if err != nil {
		return ForeignWindow{}, op.Invalid("the fabric address is not pairs of hexadecimal digits")
	}
	key, keyErr := strconv.ParseUint(fields[1], 10, 64)
	base, baseErr := strconv.ParseUint(fields[2], 10, 64)
	if keyErr != nil || baseErr != nil {
		return ForeignWindow{}, op.Invalid("the key and the remote address must be decimal numbers of up to 64 bits")
	}
	return ForeignWindow{Address: address, Key: ForeignKey(key), Base: ForeignBase(base)}, nil
}

// MarshalText returns the three fields, key included. It never fails.
func (w ForeignWindow) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s %d %d", w.Address, w.Key, w.Base), nil
}

// UnmarshalText is [ParseForeignWindow].
func (w *ForeignWindow) UnmarshalText(text []byte) error {
	parsed, err := ParseForeignWindow(string(text))
	if err == nil {
		*w = parsed
	}
	return err
}

// String leaves out the key; MarshalText gives the whole.
func (w ForeignWindow) String() string { return "a window at " + w.Address.String() }

// GoString keeps the key out of %#v.
func (w ForeignWindow) GoString() string { return w.String() }

// LogValue keeps the key out of logs.
func (w ForeignWindow) LogValue() slog.Value { return slog.StringValue(w.String()) }

// FabricAddress returns the address from which this node reaches foreign peers.
// On EFA they must insert it before they are read or written. On tcp, set bind
// or interfaces to choose the network that it names.
func (n *Node) FabricAddress() (FabricAddress, error) {
	r, err := n.engine.ForeignRail()
	if err != nil {
		return nil, opError("fabric address", "", err)
	}
	return FabricAddress(r.Device.Name()), nil
}

// AddForeignPeer returns the peer for a libfabric program that is not Weft, on
// the node's first provider. [Node.AttachForeign] calls it; call it yourself
// before such a program uses a window that this node exports on EFA.
//
// Such a peer is never sent a message, so its absence shows only in operations:
// they fail with [ErrStalled], or with [ErrPeerLost] within 1.5 times peer_timeout.
func (n *Node) AddForeignPeer(address FabricAddress) (*Peer, error) {
	p, err := n.engine.AddForeignPeer(wire.Name(address))
	return connected(p, "add foreign peer", "", err)
}

// AttachForeign opens length bytes of a program that is not Weft to reads and
// writes, at no cost but the first contact. Only that program knows whether the
// key, range and rights are right; on tcp, an operation that it refuses also
// fails those in flight beside it.
func (n *Node) AttachForeign(window ForeignWindow, length int64) (*Remote, error) {
	if length < 0 || uint64(window.Base)+uint64(length) < uint64(window.Base) {
		return nil, opError("attach", "", fmt.Errorf("%w: %d bytes at remote address %d", ErrOutOfRange, length, window.Base))
	}
	p, err := n.engine.AddForeignPeer(wire.Name(window.Address))
	if err == nil && device.Key(window.Key)&^p.Traits.KeyMask != 0 {
		err = op.Invalid("the key is longer than the provider's keys")
	}
	if err != nil {
		return nil, opError("attach", "", err)
	}
	return peerOf(&p.Owner).remoteOf(p.Remotes.ForeignWindow(wire.Grant{Key: uint64(window.Key), Base: uint64(window.Base)}, length)), nil
}

// Export describes the window for a program that is not Weft. That program
// cannot be told of a revocation, so call done once it has finished: until then,
// [Window.Revoke] on tcp closes the key but returns [ErrQuarantined], since an
// access that has begun may go on. On EFA without RDMA write it returns that too,
// and the key stays open until the node closes.
func (w *Window) Export() (window ForeignWindow, done func(), err error) {
	r, err := w.node.engine.ForeignRail()
	var grant wire.Grant
	if err == nil {
		grant, done, err = w.window.Export(r)
	}
	if err != nil {
		return window, nil, opError("export", "", err)
	}
	return ForeignWindow{FabricAddress(r.Device.Name()), ForeignKey(grant.Key), ForeignBase(grant.Base)}, done, nil
}
