package linkcheck

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// atomics is the exercise of every atomic operation on the window's first word. The word
// starts as plain bytes, so a device that swaps them, or misreads an operand, shows.
func atomics[T uint32 | uint64](in *initiator, w sdk.Word[T]) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		random := func() T { return T(rand.Uint64()) }
		word, v, mask := random(), T(0), random()
		first := in.local.Span(0, 8)
		binary.LittleEndian.PutUint64(first.Bytes(), uint64(word))
		if err := in.window.Write(ctx, first, 0); err != nil {
			return 0, err
		}
		unchanged, merged := func() T { return word }, func() T { return word&^mask | v&mask }
		operations := []struct {
			name string
			do   func() (T, error)
			next func() T
		}{
			{"Add", func() (T, error) { return w.Add(ctx, v) }, func() T { return word + v }},
			{"And", func() (T, error) { return w.And(ctx, v) }, func() T { return word & v }},
			{"Or", func() (T, error) { return w.Or(ctx, v) }, func() T { return word | v }},
			{"Xor", func() (T, error) { return w.Xor(ctx, v) }, func() T { return word ^ v }},
			{"Swap", func() (T, error) { return w.Swap(ctx, v) }, func() T { return v }},
			{"CompareAndSwap", func() (T, error) { return w.CompareAndSwap(ctx, word, v) }, func() T { return v }},
			{"a CompareAndSwap that must not store", func() (T, error) { return w.CompareAndSwap(ctx, ^word, v) }, unchanged},
			{"MaskedSwap", func() (T, error) { return w.MaskedSwap(ctx, v, mask) }, merged},
			{"MaskedCompareAndSwap", func() (T, error) { return w.MaskedCompareAndSwap(ctx, word^mask, ^mask, v, mask) }, merged},
			{"Load", func() (T, error) { return w.Load(ctx) }, unchanged},
		}
		began, previous := time.Now(), "a write"
		for _, o := range operations {
			v = random()
			old, err := o.do()
			if err != nil {
				return 0, fmt.Errorf("%s: %w", o.name, err)
			}
			if old != word {
				return 0, fmt.Errorf("%s found %#x after %s, not %#x", o.name, old, previous, word)
			}
			word, previous = o.next(), o.name
		}
		return time.Since(began) / time.Duration(len(operations)), nil
	}
}
