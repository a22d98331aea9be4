package wire

import "net/netip"

// ChoosePairs links the caller's devices, known by their subnets, to the called
// node's, known by their addresses, so that each is used and none much more
// than another. Where some share a subnet, only those are linked. Devices with
// no IP address have zero values.
func ChoosePairs(subnets []netip.Prefix, addrs []netip.Addr) []Pair {
	if pairs := spread(len(subnets), len(addrs), func(p Pair) bool { return subnets[p[0]].Contains(addrs[p[1]]) }); pairs != nil {
		return pairs
	}
	return spread(len(subnets), len(addrs), func(Pair) bool { return true })
}

func spread(callers, called int, allowed func(Pair) bool) []Pair {
	var pairs []Pair
	uses := [2][]int{make([]int, callers), make([]int, called)}
	for side, other := range [2]int{1, 0} {
		for i := range uses[side] {
			var best, p Pair
			found := false
			for j := range uses[other] {
				p[side], p[other] = i, j
				if allowed(p) && (!found || uses[other][j] < uses[other][best[other]]) {
					best, found = p, true
				}
			}
			if found && uses[side][i] == 0 && len(pairs) < MaxLinks {
				uses[0][best[0]]++
				uses[1][best[1]]++
				pairs = append(pairs, best)
			}
		}
	}
	return pairs
}
