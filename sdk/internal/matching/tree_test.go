package matching

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// widePattern has one of thousands of masks, over so few bits that patterns often overlap.
func (d dice) widePattern() Pattern {
	some, more := d.wideTag(), d.wideTag()
	return NewPattern(d.pattern().Source, d.wideTag(), some|more)
}

func (d dice) wideTag() Tag { return Tag(d.Uint64()) & 0xf000_0000_00f0_000f }

func TestPostedYieldsTheOldestAmongManyMasks(t *testing.T) {
	type receive = Receive[int]
	for seed := range uint64(3) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var posted Posted[int]
		var model []*receive
		for step := range 6000 {
			if len(model) < 500 || d.grows(step) {
				r := &receive{Pattern: d.widePattern()}
				posted.Add(r)
				model = append(model, r)
				continue
			}
			source, tag := d.source(), d.wideTag()
			want := first(model, func(r *receive) bool { return selects(r.Pattern, source, tag) })
			if require.Same(t, want, posted.Find(source, tag), "seed %d, step %d", seed, step); want == nil {
				want = model[d.IntN(len(model))]
			}
			posted.Remove(want)
			model = without(model, want)
		}
	}
}

func TestHeldYieldsTheOldestToManyMasks(t *testing.T) {
	type message = Message[int]
	for seed := range uint64(3) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var held Held[int]
		var model []*message
		searches := 0
		for step := range 6000 {
			if len(model) < 500 || d.grows(step) {
				m := &message{Source: d.source(), Tag: d.wideTag(), Order: uint64(step)}
				held.Add(m)
				model = append(model, m)
				continue
			}
			p := d.widePattern()
			want := first(model, func(m *message) bool { return selects(p, m.Source, m.Tag) })
			if require.Same(t, want, held.Find(p), "seed %d, step %d", seed, step); want == nil {
				want = model[d.IntN(len(model))]
			}
			if held.index.tree != nil {
				searches++
			}
			held.Remove(want)
			model = without(model, want)
		}
		assert.Greater(t, searches, 500, "the tree was in use")
	}
}

// maskFamilies give the ith of many distinct masks.
var maskFamilies = []struct {
	name string
	mask func(i int, d dice) Tag
}{
	{"counting", func(i int, _ dice) Tag { return Exact &^ Tag(i<<32) }},
	{"random", func(_ int, d dice) Tag { return Tag(d.Uint64()) }},
}

// manyMasks makes patterns with distinct masks, and for each a tag that no other matches.
func manyMasks(count int, mask func(int, dice) Tag) (patterns []Pattern, tags []Tag) {
	d := dice{rand.New(rand.NewPCG(1, 0))}
	for i := range count {
		tags = append(tags, Tag(d.Uint64()))
		patterns = append(patterns, NewPattern(1, tags[i], mask(i, d)))
	}
	return patterns, tags
}

func TestASearchGrowsFarLessThanTheNumberOfMasks(t *testing.T) {
	for i, family := range maskFamilies {
		steps := func(count int) (sum float64) {
			patterns, tags := manyMasks(count, family.mask)
			var posted Posted[int]
			for _, p := range patterns {
				posted.Add(&Receive[int]{Pattern: p})
			}
			posted.catchUp()
			for i := 0; i < count; i += count / 200 {
				found, steps := posted.index.search(0, Pattern{1, tags[i], Exact}, func(*Receive[int]) bool { return true })
				require.Equal(t, patterns[i], found.Value.Pattern)
				sum += float64(steps)
			}
			return sum
		}
		assert.Less(t, steps(10_000)/steps(1000), []float64{2, 5.5}[i], family.name)
	}
}

// BenchmarkDistinctMasks matches one of many receives, or one of many messages, and replaces it.
func BenchmarkDistinctMasks(b *testing.B) {
	sides := map[string]func([]Pattern, []Tag) func(int){
		"posted": func(patterns []Pattern, tags []Tag) func(int) {
			var posted Posted[int]
			for _, p := range patterns {
				posted.Add(&Receive[int]{Pattern: p})
			}
			return func(i int) {
				r := posted.Find(1, tags[i])
				posted.Remove(r)
				posted.Add(r)
			}
		},
		"held": func(patterns []Pattern, tags []Tag) func(int) {
			var held Held[int]
			order := uint64(0)
			add := func(m *Message[int]) { order++; m.Order = order; held.Add(m) }
			for _, tag := range tags {
				add(&Message[int]{Source: 1, Tag: tag})
			}
			return func(i int) {
				m := held.Find(patterns[i])
				held.Remove(m)
				add(m)
			}
		},
	}
	for side, prepare := range sides {
		for _, family := range maskFamilies {
			b.Run(side+"/"+family.name, func(b *testing.B) {
				d := dice{rand.New(rand.NewPCG(2, 0))}
				few, many := prepare(manyMasks(1000, family.mask)), prepare(manyMasks(10_000, family.mask))
				var spent [2]time.Duration
				for b.Loop() {
					for i, cycle := range []func(){func() { few(d.IntN(1000)) }, func() { many(d.IntN(10_000)) }} {
						began := rig.CPUTime()
						for range 1000 {
							cycle()
						}
						spent[i] += rig.CPUTime() - began
					}
				}
				b.ReportMetric(float64(spent[0])/float64(1000*b.N), "ns/match-of-1000")
				b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-among-10000")
			})
		}
	}
}
