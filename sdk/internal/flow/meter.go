package flow

import "time"

const (
	// evidence is how many bytes a link must have moved before its rate is believed.
	evidence = 4 << 20
	// memory is the busy time after which what was measured counts for half.
	memory = 100 * time.Millisecond
)

// Meter measures the rate of a link while that has work. The zero value is ready.
type Meter struct {
	inFlight int
	since    time.Duration // the last landing, or the start of the work if that is later
	busy     time.Duration
	bytes    int64
	known    bool
}

// Sent notes a chunk that is to be measured. Ended must follow.
func (m *Meter) Sent(at time.Duration) {
	if m.inFlight++; m.inFlight == 1 {
		m.since = at
	}
}

// Ended follows such a chunk. One that failed has moved no bytes, and its time does not count.
func (m *Meter) Ended(at time.Duration, bytes int) {
	if m.inFlight--; bytes > 0 {
		if m.busy > memory && m.known {
			m.busy, m.bytes = m.busy/2, m.bytes/2
		}
		m.busy, m.bytes = m.busy+at-m.since, m.bytes+int64(bytes)
		m.known = m.known || m.bytes >= evidence
	}
	m.since = at
}

// Rate returns bytes a second, or 0 while that is not known.
func (m *Meter) Rate() float64 {
	if !m.known || m.busy <= 0 {
		return 0
	}
	return float64(m.bytes) / m.busy.Seconds()
}

// Weight is a link's share of a transfer, against the Full one of the fastest.
type Weight int

const (
	// Full is the weight of the fastest link, and of one whose rate is not known.
	Full Weight = 256
	// least leaves the slowest link enough work to show that it has become faster.
	least = Full / 32
	// alike is the weight from which a difference is taken for noise.
	alike = Full * 7 / 8
)

// Weigh returns the weight of a link beside the fastest. It errs a little toward Full: where the
// processor is the limit, each link's rate only mirrors its share, and a chance difference must wear off.
func Weigh(rate, fastest float64) Weight {
	if w := Weight(1.02 * float64(Full) * rate / max(fastest, 1)); rate > 0 && w < alike {
		return max(w, least)
	}
	return Full
}

// Stripe returns the size of the chunks that a link of weight w gets of a transfer, if all links
// weigh sum. That is in as few equal rounds as keep each within limit, so that all end together.
func Stripe(total int, w, sum Weight, limit int) int {
	round := max(limit*int(sum)/int(Full), 1)
	parts := (total + round - 1) / round * int(sum)
	return min((total*int(w)+parts-1)/parts, limit)
}
