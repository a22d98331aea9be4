package sim

import (
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/traits"
)

// Profile is a kind of device. One that is not Hardware serves its peers only while it is polled.
type Profile struct {
	device.Capabilities
	// Ordered says that what goes from one endpoint to another keeps its order, and is lost only in a reset.
	Ordered bool
}

// The profiles have their providers' traits, less all that needs a socket.

// Stream is like tcp on a shared endpoint.
func Stream() Profile { return profile(config.TCP, config.EndpointRDM) }

// Connected is like tcp with an endpoint for each link.
func Connected() Profile { return profile(config.TCP, config.EndpointMsg) }

// Datagram is like efa-direct.
func Datagram() Profile { return profile(config.EFADirect, config.EndpointRDM) }

func profile(provider config.Provider, endpoint config.Endpoint) Profile {
	t := traits.Of(provider, endpoint)
	t.UsesIP, t.OnDemand, t.Listens, t.Diverts, t.ReusesNames = false, false, false, false, false
	return Profile{Ordered: !t.Hardware, Capabilities: device.Capabilities{
		Traits: t, Shared: endpoint == config.EndpointRDM, Pins: t.Hardware,
		MaxMessage: max(t.Packet, t.WidePacket), MaxTransfer: 1 << 30, TransmitDepth: 1024, ReceiveDepth: 1024, Contexts: 1 << 14, KeyMask: 1<<32 - 1,
	}}
}

// Conditions is how well a device's cable works. They may change at any time.
type Conditions struct {
	// Each transit takes Latency, and up to Jitter more. Without order, that reorders.
	Latency, Jitter time.Duration
	// Rate is the bytes that it sends in a second. Zero is no limit.
	Rate int
	// Loss and Duplication are the chances that a send is not delivered, or is twice. They need a profile without order.
	Loss, Duplication float64
	// Refusal is the chance that a post must be tried again.
	Refusal float64
}
