package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
)

// Name is an endpoint's address on its fabric, as fi_getname gives it.
type Name []byte

// MaxName is the longest Name.
const MaxName = 256

// Transport is a way to reach a node: a provider and an endpoint type.
type Transport struct {
	Provider string `json:"provider"`
	Endpoint string `json:"endpoint"`
	// Scope must be equal on both nodes. It tells apart what shares a
	// provider's name and cannot talk: hosts on shm, wire protocols on tcp.
	Scope string `json:"scope,omitempty"`
}

// String quotes the fields unless they are plain text, since they may come from a stranger.
func (t Transport) String() string {
	name := t.Provider + "/" + t.Endpoint
	if t.Scope != "" {
		name += " (" + t.Scope + ")"
	}
	if quoted := fmt.Sprintf("%.200q", name); quoted != `"`+name+`"` {
		return quoted
	}
	return name
}

// Party is what one side of a connection tells the other about itself.
type Party struct {
	Incarnation Incarnation   `json:"incarnation"`
	Conn        ConnID        `json:"conn"`
	Names       []Name        `json:"names,omitempty"` // one for each device
	Packet      int           `json:"packet"`          // the largest that it receives
	Window      int           `json:"window"`
	Transfer    int           `json:"transfer"` // the largest RMA that its devices take
	Credit      credit.Amount `json:"credit"`
	Timeout     time.Duration `json:"timeout"` // how long it lets a link be silent
	// Attempt grows with each connection of the node, so that a late copy of an
	// old Greeting cannot displace a newer connection.
	Attempt  uint64   `json:"attempt,omitempty"`
	Features Features `json:"features,omitempty"`
	// Via is the address at which a listener's handshake arrived, as it sees that.
	Via netip.Addr `json:"via,omitzero"`
}

// Validate checks that a peer's terms are within the protocol's limits.
func (p *Party) Validate() error {
	switch {
	case p.Incarnation == 0 || p.Conn == 0:
		return errors.New("it did not identify itself")
	case p.Packet < MinPacket || p.Packet > MaxPacket:
		return fmt.Errorf("its packet size, %d, is not between %d and %d", p.Packet, MinPacket, MaxPacket)
	case p.Window < 1 || p.Window > sequence.MaxWindow:
		return fmt.Errorf("its window, %d, is not between 1 and %d", p.Window, sequence.MaxWindow)
	case p.Transfer < 1 || p.Timeout <= 0 || !p.Credit.ValidLimit():
		return errors.New("its transfer size, timeout or credit is out of range")
	}
	return validateNames(p.Names)
}

func validateNames(names []Name) error {
	if len(names) > MaxLinks {
		return fmt.Errorf("it lists %d devices; the limit is %d", len(names), MaxLinks)
	}
	for _, name := range names {
		if len(name) == 0 || len(name) > MaxName {
			return fmt.Errorf("it lists a fabric address of %d bytes", len(name))
		}
	}
	return nil
}

// Pair is a link: the index of a device of the node that calls, and of one of
// the node that is called.
type Pair [2]int

// ValidatePairs checks a peer's choice of links.
func ValidatePairs(pairs []Pair, callers, called int) error {
	if len(pairs) == 0 || len(pairs) > MaxLinks {
		return fmt.Errorf("it asks for %d links; from 1 to %d are allowed", len(pairs), MaxLinks)
	}
	for _, p := range pairs {
		if p[0] < 0 || p[0] >= callers || p[1] < 0 || p[1] >= called {
			return errors.New("it asks for a link to a device that is not listed")
		}
	}
	return nil
}

// Encode returns the JSON form of one of this package's terms.
func Encode[T Party | Greeting | Acceptance | Address](terms *T) []byte {
	b, err := json.Marshal(terms)
	if err != nil {
		panic(err) // these types hold only numbers, strings and bytes
	}
	return b
}
