package memory

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheIndexFindsAContainingClaimWheneverThereIsOne(t *testing.T) {
	type stretch struct{ start, end int }
	arena := make([]byte, 1<<14)
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		draw := func(within stretch) stretch {
			start := within.start + random.IntN(within.end-within.start)
			return stretch{start, min(start+1+random.IntN(1<<random.IntN(13)), within.end)}
		}
		var x index
		var claims []*Claim
		model := make(map[*Claim]stretch)
		for step := range 1500 {
			s := draw(stretch{0, len(arena)})
			switch choice := random.IntN(10); {
			case choice < 2 && len(claims) < 40:
				c := &Claim{Data: arena[s.start:s.end]}
				x.add(c)
				claims, model[c] = append(claims, c), s
				continue
			case choice < 3 && len(claims) > 0:
				i := random.IntN(len(claims))
				x.remove(claims[i])
				x.remove(claims[i])
				delete(model, claims[i])
				claims = slices.Delete(claims, i, i+1)
				continue
			case choice < 7 && len(claims) > 0: // at a claim's very edges, or a byte beyond
				s = model[claims[random.IntN(len(claims))]]
				s = stretch{max(s.start-random.IntN(2), 0), min(s.end+random.IntN(2), len(arena))}
			}
			covers := func(c *Claim) bool { return model[c].start <= s.start && s.end <= model[c].end }
			found := x.find(arena[s.start:s.end])
			require.Equal(t, slices.ContainsFunc(claims, covers), found != nil, "seed %d, step %d", seed, step)
			require.True(t, found == nil || covers(found), "seed %d, step %d", seed, step)
		}
		for _, c := range claims {
			x.remove(c)
		}
		assert.Empty(t, x.cells)
		assert.Zero(t, x.levels)
	}
}

// BenchmarkRegionLookup finds, among many regions, the one that contains some memory.
func BenchmarkRegionLookup(b *testing.B) {
	const stride, size, hot = 4096, 3000, 10
	for _, count := range []int{10, 1000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			m, err := Map(count * stride)
			require.NoError(b, err)
			defer m.Close()
			var x index
			for i := range count {
				x.add(&Claim{Data: m.Data[i*stride:][:size]})
			}
			// The same number is looked up at each count, so that this measures the index and not the cache.
			for i := 0; b.Loop(); i++ {
				if x.find(m.Data[i%hot*(count/hot)*stride+100:][:200]) == nil {
					b.Fatal("a region was not found")
				}
			}
		})
	}
}
