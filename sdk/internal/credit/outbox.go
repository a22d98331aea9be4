package credit

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
)

// Blocked is a message that waits for credit. Its owner embeds it.
type Blocked[T any] struct {
	Value T
	size  Load
	entry matching.Message[*Blocked[T]]
}

// Waiting reports whether the message is in an Outbox.
func (b *Blocked[T]) Waiting() bool { return b.entry.Waiting() }

type want = matching.Receive[struct{}]

// Outbox is a sender's account with one receiver. Patterns here have no
// source. No blocked message ever matches a standing want.
type Outbox[T any] struct {
	// Limit is the receiver's limit.
	Limit Amount

	owed    tally
	copies  tally  // of the large messages that are not released
	freed   Amount // the receiver's running total, as last heard
	order   uint64
	blocked matching.Held[*Blocked[T]]
	wants   matching.Posted[struct{}]
	spare   list.Spare[want]
}

// Spend pays for a new message if there is credit and no message is before it.
func (o *Outbox[T]) Spend(size Load) bool {
	return o.blocked.Len() == 0 && o.pay(size)
}

func (o *Outbox[T]) pay(size Load) bool {
	if o.owed.plus(o.Limit.cost(size)).exceeds(o.Limit, 1) || size.Kept > 0 && o.copies.bytes >= MaxCopies && o.copies.messages >= minCopies {
		return false
	}
	o.charge(size)
	return true
}

func (o *Outbox[T]) charge(size Load) {
	if o.owed = o.owed.plus(o.Limit.cost(size)); size.Kept > 0 {
		o.copies = o.copies.plus(tally{1, int64(size.Kept)})
	}
}

// Release follows the end of a message's copy. Call Next afterwards.
func (o *Outbox[T]) Release(size Load) {
	if size.Kept > 0 {
		o.copies = o.copies.minus(tally{1, int64(size.Kept)})
	}
}

// Pass lets a new message that Spend refused pass the limit, if the receiver
// wants it. It returns the want that this uses up.
func (o *Outbox[T]) Pass(tag matching.Tag, size Load) (matching.Pattern, bool) {
	w := o.wants.Find(matching.AnySource, tag)
	if w == nil {
		return matching.Pattern{}, false
	}
	o.charge(size)
	o.drop(w)
	return w.Pattern, true
}

// Block keeps a message that both Spend and Pass refused.
func (o *Outbox[T]) Block(b *Blocked[T], tag matching.Tag, size Load) {
	o.order++
	b.size = size
	b.entry.Tag, b.entry.Order, b.entry.Value = tag, o.order, b
	o.blocked.Add(&b.entry)
}

// Cancel takes a blocked message back. Call Next afterwards: a smaller one
// behind it may fit.
func (o *Outbox[T]) Cancel(b *Blocked[T]) { o.blocked.Remove(&b.entry) }

// Refund takes the receiver's running total of freed credit, and reports
// whether it was news. Totals may arrive late, twice and out of order.
func (o *Outbox[T]) Refund(freed Amount) bool {
	messages := int64(int32(freed.Messages - o.freed.Messages))
	if messages <= 0 || messages > o.owed.messages {
		return false
	}
	o.owed = o.owed.minus(tally{messages, int64(freed.Bytes - o.freed.Bytes)})
	o.freed = freed
	return true
}

// Next pays for the oldest blocked message and returns it, or returns nil.
func (o *Outbox[T]) Next() *Blocked[T] {
	m := o.blocked.Oldest()
	if m == nil || !o.pay(m.Value.size) {
		return nil
	}
	o.blocked.Remove(m)
	return m.Value
}

// Want returns the oldest blocked message that matches, which then passes the
// limit. If there is none, the want stands until it is used or retracted.
func (o *Outbox[T]) Want(p matching.Pattern) (*Blocked[T], error) {
	if m := o.blocked.Find(p); m != nil {
		o.blocked.Remove(m)
		o.charge(m.Value.size)
		return m.Value, nil
	}
	if o.wants.With(p) != nil {
		return nil, nil
	}
	if o.wants.Len() >= MaxWants {
		return nil, errors.New("it wants more tags at once than the protocol allows")
	}
	w := o.spare.Get()
	if w == nil {
		w = new(want)
	}
	w.Pattern = p
	o.wants.Add(w)
	return nil, nil
}

// Retract ends a standing want.
func (o *Outbox[T]) Retract(p matching.Pattern) {
	if w := o.wants.With(p); w != nil {
		o.drop(w)
	}
}

// RetractAll ends every standing want.
func (o *Outbox[T]) RetractAll() {
	if o.wants.Len() > 0 {
		o.wants = matching.Posted[struct{}]{}
	}
}

func (o *Outbox[T]) drop(w *want) {
	o.wants.Remove(w)
	o.spare.Put(w)
}
