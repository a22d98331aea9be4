package trial

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// StampSize is the length of the number that starts each slot, and so the least size.
const StampSize = 8

// Last is set in the stamp of a sender's last message of a run.
const Last uint64 = 1 << 63

const (
	cacheLine = 64
	// period is prime, so bytes that land a power of two away do not fit the pattern.
	period = 251
)

// ErrWrongData means that what arrived is not what was sent.
var ErrWrongData = errors.New("wrong data")

// pattern is a whole number of periods, so it can be laid end to end.
var pattern = func() (p [period * 64]byte) {
	for i := range p {
		p[i] = byte(1 + i%period)
	}
	return p
}()

// Expect fails with [ErrWrongData] unless got is want.
func Expect(what string, got, want uint64) error {
	if got != want {
		return wrong(what, got, want)
	}
	return nil
}

func wrong(what string, got, want uint64) error {
	return fmt.Errorf("%w: %s is %d, want %d", ErrWrongData, what, got, want)
}

// Ring is the buffers of one direction: slots that are used in turn. Each holds a
// stamp, which changes during a run, and then a pattern, which does not.
type Ring struct {
	// Size is the length of a slot, and Depth their number.
	Size, Depth int

	stride int
	memory []byte
}

// NewRing lays slots out in memory from alloc, and stamps each with its index.
func NewRing(size, depth int, alloc func(length int) ([]byte, error)) (*Ring, error) {
	r := &Ring{Size: size, Depth: depth, stride: (size + cacheLine - 1) / cacheLine * cacheLine}
	var err error
	if r.memory, err = alloc(r.stride * depth); err != nil {
		return nil, err
	}
	for slot := range depth {
		for rest := r.Slot(slot)[StampSize:]; len(rest) > 0; {
			rest = rest[copy(rest, pattern[:]):]
		}
		r.SetStamp(slot, uint64(slot))
	}
	return r, nil
}

// Offset returns where a slot starts in the ring's memory.
func (r *Ring) Offset(slot int) int { return slot * r.stride }

// Slot returns a slot's bytes.
func (r *Ring) Slot(slot int) []byte { return r.memory[r.Offset(slot):][:r.Size] }

// After returns the slot whose turn is next.
func (r *Ring) After(slot int) int {
	if slot+1 == r.Depth {
		return 0
	}
	return slot + 1
}

// Stamp returns a slot's stamp.
func (r *Ring) Stamp(slot int) uint64 { return binary.LittleEndian.Uint64(r.memory[r.Offset(slot):]) }

// SetStamp changes a slot's stamp.
func (r *Ring) SetStamp(slot int, stamp uint64) {
	binary.LittleEndian.PutUint64(r.memory[r.Offset(slot):], stamp)
}

// verify compares every slot with the pattern.
func (r *Ring) verify() error {
	for slot := range r.Depth {
		data := r.Slot(slot)
		for at := StampSize; at < len(data); at += len(pattern) {
			part := data[at:min(at+len(pattern), len(data))]
			if bytes.Equal(part, pattern[:len(part)]) {
				continue
			}
			for i := range part {
				if part[i] != pattern[i] {
					return fmt.Errorf("%w: byte %d of slot %d", ErrWrongData, at+i, slot)
				}
			}
		}
	}
	return nil
}

// countWrites counts the writes by the sequence numbers that they left, since RMA tells its target nothing.
func (r *Ring) countWrites() (count uint64, err error) {
	depth := uint64(r.Depth)
	for slot := range r.Depth {
		if err := Expect("the slot of a write", r.Stamp(slot)%depth, uint64(slot)); err != nil {
			return 0, err
		}
		count += r.Stamp(slot)/depth + 1
	}
	return count, nil
}

// Shape is the size and number of a ring's slots. The zero Shape stands for no ring.
type Shape struct{ Size, Depth int }

// Shapes returns the rings that one side receives into and sends from.
func (p Plan) Shapes(initiator bool) (in, out Shape) {
	data := Shape{p.Size, p.Depth}
	if p.Work == FetchAdd || p.OnePlace && (p.Work == Write || p.Work == Read) {
		data.Depth = 1
	}
	switch p.Work {
	case Write, FetchAdd:
		out = data
	case Read:
		in = data
	case PingPong, Idle:
		in, out = Shape{p.Size, 1}, Shape{p.Size, 1}
	case Rate, Stream:
		if !initiator {
			return data, Shape{StampSize, 1}
		}
		// An acknowledgement for each half of the window may be on its way, and the final one.
		return Shape{StampSize, 3}, Shape{p.Size, max(p.Depth, p.Senders)}
	case Register:
	}
	if !initiator {
		return out, in
	}
	return in, out
}
