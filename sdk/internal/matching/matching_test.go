package matching

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const seeds, steps = 20, 1500

// dice draws from so few sources, tags and masks that they often meet.
type dice struct{ *rand.Rand }

func (d dice) source() Source { return []Source{1, 2, 3, 4 | Private}[d.IntN(4)] }
func (d dice) tag() Tag       { return Tag(d.IntN(6)) | Tag(d.IntN(2))<<63 }

func (d dice) pattern() Pattern {
	source := d.source()
	if d.IntN(3) == 0 {
		source = AnySource
	}
	return NewPattern(source, d.tag(), []Tag{Exact, Exact, Exact, Exact, Exact, 7, 1<<63 | 3, 0}[d.IntN(8)])
}

// grows alternates between filling and draining, to cross the depth at which the index starts.
func (d dice) grows(step int) bool { return d.IntN(10) < []int{7, 2}[step/100%2] }

// selects is the rule, stated apart from Pattern.Matches.
func selects(p Pattern, source Source, tag Tag) bool {
	if p.Source == AnySource {
		return source < Private && (tag^p.Tag)&p.Mask == 0
	}
	return source == p.Source && (tag^p.Tag)&p.Mask == 0
}

func first[T any](items []*T, wanted func(*T) bool) *T {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return items[i]
	}
	return nil
}

func without[T any](items []*T, item *T) []*T {
	return slices.DeleteFunc(items, func(other *T) bool { return other == item })
}

func TestPostedYieldsTheOldestMatchingReceive(t *testing.T) {
	type receive = Receive[int]
	for seed := range uint64(seeds) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var posted Posted[int]
		var model, spare []*receive
		remove := func(r *receive) {
			require.True(t, r.Waiting())
			posted.Remove(r)
			require.False(t, r.Waiting())
			model, spare = without(model, r), append(spare, r)
		}
		for step := range steps {
			switch choice := d.IntN(8); {
			case d.grows(step):
				r := new(receive)
				if len(spare) > 0 {
					r, spare = spare[0], spare[1:]
				}
				r.Pattern = d.pattern()
				posted.Add(r)
				model = append(model, r)
			case choice == 0 && len(model) > 0:
				remove(model[d.IntN(len(model))])
			case choice == 2 && len(model) > 0:
				r := model[d.IntN(len(model))]
				posted.Remove(r)
				posted.AddAt(r, r.order)
			case choice == 1:
				p := d.pattern()
				require.Same(t, first(model, func(r *receive) bool { return r.Pattern == p }), posted.With(p), "seed %d, step %d", seed, step)
			default:
				source, tag := d.source(), d.tag()
				want := first(model, func(r *receive) bool { return selects(r.Pattern, source, tag) })
				if require.Same(t, want, posted.Find(source, tag), "seed %d, step %d", seed, step); want != nil {
					remove(want)
				}
			}
			require.Equal(t, len(model), posted.Len())
		}
		for _, p := range slices.Collect(posted.Patterns()) {
			require.Equal(t, model[0].Pattern, p)
			remove(model[0])
		}
		assert.Empty(t, model)
		assert.Empty(t, posted.index.queues)
		assert.Empty(t, posted.masks)
	}
}

func TestHeldYieldsTheOldestMatchingMessage(t *testing.T) {
	type message = Message[int]
	for seed := range uint64(seeds) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var held Held[int]
		var model, taken []*message
		add := func(m *message) {
			held.Add(m)
			model = append(model, m)
			slices.SortFunc(model, func(a, b *message) int { return cmp.Compare(a.Order, b.Order) })
		}
		remove := func(m *message) {
			require.True(t, m.Waiting())
			held.Remove(m)
			require.False(t, m.Waiting())
			model, taken = without(model, m), append(taken, m)
		}
		for step := range steps {
			switch choice := d.IntN(10); {
			case d.grows(step):
				add(&message{Source: d.source(), Tag: d.tag(), Order: uint64(step)})
			case choice == 0 && len(model) > 0:
				remove(model[d.IntN(len(model))])
			case choice == 1 && len(taken) > 0: // its receive was cancelled
				m := taken[d.IntN(len(taken))]
				taken = without(taken, m)
				add(m)
			default:
				p := d.pattern()
				if step%40 == 0 {
					held.charge(view{p.Mask, p.Source == AnySource}, 1<<30) // so that masks get and lose indexes often
				}
				want := first(model, func(m *message) bool { return selects(p, m.Source, m.Tag) })
				if require.Same(t, want, held.Find(p), "seed %d, step %d", seed, step); want != nil {
					remove(want)
				}
			}
			require.Equal(t, len(model), held.Len())
			require.Same(t, first(model, func(*message) bool { return true }), held.Oldest())
		}
		for len(model) > 0 {
			remove(model[0])
		}
		assert.Empty(t, held.index.queues)
	}
}

var depths = []int{10, 1000, 100_000}

// postedCycle fills a Posted with distinct tags. The result matches the newest
// and posts it again: the worst case for a scan.
func postedCycle(depth int) func() {
	var posted Posted[int]
	for i := range depth {
		posted.Add(&Receive[int]{Pattern: NewPattern(1, Tag(i), Exact)})
	}
	return func() {
		r := posted.Find(1, Tag(depth-1))
		posted.Remove(r)
		posted.Add(r)
	}
}

// heldCycle is the same for a Held.
func heldCycle(depth int) func() {
	var held Held[int]
	for i := range depth {
		held.Add(&Message[int]{Source: 1, Tag: Tag(i), Order: uint64(i)})
	}
	return func() {
		m := held.Find(NewPattern(1, Tag(depth-1), Exact))
		held.Remove(m)
		held.Add(m)
	}
}

// maskedCycle is heldCycle for a receive from any source that ignores the low bits.
func maskedCycle(depth int) func() {
	var held Held[int]
	for i := range depth {
		held.Add(&Message[int]{Source: 1, Tag: Tag(i << 8), Order: uint64(i)})
	}
	cycle := func() {
		m := held.Find(NewPattern(AnySource, Tag((depth-1)<<8), Exact&^0xff))
		held.Remove(m)
		held.Add(m)
	}
	for range 2 * indexCost {
		cycle()
	}
	return cycle
}

func TestMatchingAllocatesNothingInTheSteadyState(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(1000, postedCycle(100)))
	assert.Zero(t, testing.AllocsPerRun(1000, heldCycle(100)))
	assert.Zero(t, testing.AllocsPerRun(1000, maskedCycle(100)))
}

func benchmarkDepths(b *testing.B, prepare func(depth int) func()) {
	for _, depth := range depths {
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			cycle := prepare(depth)
			cycle() // builds the index
			b.ReportAllocs()
			for b.Loop() {
				cycle()
			}
		})
	}
}

func BenchmarkPostedReceives(b *testing.B) { benchmarkDepths(b, postedCycle) }
func BenchmarkHeldMessages(b *testing.B)   { benchmarkDepths(b, heldCycle) }
func BenchmarkMaskedReceives(b *testing.B) { benchmarkDepths(b, maskedCycle) }
