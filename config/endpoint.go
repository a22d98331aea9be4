package config

import (
	"fmt"
	"slices"
	"strings"
)

// Endpoint is a kind of libfabric endpoint. The SDK's API is the same on each.
type Endpoint int

// The kinds of endpoint.
const (
	// EndpointAuto lets the node choose for each provider and peer.
	EndpointAuto Endpoint = iota
	// EndpointMsg is FI_EP_MSG: a connection of its own for each peer.
	EndpointMsg
	// EndpointRDM is FI_EP_RDM: one endpoint for all the peers on a device.
	EndpointRDM
)

var endpointNames = []string{EndpointAuto: "auto", EndpointMsg: "msg", EndpointRDM: "rdm"}

func (e Endpoint) check() error {
	if e < 0 || int(e) >= len(endpointNames) {
		return fmt.Errorf("unknown endpoint %d; use one of %s", int(e), strings.Join(endpointNames, ", "))
	}
	return nil
}

// String returns "auto", "msg" or "rdm".
func (e Endpoint) String() string {
	if e.check() != nil {
		return fmt.Sprintf("Endpoint(%d)", int(e))
	}
	return endpointNames[e]
}

// MarshalText implements [encoding.TextMarshaler].
func (e Endpoint) MarshalText() ([]byte, error) { return []byte(e.String()), e.check() }

// UnmarshalText implements [encoding.TextUnmarshaler]. It ignores case, and
// also takes libfabric's names, FI_EP_MSG and FI_EP_RDM.
func (e *Endpoint) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(text))), "fi_ep_")
	i := slices.Index(endpointNames, name)
	if i < 0 {
		return fmt.Errorf("unknown endpoint %s; %s", quote(string(text)), suggest(name, endpointNames))
	}
	*e = Endpoint(i)
	return nil
}
