package sdk

import (
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
)

// Handles are the libfabric objects of one of a node's devices, for use with
// package sys. They stay the node's:
//
//   - Never close, change or free them. They are valid until the node closes.
//   - Open endpoints, queues and registrations of your own on them, from any
//     goroutine (the domain is FI_THREAD_SAFE), and poll those yourself.
//   - Close all that you opened before you close the node.
type Handles struct {
	// Device describes the device.
	Device provider.Device
	// Info is what the fabric and the domain were opened with.
	Info *sys.Info
	// Fabric and Domain are the device's own.
	Fabric *sys.FidFabric
	Domain *sys.FidDomain
}

// Handles returns the libfabric objects of each open device that has them.
func (n *Node) Handles() []Handles {
	var handles []Handles
	for r := range n.engine.Rails.Rails() {
		if d, ok := r.Device.(*ofi.Device); ok && !n.engine.Closing() {
			h := Handles{Device: r.Info}
			h.Info, h.Fabric, h.Domain = d.Handles()
			handles = append(handles, h)
		}
	}
	return handles
}
