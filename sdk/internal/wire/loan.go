package wire

import (
	"errors"
	"fmt"
)

// LoanID names a buffer that a node has lent to its peer, until that returns it.
type LoanID uint32

// Loan is the value of the answer to a Borrow.
type Loan struct {
	ID   LoanID
	Size uint32
}

// Word encodes l for Reply.Value.
func (l Loan) Word() uint64 { return uint64(l.ID)<<32 | uint64(l.Size) }

// ParseLoan decodes Reply.Value.
func ParseLoan(word uint64) Loan { return Loan{LoanID(word >> 32), uint32(word)} }

const (
	// MaxExtents bounds those of one Fill or Drain.
	MaxExtents = 4096
	// ExtentSize is the length of each in the body of an Extents frame.
	ExtentSize = GetSize
)

// AppendExtents encodes the body of an Extents frame.
func AppendExtents(b []byte, extents []Extent) []byte {
	for _, e := range extents {
		b = AppendGet(b, e)
	}
	return b
}

// ParseExtents adds those of a frame to a list.
func ParseExtents(extents []Extent, body []byte) ([]Extent, error) {
	if len(body)%ExtentSize != 0 {
		return nil, errors.New("malformed list of extents")
	}
	if len(extents)+len(body)/ExtentSize > MaxExtents {
		return nil, fmt.Errorf("it listed more than %d extents for one buffer", MaxExtents)
	}
	for ; len(body) > 0; body = body[ExtentSize:] {
		e, err := parseExtent(body)
		if err != nil {
			return nil, err
		}
		extents = append(extents, e)
	}
	return extents, nil
}
