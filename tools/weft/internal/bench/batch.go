package bench

import (
	"context"

	"github.com/weft-fabric/weft/sdk"
)

// batch drives a queue whose operations are fixed, one for each slot, and are
// run again and again. A slot's index is its operation's ID.
type batch struct {
	queue       *sdk.Queue
	ops         []sdk.Op
	slots       []slotState
	pending     []stretch
	completions []sdk.Completion
}

// stretch is slots in a row, whose operations are submitted where they lie.
type stretch struct{ first, end int }

type slotState struct {
	busy bool
	// Of the latest completion.
	moved int
	crc   sdk.CRC
}

func newBatch(node *sdk.Node, slots int, describe func(id sdk.OpID, slot int) sdk.Op) *batch {
	b := &batch{
		queue:       node.NewQueue(slots),
		slots:       make([]slotState, slots),
		ops:         make([]sdk.Op, slots),
		pending:     make([]stretch, 0, slots),
		completions: make([]sdk.Completion, slots),
	}
	for slot := range b.slots {
		b.ops[slot] = describe(sdk.OpID(slot), slot)
	}
	return b
}

// add has a slot's operation start with the next submit.
func (b *batch) add(slot int) {
	b.slots[slot].busy = true
	if last := len(b.pending) - 1; last >= 0 && b.pending[last].end == slot {
		b.pending[last].end++
	} else {
		b.pending = append(b.pending, stretch{slot, slot + 1})
	}
}

func (b *batch) submit(ctx context.Context) error {
	for _, s := range b.pending {
		if _, err := b.queue.Submit(ctx, b.ops[s.first:s.end]...); err != nil {
			return err
		}
	}
	b.pending = b.pending[:0]
	return nil
}

// turn submits what was added, and waits for at least one operation to end.
func (b *batch) turn(ctx context.Context) error {
	if err := b.submit(ctx); err != nil {
		return err
	}
	n, err := b.queue.Wait(ctx, b.completions)
	for i := range n {
		c := &b.completions[i]
		if c.Err != nil {
			return c.Err
		}
		slot := &b.slots[c.ID]
		slot.busy, slot.moved, slot.crc = false, c.N, c.CRC
	}
	return err
}

// await returns once a slot's operation has ended.
func (b *batch) await(ctx context.Context, slot int) error {
	for b.slots[slot].busy {
		if err := b.turn(ctx); err != nil {
			return err
		}
	}
	return nil
}
