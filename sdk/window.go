package sdk

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Rights say what peers may do in a window. There is no write-only: on EFA, a
// write is known to have landed only when it has been read back.
type Rights uint8

const (
	// ReadOnly allows reads and atomic loads.
	ReadOnly Rights = iota + 1
	// ReadWrite allows everything.
	ReadWrite
)

// String returns "read-only" or "read-write".
func (r Rights) String() string {
	switch r {
	case ReadOnly:
		return "read-only"
	case ReadWrite:
		return "read-write"
	}
	return fmt.Sprintf("Rights(%d)", uint8(r))
}

func rightsOf(writable bool) Rights {
	if writable {
		return ReadWrite
	}
	return ReadOnly
}

// Window is a part of a region that is open to the peers who have its token. It
// has keys of its own, which reach its range with its rights and nothing else.
type Window struct {
	node   *Node
	window *window.Window
}

// Expose opens length bytes of the region, from offset on, as a window.
func (r *Region) Expose(offset, length int, rights Rights) (*Window, error) {
	if rights != ReadOnly && rights != ReadWrite {
		return nil, opError("expose", "", op.Invalid("the rights must be ReadOnly or ReadWrite"))
	}
	n, span := &r.node.engine, r.Span(offset, length)
	w, err := &Window{node: r.node}, n.CheckSpan(span.segment, span.fault, rights == ReadWrite)
	if err == nil {
		w.window, err = n.Windows.Expose(span.segment, rights == ReadWrite)
	}
	if err != nil {
		return nil, opError("expose", "", err)
	}
	return w, nil
}

// Token returns the token that lets a peer attach.
func (w *Window) Token() Token {
	return Token{wire.Token{
		Owner: w.node.engine.Incarnation, Window: w.window.ID, Secret: w.window.Secret, Length: int64(w.Len()), Writable: w.window.Writable,
	}}
}

// String describes the window, and leaves out its secret and keys.
func (w *Window) String() string { return w.Token().String() }

// GoString keeps the secret out of %#v.
func (w *Window) GoString() string { return w.String() }

// Bytes returns the window's memory, or nil once its region is closed.
func (w *Window) Bytes() []byte { return w.window.Memory.Bytes() }

// Len returns the window's length in bytes.
func (w *Window) Len() int { return w.window.Memory.Len() }

// Revoke closes the window. Once it returns nil, no remote access touches the memory.
//
// Each attached peer is told, and fails its new operations with [ErrRevoked]. A transfer that
// is wholly in flight finishes. One that has bytes yet to post fails too, with
// [ErrOutcomeUnknown] if it had begun: a part of such a write may be in the window.
//
// Revoke waits for each peer's answer, and one that stays silent is lost, as any is. It does not
// wait for a peer that has called [Remote.Detach]. Nor does it wait beyond 50 ms for a
// read-only window on tcp, if the peer has one link of its own and has taken the bytes that it
// asked for: that peer stays connected, and its reads that had not ended fail.
//
// If a lost peer's link cannot be closed, as on a tcp RDM endpoint, Revoke returns
// [ErrQuarantined]: see [Window.Freed]. If ctx ends first, revoking goes on, and a later
// call waits for it again.
func (w *Window) Revoke(ctx context.Context) error {
	err := w.node.published(w.window.Revoke(ctx))
	if err == nil {
		return nil
	}
	e := opError("revoke", "", err)
	e.started = !errors.Is(err, ErrQuarantined)
	return e
}

// Freed is closed once the window is revoked and no remote access can touch its memory: as
// Revoke returns nil, or some time after [ErrQuarantined], as for [Region.Freed].
func (w *Window) Freed() <-chan struct{} { return w.window.Freed() }
