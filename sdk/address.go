package sdk

import (
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Address lets another node reach this one with [Node.AddPeer], with no
// listener. Whoever has it can become a peer, so pass it only to those who may.
// It is good until its node closes. Addresses can be compared with ==.
type Address struct{ sealed string }

// Address returns the node's address, and from then on the node admits those who
// have it. On tcp it lists every interface that is up, unless bind or interfaces names some.
func (n *Node) Address() (Address, error) {
	address, err := n.address()
	if err != nil {
		return Address{}, opError("address", "", err)
	}
	return Address{string(address.Bytes())}, nil
}

func (n *Node) address() (*wire.Address, error) {
	n.mu.Lock()
	if n.greeting == (wire.Secret{}) {
		n.greeting = wire.NewSecret()
	}
	address, closing := &wire.Address{Version: wire.Version, Incarnation: n.incarnation, Secret: n.greeting, Features: wire.Supported}, n.closing
	n.mu.Unlock()
	if closing {
		return nil, ErrClosed
	}

	transports, err := n.sharedTransports()
	if err != nil {
		transports = n.transports // these routes only name the providers
	}
	for _, t := range transports {
		var devices []*device
		if devices, err = n.openTransport(t, netip.Addr{}); err != nil {
			n.log.Warn("provider left out of the address", "provider", t.Provider, "reason", err)
			continue
		}
		address.Routes = append(address.Routes, wire.Route{Transport: t.wire(), Names: n.party(0, devices).Names})
	}
	if len(address.Routes) == 0 {
		return nil, err
	}
	address.Contacts, err = n.contacts()
	return address, err
}

// ParseAddress reads the text form of an address.
func ParseAddress(text string) (Address, error) {
	var a Address
	err := a.UnmarshalText([]byte(text))
	return a, err
}

var errNoAddress = invalid("the address is empty")

func (a Address) parse() (wire.Address, error) {
	if a.sealed == "" {
		return wire.Address{}, errNoAddress
	}
	parsed, err := wire.ParseAddress([]byte(a.sealed))
	if err != nil {
		return parsed, invalid(err.Error())
	}
	return parsed, nil
}

// MarshalBinary returns the address, secret included.
func (a Address) MarshalBinary() ([]byte, error) {
	if a.sealed == "" {
		return nil, errNoAddress
	}
	return []byte(a.sealed), nil
}

// UnmarshalBinary reads the result of MarshalBinary, or fails with [ErrInvalid].
func (a *Address) UnmarshalBinary(data []byte) error {
	if _, err := wire.ParseAddress(data); err != nil {
		return invalid(err.Error())
	}
	a.sealed = string(data)
	return nil
}

// MarshalText returns the address, secret included, as one word that is safe
// in URLs and shells.
func (a Address) MarshalText() ([]byte, error) {
	sealed, err := a.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return wire.AddressText(sealed), nil
}

// UnmarshalText reads the result of MarshalText, or fails with [ErrInvalid].
func (a *Address) UnmarshalText(text []byte) error {
	sealed, err := wire.AddressBytes(text)
	if err != nil {
		return invalid(err.Error())
	}
	return a.UnmarshalBinary(sealed)
}

// String names the node and leaves out the secret; MarshalText gives the whole.
func (a Address) String() string {
	parsed, err := a.parse()
	if err != nil {
		return "no address"
	}
	return nodeName(parsed.Incarnation)
}

// GoString keeps the secret out of %#v.
func (a Address) GoString() string { return a.String() }

// LogValue keeps the secret out of logs.
func (a Address) LogValue() slog.Value { return slog.StringValue(a.String()) }

func nodeName(id wire.Incarnation) string { return fmt.Sprintf("node-%016x", uint64(id)) }

// String names the node as its peers' logs do, and leaves out its address's secret.
func (n *Node) String() string { return nodeName(n.incarnation) }

// GoString keeps the secret out of %#v.
func (n *Node) GoString() string { return n.String() }
