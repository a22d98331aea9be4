// Package sequence turns packets that a fabric may lose, repeat and reorder
// into a stream: a Sender keeps each packet until it is acknowledged, and a
// Receiver yields each exactly once, in order. It does no locking and no I/O.
package sequence

// Number counts packets from 0, and wraps around.
type Number uint32

// After reports whether n comes later than m.
func (n Number) After(m Number) bool { return int32(n-m) > 0 }

// MaxWindow is the most packets that may be unacknowledged. It is a power of
// two, so that a ring indexed by Number survives the wrap.
const MaxWindow = 64

// Sender numbers packets and keeps those that are not yet acknowledged.
type Sender[P any] struct {
	// Window is the receiver's limit on unacknowledged packets.
	Window int

	acked, next Number
	kept        [MaxWindow]*P
}

// Next returns the number that the next packet gets.
func (s *Sender[P]) Next() Number { return s.next }

// Len returns the number of unacknowledged packets.
func (s *Sender[P]) Len() int { return int(s.next - s.acked) }

// Full reports whether the next packet must wait for an acknowledgement.
func (s *Sender[P]) Full() bool { return s.Len() >= s.Window }

// Add numbers a packet and keeps it. The sender must not be Full.
func (s *Sender[P]) Add(p *P) Number {
	s.kept[s.next%MaxWindow] = p
	s.next++
	return s.next - 1
}

// At returns the i-th oldest unacknowledged packet.
func (s *Sender[P]) At(i int) *P { return s.kept[(s.acked+Number(i))%MaxWindow] }

// Acknowledge lets go of the oldest packet if it comes before expected, and
// returns it. Call it until it returns nil. A stale or impossible number
// releases nothing.
func (s *Sender[P]) Acknowledge(expected Number) *P {
	if n := expected - s.acked; n == 0 || n > s.next-s.acked {
		return nil
	}
	p := s.kept[s.acked%MaxWindow]
	s.kept[s.acked%MaxWindow] = nil
	s.acked++
	return p
}

// Verdict says what to do with a packet that arrived.
type Verdict uint8

const (
	// InTurn means: use it now, then call Next until it returns nil.
	InTurn Verdict = iota
	// Early means: Keep a copy.
	Early
	// Repeated means: drop it, and acknowledge, since the sender is in doubt.
	Repeated
)

// Receiver puts packets back in order. The zero value expects packet 0.
type Receiver[P any] struct {
	expected Number
	early    [MaxWindow]*P
}

// Expected returns the number of the first packet that is not yet used.
func (r *Receiver[P]) Expected() Number { return r.expected }

// Arrive judges packet n.
func (r *Receiver[P]) Arrive(n Number) Verdict {
	switch {
	case n == r.expected:
		r.expected++
		return InTurn
	case n-r.expected < MaxWindow && r.early[n%MaxWindow] == nil:
		return Early
	}
	return Repeated
}

// Keep stores a packet that was Early.
func (r *Receiver[P]) Keep(n Number, p *P) { r.early[n%MaxWindow] = p }

// Next returns the kept packet whose turn has come, or nil.
func (r *Receiver[P]) Next() *P {
	p := r.early[r.expected%MaxWindow]
	if p != nil {
		r.early[r.expected%MaxWindow] = nil
		r.expected++
	}
	return p
}

// Alone reports whether a packet is in turn, and the one after it has not come early.
func (r *Receiver[P]) Alone(n Number) bool { return n == r.expected && r.early[(n+1)%MaxWindow] == nil }
