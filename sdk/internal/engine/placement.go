package engine

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/topology"
	"github.com/weft-fabric/weft/sdk/provider"
)

// PlaceOnDevices holds memory to devices, which are named as in the configuration's interfaces.
func (n *Node) PlaceOnDevices(names []string) (*memory.Placement, error) {
	if len(names) == 0 {
		return nil, op.Invalid("the placement names no device")
	}
	p, all := new(memory.Placement), slices.Concat(n.Candidates()...)
	for _, name := range names {
		before := len(p.Devices)
		for _, d := range all {
			if name == d.Name || name+"-rdm" == d.Name || name == d.Interface && name != "" {
				p.Devices = append(p.Devices, d.Name)
			}
		}
		if len(p.Devices) == before {
			known := deviceNames(all)
			slices.Sort(known)
			return nil, op.Invalid(fmt.Sprintf("the node has no device %q; it has %q", name, slices.Compact(known)))
		}
	}
	return p, nil
}

// PlaceNear holds memory to each provider's devices that are nearest to a location. It returns nil if that is all of them.
func (n *Node) PlaceNear(target topology.Location) *memory.Placement {
	p, partial, sysfs := new(memory.Placement), false, topology.Local()
	for _, devices := range n.Candidates() {
		nics := make([]topology.Location, len(devices))
		for i, d := range devices {
			nics[i] = sysfs.NIC(d.Name, d.Interface)
		}
		nearest := topology.Nearest(target, nics)
		for _, i := range nearest {
			p.Devices = append(p.Devices, devices[i].Name)
		}
		partial = partial || len(nearest) < len(devices)
	}
	if !partial {
		return nil
	}
	return p
}

func deviceNames(devices []provider.Device) (names []string) {
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return names
}
