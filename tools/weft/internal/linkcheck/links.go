package linkcheck

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/provider"
)

type link struct{ here, there provider.Device }

// pairUp puts every device in a link, as nodes do: by subnet where any share one, and otherwise in order.
func pairUp(ours, theirs []provider.Device) (links []link) {
	for i, first := range ours {
		inSubnet := func(devices []provider.Device) []provider.Device {
			return slices.DeleteFunc(slices.Clone(devices), func(d provider.Device) bool { return !first.Subnet.Contains(d.Addr) })
		}
		if len(inSubnet(ours[:i])) == 0 {
			links = append(links, inOrder(inSubnet(ours), inSubnet(theirs))...)
		}
	}
	if links == nil {
		return inOrder(ours, theirs)
	}
	return links
}

func inOrder(ours, theirs []provider.Device) (links []link) {
	if len(ours) == 0 || len(theirs) == 0 {
		return nil
	}
	for i := range max(len(ours), len(theirs)) {
		links = append(links, link{ours[i%len(ours)], theirs[i%len(theirs)]})
	}
	return links
}
