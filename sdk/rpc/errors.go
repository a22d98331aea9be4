package rpc

import (
	"errors"
	"fmt"
)

// Errors of a call, to test for with [errors.Is]. Any error of a call may also be
// [sdk.ErrOutcomeUnknown], which means that the handler may have run, in whole or in part.
var (
	// ErrUnavailable means that there was no connection. It comes with the reason.
	ErrUnavailable = errors.New("server unavailable")
	// ErrNoMethod means that the server has no handler of that name.
	ErrNoMethod = errors.New("no such method")
	// ErrRequestTooLarge means that the request is over the server's [WithMaxBody]. It was not sent.
	ErrRequestTooLarge = errors.New("request too large")
	// ErrReplyTooLarge means that the handler succeeded, but with a reply over the client's [WithMaxBody].
	ErrReplyTooLarge = errors.New("reply too large")
	// ErrAborted means that the handler panicked, or that the server could not move a body.
	ErrAborted = errors.New("aborted by the server")
	// ErrProtocol means that the other side broke this package's protocol, or has no version of it in common.
	ErrProtocol = errors.New("protocol error")
)

// Code is the application's number for a kind of [Error]. Zero means none.
type Code uint32

// Error is an error that a handler returned, as its caller gets it. It has the text
// of that error, up to 8 KiB, and the code of the first Error in its chain. So one
// that both sides declare works as a sentinel:
//
//	var ErrNotFound = &rpc.Error{Code: 1, Message: "not found"}
type Error struct {
	// Code is the kind of error.
	Code Code
	// Message is its text.
	Message string
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Is makes [errors.Is] match errors that have the same code, unless that is zero.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && e.Code != 0 && e.Code == other.Code
}

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}
