package sdk

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sys"
)

// Errors to test for with errors.Is. A context's error, a [sys.Errno] and
// [errors.ErrUnsupported] may be in an error's chain too.
var (
	// ErrClosed means that this side closed the node, peer, listener, region,
	// pool or queue.
	ErrClosed = op.ErrClosed
	// ErrPeerLost means that the peer left, died or fell silent.
	ErrPeerLost = op.ErrPeerLost
	// ErrPeerLeft is the ErrPeerLost of a peer that closed the connection on purpose.
	ErrPeerLeft = op.ErrPeerLeft
	// ErrRefused means that the other side turned a handshake down.
	ErrRefused = handshake.ErrRefused
	// ErrRevoked means that a window is no longer open, or that a token was
	// never good at this peer.
	ErrRevoked = op.ErrRevoked
	// ErrOutOfRange means that an operation reaches outside its window or region.
	ErrOutOfRange = op.ErrOutOfRange
	// ErrReadOnly means that an operation would change a window or memory that
	// may only be read.
	ErrReadOnly = op.ErrReadOnly
	// ErrInvalid means that an argument, token or address is malformed.
	ErrInvalid = op.ErrInvalid
	// ErrChecksum means that the local buffer's CRC is not the expected one.
	ErrChecksum = op.ErrChecksum
	// ErrStalled means that the provider would not take an operation within
	// progress_deadline, and that the peer gave no sign of life meanwhile.
	ErrStalled = op.ErrStalled
	// ErrQuarantined means that the fabric may still touch some memory, and
	// cannot be stopped. Do not reuse or unmap it before [Region.Freed] or [Window.Freed] says so.
	ErrQuarantined = op.ErrQuarantined
	// ErrUndelivered means that messages which Send had accepted may not have arrived.
	ErrUndelivered = op.ErrUndelivered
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
	if fault := (*device.Fault)(nil); errors.As(err, &fault) {
		e.Detail = fault.Text
	}
	errors.As(err, &e.Errno)
	return e
}

// failure is opError, or nil if err is.
func failure(op, peer string, err error) error {
	if err == nil {
		return nil
	}
	return opError(op, peer, err)
}

// errorOf returns what the application is told of a result that has an error.
func errorOf(r *op.Result) error {
	cause := r.Err
	if truncation, ok := cause.(op.Truncation); ok { //nolint:errorlint // The engine never wraps it.
		cause = &TruncatedError{N: truncation.Size, Buffer: truncation.Room}
	}
	e := opError(OpKind(r.Kind).String(), r.Owner.Name, cause)
	e.started = r.Started
	return e
}

// TruncatedError reports a message that was longer than its receive buffer.
// The buffer holds the message's first bytes, and the rest is dropped.
type TruncatedError struct {
	// N is the message's true length, as in [Message], and Buffer the room that there was.
	N, Buffer int
}

// Error gives both lengths.
func (e *TruncatedError) Error() string { return op.Truncation{Size: e.N, Room: e.Buffer}.Error() }
