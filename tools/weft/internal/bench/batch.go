package bench

import (
	"context"

	"github.com/weft-fabric/weft/sdk"
)

// batch drives a queue whose operations are fixed, one for each slot, and are
// run again and again. A slot's index is its operation's ID.
type batch struct {
	queue       *sdk.Queue
	slots       []slotState
	pending     []sdk.Op
	completions []sdk.Completion
}

type slotState struct {
	op   sdk.Op
	busy bool
	// Of the latest completion.
	moved int
	crc   sdk.CRC
}

func newBatch(node *sdk.Node, slots int, describe func(id sdk.OpID, slot int) sdk.Op) *batch {
	b := &batch{
		queue:       node.NewQueue(slots),
		slots:       make([]slotState, slots),
		pending:     make([]sdk.Op, 0, slots),
		completions: make([]sdk.Completion, slots),
	}
	for slot := range b.slots {
		b.slots[slot].op = describe(sdk.OpID(slot), slot)
	}
	return b
}

// add has a slot's operation start with the next submit.
func (b *batch) add(slot int) {
	b.slots[slot].busy = true
	b.pending = append(b.pending, b.slots[slot].op)
}

func (b *batch) submit(ctx context.Context) error {
	if len(b.pending) == 0 {
		return nil
	}
	_, err := b.queue.Submit(ctx, b.pending...)
	b.pending = b.pending[:0]
	return err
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
