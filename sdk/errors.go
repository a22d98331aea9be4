package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sys"
)

// Errors to test for with errors.Is. A context's error, a [sys.Errno] and
// [errors.ErrUnsupported] may be in an error's chain too.
var (
	// ErrClosed means that this side closed the node, peer, listener, region,
	// pool or queue.
	ErrClosed = errors.New("closed")
	// ErrPeerLost means that the peer left, died or fell silent.
	ErrPeerLost = errors.New("peer lost")
	// ErrPeerLeft is the ErrPeerLost of a peer that closed the connection on purpose.
	ErrPeerLeft = fmt.Errorf("%w: it closed the connection", ErrPeerLost)
	// ErrRefused means that the other side turned a handshake down.
	ErrRefused = handshake.ErrRefused
	// ErrRevoked means that a window is no longer open, or that a token was
	// never good at this peer.
	ErrRevoked = errors.New("window revoked")
	// ErrOutOfRange means that an operation reaches outside its window or region.
	ErrOutOfRange = errors.New("out of range")
	// ErrReadOnly means that an operation would change a window or memory that
	// may only be read.
	ErrReadOnly = errors.New("read-only")
	// ErrInvalid means that an argument, token or address is malformed.
	ErrInvalid = errors.New("invalid argument")
	// ErrChecksum means that the local buffer's CRC is not the expected one.
	ErrChecksum = errors.New("checksum mismatch")
	// ErrStalled means that the provider would not take an operation within
	// progress_deadline, and that the peer gave no sign of life meanwhile.
	ErrStalled = errors.New("no progress")
	// ErrQuarantined means that the fabric may still touch some memory, and
	// cannot be stopped. Do not reuse or unmap it before [Region.Freed] or [Window.Freed] says so.
	ErrQuarantined = errors.New("memory quarantined")
	// ErrUndelivered means that messages which Send had accepted may not have arrived.
	ErrUndelivered = errors.New("messages are unacknowledged")
	// ErrOutcomeUnknown accompanies the cause when a failed operation may have
	// taken effect, in whole or in part. Without it, the operation never started,
	// except that ErrChecksum and a TruncatedError come after the bytes have moved.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// OpError is the error of a failed operation.
type OpError struct {
	// Op names the operation, such as "write" or "dial".
	Op string
	// Peer names the other side, if there is one.
	Peer string
	// Errno and Detail are the provider's code and text, if it reported the fault.
	Errno  sys.Errno
	Detail string
	// Err is the cause.
	Err error

	started bool
}

// Error returns "op peer: cause", and says so if the outcome is unknown.
func (e *OpError) Error() string {
	text := e.Op
	if e.Peer != "" {
		text += " " + e.Peer
	}
	text += ": " + e.Err.Error()
	if e.started {
		text += " (" + ErrOutcomeUnknown.Error() + ")"
	}
	return text
}

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }

// Is makes errors.Is find [ErrOutcomeUnknown].
func (e *OpError) Is(target error) bool { return e.started && target == ErrOutcomeUnknown }

func opError(op, peer string, err error) *OpError {
	e := &OpError{Op: op, Peer: peer, Err: err}
	if fault := (*ofi.Fault)(nil); errors.As(err, &fault) {
		e.Detail = fault.Text
	}
	errors.As(err, &e.Errno)
	return e
}

// TruncatedError reports a message that was longer than its receive buffer.
// The buffer holds the message's first bytes, and the rest is dropped.
type TruncatedError struct {
	// N is the message's true length, as in [Message], and Buffer the room that there was.
	N, Buffer int
}

// Error gives both lengths.
func (e *TruncatedError) Error() string {
	return fmt.Sprintf("a message of %d bytes does not fit in %d", e.N, e.Buffer)
}

func invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalid, why) }

func unsupported(why string) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, why) }

// checkRange reports whether length bytes at offset lie within size.
func checkRange(what string, offset, length, size int64) error {
	if offset < 0 || length < 0 || offset > size || length > size-offset {
		return fmt.Errorf("%w: %d bytes at offset %d of a %s of %d", ErrOutOfRange, length, offset, what, size)
	}
	return nil
}
