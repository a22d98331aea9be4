package list

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var l List[int]
	links, model := make([]Link[int], 12), []int{}
	for step := range 5000 {
		i := random.IntN(len(links))
		e, at := &links[i], slices.Index(model, i)
		e.Value = i
		require.Equal(t, at >= 0, e.Linked())
		switch choice := random.IntN(5); {
		case choice == 0:
			value, ok := l.Pop()
			if require.Equal(t, len(model) > 0, ok); ok {
				require.Equal(t, model[0], value)
				model = model[1:]
			}
		case at >= 0:
			require.Same(t, &l, e.List())
			e.Unlink()
			e.Unlink()
			model = slices.Delete(model, at, at+1)
		case choice == 1:
			l.PushFront(e)
			model = slices.Insert(model, 0, i)
		case choice == 2 && len(model) > 0:
			mark := random.IntN(len(model))
			l.InsertBefore(e, &links[model[mark]])
			model = slices.Insert(model, mark, i)
		default:
			l.PushBack(e)
			model = append(model, i)
		}
		require.Equal(t, model, l.Values(), "step %d", step)
		if require.Equal(t, len(model), l.Len()); len(model) > 0 {
			require.Same(t, &links[model[len(model)-1]], l.Back())
		} else {
			require.Nil(t, l.Back())
		}
	}
}

func TestALinkCannotBeOnTwoLists(t *testing.T) {
	var first, second List[int]
	var e Link[int]
	first.PushBack(&e)
	assert.Panics(t, func() { second.PushBack(&e) })
}

func TestSpareKeepsABoundedNumber(t *testing.T) {
	var s Spare[int]
	for range maxSpare + 10 {
		s.Put(new(int))
	}
	kept := 0
	for s.Get() != nil {
		kept++
	}
	assert.Equal(t, maxSpare, kept)
}
