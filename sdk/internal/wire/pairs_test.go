package wire

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// uses counts the links of each device on both sides, and requires that no link is repeated.
func uses(t *testing.T, pairs []Pair, callers, called int) [2][]int {
	require.NoError(t, ValidatePairs(pairs, callers, called))
	counts := [2][]int{make([]int, callers), make([]int, called)}
	for i, p := range pairs {
		require.Equal(t, i, slices.Index(pairs, p))
		counts[0][p[0]]++
		counts[1][p[1]]++
	}
	return counts
}

func TestWithoutSubnetsEveryDeviceIsUsedEvenly(t *testing.T) {
	for callers := 1; callers <= MaxLinks; callers++ {
		for called := 1; called <= MaxLinks; called++ {
			pairs := ChoosePairs(make([]netip.Prefix, callers), make([]netip.Addr, called))
			require.Len(t, pairs, max(callers, called))
			for _, counts := range uses(t, pairs, callers, called) {
				require.Positive(t, slices.Min(counts), "%d to %d", callers, called)
				require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "%d to %d", callers, called)
			}
		}
	}
}

func TestDevicesThatShareASubnetAreLinkedAndNoOthers(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var networks [2][]byte
		for side := range networks {
			for range 1 + random.IntN(6) {
				networks[side] = append(networks[side], byte(random.IntN(5)))
			}
		}
		var subnets []netip.Prefix
		var addrs []netip.Addr
		for _, network := range networks[0] {
			subnets = append(subnets, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, network, 0}), 24))
		}
		for _, network := range networks[1] {
			addrs = append(addrs, netip.AddrFrom4([4]byte{10, 0, network, 2}))
		}
		routed := !slices.ContainsFunc(networks[0], func(network byte) bool { return slices.Contains(networks[1], network) })

		pairs := ChoosePairs(subnets, addrs)
		for side, counts := range uses(t, pairs, len(subnets), len(addrs)) {
			for i, count := range counts {
				require.Equal(t, routed || slices.Contains(networks[1-side], networks[side][i]), count > 0, "%v gives %v", networks, pairs)
			}
		}
		for _, p := range pairs {
			require.True(t, routed || networks[0][p[0]] == networks[1][p[1]], "%v gives %v", networks, pairs)
		}
	}
}
