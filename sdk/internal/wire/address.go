package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
)

// Address is all that it takes to greet a node over the fabric.
type Address struct {
	Version     int         `json:"version"` // of the protocol that the node speaks
	Incarnation Incarnation `json:"incarnation"`
	Secret      Secret      `json:"secret"`
	Routes      []Route     `json:"routes"` // in the node's order of preference
	// Contacts are the TCP ports at which it takes a handshake under the secret, one for each interface.
	Contacts []netip.AddrPort `json:"contacts,omitempty"`
	Features Features         `json:"features,omitempty"`
}

// MaxContacts is the most that an address lists.
const MaxContacts = 64

// Route lists a node's devices on one transport.
type Route struct {
	Transport Transport `json:"transport"`
	Names     []Name    `json:"names"`
}

var addressEnvelope = envelope{name: "address", letter: 'A', version: 1, limit: 32 << 10}

// Bytes encodes a.
func (a *Address) Bytes() []byte { return addressEnvelope.seal(Encode(a)) }

// AddressText turns the result of Bytes into characters that are safe in URLs
// and shells.
func AddressText(sealed []byte) []byte { return addressEnvelope.toText(sealed) }

// AddressBytes undoes AddressText. The result is yet to be parsed.
func AddressBytes(text []byte) ([]byte, error) { return addressEnvelope.fromText(text) }

// ParseAddress decodes the result of Bytes.
func ParseAddress(sealed []byte) (Address, error) {
	body, err := addressEnvelope.open(sealed)
	if err != nil {
		return Address{}, err
	}
	var a Address
	if json.Unmarshal(body, &a) != nil || a.Incarnation == 0 || len(a.Routes) == 0 {
		return Address{}, errors.New("the address is malformed")
	}
	for _, route := range a.Routes {
		if len(route.Names) == 0 {
			return Address{}, errors.New("the address is malformed: it lists no device")
		}
		if err := validateNames(route.Names); err != nil {
			return Address{}, fmt.Errorf("the address is malformed: %w", err)
		}
	}
	if len(a.Contacts) > MaxContacts {
		return Address{}, fmt.Errorf("the address is malformed: it lists %d interfaces; the limit is %d", len(a.Contacts), MaxContacts)
	}
	for _, contact := range a.Contacts {
		if ip := contact.Addr(); contact.Port() == 0 || ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
			return Address{}, errors.New("the address is malformed: an interface in it names no one host and port")
		}
	}
	return a, nil
}
