package sdk

import (
	"log/slog"

	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Address lets another node reach this one with [Node.AddPeer], with no
// listener. Whoever has it can become a peer, so pass it only to those who may.
// It is good until its node closes. Addresses can be compared with ==.
type Address struct{ sealed string }

// Address returns the node's address, and from then on the node admits those who
// have it. On tcp it lists every interface that is up, unless bind or interfaces names some.
func (n *Node) Address() (Address, error) {
	address, err := n.engine.Address()
	if err != nil {
		return Address{}, opError("address", "", err)
	}
	return Address{string(address.Bytes())}, nil
}

// ParseAddress reads the text form of an address.
func ParseAddress(text string) (Address, error) {
	var a Address
	err := a.UnmarshalText([]byte(text))
	return a, err
}

var errNoAddress = op.Invalid("the address is empty")

func (a Address) parse() (wire.Address, error) {
	if a.sealed == "" {
		return wire.Address{}, errNoAddress
	}
	parsed, err := wire.ParseAddress([]byte(a.sealed))
	if err != nil {
		return parsed, op.Invalid(err.Error())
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
		return op.Invalid(err.Error())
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
		return op.Invalid(err.Error())
	}
	return a.UnmarshalBinary(sealed)
}

// String names the node and leaves out the secret; MarshalText gives the whole.
func (a Address) String() string {
	parsed, err := a.parse()
	if err != nil {
		return "no address"
	}
	return connect.NameOf(parsed.Incarnation)
}

// GoString keeps the secret out of %#v.
func (a Address) GoString() string { return a.String() }

// LogValue keeps the secret out of logs.
func (a Address) LogValue() slog.Value { return slog.StringValue(a.String()) }
