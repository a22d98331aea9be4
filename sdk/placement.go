package sdk

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/topology"
)

// Placement holds a region to some of a node's devices: it is registered there alone, and its
// transfers, windows and large messages are striped over the links there. The zero value is all devices.
//
// Other devices are used, and the region is registered on them too, only where those would not do: when
// they have failed, when the peer's memory is held to other links, and for a peer of release 85aa94c.
// On verbs, a window is also open on the one device that runs the node's atomics.
type Placement struct {
	kind    placementKind
	node    int
	devices []string
}

type placementKind uint8

const (
	anywhere placementKind = iota
	onNode
	onDevices
)

// OnNUMANode is the devices that are attached to a NUMA node, or all if it has none.
// [Node.AllocOn] also takes the pages from that node, for as long as it has any free.
func OnNUMANode(node int) Placement { return Placement{kind: onNode, node: node} }

// OnDevices is the devices with these names, which are those of [Node.Devices] or of the interfaces key.
func OnDevices(names ...string) Placement {
	return Placement{kind: onDevices, devices: slices.Clone(names)}
}

// resolve returns the devices, and the NUMA node or -1.
func (p Placement) resolve(n *Node) (devices *memory.Placement, node int, err error) {
	switch {
	case p.kind == onDevices:
		devices, err = n.engine.PlaceOnDevices(p.devices)
	case p.kind == onNode && p.node < 0:
		err = op.Invalid("the NUMA node is negative; for a device whose node is not known, use OnDevices")
	case p.kind == onNode:
		return n.engine.PlaceNear(topology.Location{Node: topology.NUMANode(p.node)}), p.node, nil
	}
	return devices, -1, err
}

// AllocOn is [Node.Alloc] for a region that is placed.
func (n *Node) AllocOn(size int, placement Placement) (*Region, error) {
	devices, node, err := placement.resolve(n)
	if err != nil {
		return nil, opError("alloc", "", err)
	}
	r, err := n.engine.AllocOn(size, devices, node)
	return n.newRegion("alloc", r, err)
}

// RegisterOn is [Node.Register] for a region that is placed. The pages stay where they are.
// With the zero Placement, as with Register, memory inside a live region is placed as that is.
func (n *Node) RegisterOn(data []byte, placement Placement) (*Region, error) {
	devices, _, err := placement.resolve(n)
	if err != nil {
		return nil, opError("register", "", err)
	}
	r, err := n.engine.RegisterOn(data, devices)
	return n.newRegion("register", r, err)
}
