package op

import (
	"errors"
	"fmt"
)

// The causes that package sdk exports, and documents.
var (
	ErrClosed      = errors.New("closed")
	ErrPeerLost    = errors.New("peer lost")
	ErrPeerLeft    = fmt.Errorf("%w: it closed the connection", ErrPeerLost)
	ErrRevoked     = errors.New("window revoked")
	ErrOutOfRange  = errors.New("out of range")
	ErrReadOnly    = errors.New("read-only")
	ErrInvalid     = errors.New("invalid argument")
	ErrChecksum    = errors.New("checksum mismatch")
	ErrStalled     = errors.New("no progress")
	ErrQuarantined = errors.New("memory quarantined")
	ErrUndelivered = errors.New("messages are unacknowledged")
)

var (
	// ErrRegionClosed ends the operations of a region that is closed.
	ErrRegionClosed = fmt.Errorf("the region is %w", ErrClosed)
	// ErrDropped ends what is wanted no more. No caller sees it.
	ErrDropped = errors.New("dropped")
)

// Truncation is the error of a message of Size bytes, for which a receive had only so much Room.
type Truncation struct{ Size, Room int }

func (t Truncation) Error() string {
	return fmt.Sprintf("a message of %d bytes does not fit in %d", t.Size, t.Room)
}

// Invalid returns an ErrInvalid.
func Invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalid, why) }

// Unsupported returns an errors.ErrUnsupported.
func Unsupported(why string) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, why) }

// CheckRange reports whether length bytes at offset lie within size.
func CheckRange(what string, offset, length, size int64) error {
	if offset < 0 || length < 0 || offset > size || length > size-offset {
		return outOfRange(what, offset, length, size)
	}
	return nil
}

func outOfRange(what string, offset, length, size int64) error {
	return fmt.Errorf("%w: %d bytes at offset %d of a %s of %d", ErrOutOfRange, length, offset, what, size)
}
