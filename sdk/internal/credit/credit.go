// Package credit bounds what a receiver holds for one sender, without letting
// a flood on one tag block the other tags.
//
// A sender spends credit on each message and keeps in its Outbox those that it
// cannot pay for. The receiver's Inbox returns credit once a quarter of the
// limit is free again. While it holds no more than half of the limit, that
// leaves the sender a quarter, which pays for any message. While it holds
// more, it tells the sender what each waiting receive wants, and one matching
// message passes the limit. So receiving in any order makes progress.
//
// A large message holds no bytes at its receiver. What bounds those is the copies that
// their sender keeps, in the same way: the receiver says what it wants while it holds
// announcements of more than half of MaxCopies.
//
// The package is plain state, with no locking and no I/O.
package credit

// Amount counts messages and their bytes. Running totals wrap around.
type Amount struct {
	Messages uint32 `json:"messages"`
	Bytes    uint32 `json:"bytes"`
}

// The range of limits that a receiver may set.
const (
	MaxMessages = 1 << 20
	MinBytes    = 256 << 10
	MaxBytes    = 1 << 30
)

// MaxCopies is the size of the large messages for one receiver from which the next
// one waits. The first minCopies never do, whatever their size.
const (
	MaxCopies = 256 << 20
	minCopies = 4
)

// Load is the size of a message, by where its bytes wait for a receive.
type Load struct {
	// Held bytes are paid for with credit. Kept ones stay with the sender.
	Held, Kept int
}

// MaxWants is the number of distinct patterns that a receiver tells one
// sender at a time.
const MaxWants = 1 << 20

// ValidLimit reports whether a receiver may use a as its limit.
func (a Amount) ValidLimit() bool {
	return a.Messages >= 1 && a.Messages <= MaxMessages && a.Bytes >= MinBytes && a.Bytes <= MaxBytes
}

// cost returns the price of a message under the limit a.
func (a Amount) cost(size Load) tally {
	return tally{1, int64(min(size.Held, int(a.Bytes/4)))}
}

// tally is an Amount that does not wrap.
type tally struct{ messages, bytes int64 }

func (t tally) plus(u tally) tally  { return tally{t.messages + u.messages, t.bytes + u.bytes} }
func (t tally) minus(u tally) tally { return tally{t.messages - u.messages, t.bytes - u.bytes} }

// exceeds reports whether t is above limit/divisor in either count.
func (t tally) exceeds(limit Amount, divisor uint32) bool {
	return t.messages > int64(limit.Messages/divisor) || t.bytes > int64(limit.Bytes/divisor)
}
