package topology

import "slices"

// Nearest returns the indices of the NICs that are closest to target, in order: those under its
// lowest bridge that has any, or else those on its NUMA node, and of these the ones on its host
// bridge. If nothing tells the NICs apart, that is all of them.
func Nearest(target Location, nics []Location) (indices []int) {
	var best closeness
	for i, nic := range nics {
		c := closenessOf(target, nic)
		switch order := slices.Compare(c[:], best[:]); {
		case order > 0:
			best, indices = c, []int{i}
		case order == 0:
			indices = append(indices, i)
		}
	}
	return indices
}

// OnNode returns the indices of the NICs on a NUMA node, or of all if it has none.
func OnNode(node NUMANode, nics []Location) []int { return Nearest(Location{Node: node}, nics) }

// closeness is what two devices share, the weightiest first. The node comes before the
// host bridge because a hypervisor may put the devices of all nodes on one.
type closeness [3]int

func closenessOf(a, b Location) closeness {
	var bridges, node, root int
	for bridges < min(len(a.Bridges), len(b.Bridges)) && a.Bridges[bridges] == b.Bridges[bridges] {
		bridges++
	}
	if a.Node != NoNode && a.Node == b.Node {
		node = 1
	}
	if a.Root != "" && a.Root == b.Root {
		root = 1
	}
	return closeness{bridges, node, root}
}
