package sdk

import (
	"context"
	"fmt"
	"math"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Remote is a peer's window, as seen from here. It lasts until it is detached, the
// window is revoked or the peer ends.
type Remote struct {
	peer   *Peer
	id     wire.WindowID
	secret wire.Secret
	info   wire.Attachment
	grants []wire.Grant

	// Under Node.mu.
	holds      int            // calls of Attach that no Detach has undone
	admissions uint64         // the owner's answers to those
	notifier   uint64         // the serial of the last compound write that is to notify it
	ops        list.List[*op] // not yet settled, oldest first
	flushes    list.List[*op] // waiting for earlier writes
	revoked    error          // why it takes no new operations
	owed       bool           // the answer to the owner's request, which is
	revoke     wire.RequestID
	// unquiesced has the links that carried a write which was not read back.
	unquiesced linkSet
	lagging    uint64 // counts those writes
	// tainted has the stretches that a write on a dead link may yet store into.
	tainted []Page
	permit
}

// String describes the window, and leaves out its secret and keys.
func (r *Remote) String() string {
	return fmt.Sprintf("window %d of %v (%d bytes, %v)", r.id, r.peer, r.Len(), r.Rights())
}

// GoString keeps the secret out of %#v.
func (r *Remote) GoString() string { return r.String() }

// Peer returns the window's owner.
func (r *Remote) Peer() *Peer { return r.peer }

// Len returns the window's length in bytes.
func (r *Remote) Len() int64 { return r.info.Length }

// Rights returns what the window allows.
func (r *Remote) Rights() Rights { return rightsOf(r.info.Writable) }

// Read fills dst from the window, starting at offset.
func (r *Remote) Read(ctx context.Context, dst Span, offset int64, options ...TransferOption) error {
	spec := r.ReadOp(0, dst, offset, options...)
	return r.peer.node.do(ctx, &spec, nil).Err
}

// Write stores src in the window, starting at offset. nil means that the bytes
// are in the owner's memory, unless quiesce_writes is turned off on EFA.
func (r *Remote) Write(ctx context.Context, src Span, offset int64, options ...TransferOption) error {
	spec := r.WriteOp(0, src, offset, options...)
	return r.peer.node.do(ctx, &spec, nil).Err
}

// ReadPages reads each page from the window into dst, as one operation.
func (r *Remote) ReadPages(ctx context.Context, dst Span, pages []Page, options ...TransferOption) error {
	spec := r.ReadPagesOp(0, dst, pages, options...)
	return r.peer.node.do(ctx, &spec, nil).Err
}

// WritePages writes each page from src into the window, as one operation: with
// [Notify], the owner hears once, when all have landed.
func (r *Remote) WritePages(ctx context.Context, src Span, pages []Page, options ...TransferOption) error {
	spec := r.WritePagesOp(0, src, pages, options...)
	return r.peer.node.do(ctx, &spec, nil).Err
}

// ReadOp describes [Remote.Read] for a [Queue].
func (r *Remote) ReadOp(id OpID, dst Span, offset int64, options ...TransferOption) Op {
	return Op{kind: OpRead, id: id, node: r.peer.node, peer: r.peer, remote: r, span: dst, offset: offset, extras: combine(options)}
}

// WriteOp describes [Remote.Write] for a [Queue].
func (r *Remote) WriteOp(id OpID, src Span, offset int64, options ...TransferOption) Op {
	return Op{kind: OpWrite, id: id, node: r.peer.node, peer: r.peer, remote: r, span: src, offset: offset, extras: combine(options)}
}

// ReadPagesOp describes [Remote.ReadPages] for a [Queue]. The list must not
// change until the operation ends.
func (r *Remote) ReadPagesOp(id OpID, dst Span, pages []Page, options ...TransferOption) Op {
	spec := r.ReadOp(id, dst, 0, options...)
	spec.pages, spec.paged = pages, true
	return spec
}

// WritePagesOp describes [Remote.WritePages] for a [Queue]. The list must not
// change until the operation ends.
func (r *Remote) WritePagesOp(id OpID, src Span, pages []Page, options ...TransferOption) Op {
	spec := r.WriteOp(id, src, 0, options...)
	spec.pages, spec.paged = pages, true
	return spec
}

var errWindowReadOnly = fmt.Errorf("the window is %w", ErrReadOnly)

func (o *Op) checkOptions() error {
	switch {
	case o.extras.conflict:
		return invalid("a transfer takes Notify, ExpectCRC and ComputeCRC once each")
	case o.extras.notify && o.kind != OpWrite:
		return invalid("only a write can notify")
	case o.extras.notify && o.peer.isForeign:
		return unsupported("a peer that is not Weft cannot be notified")
	}
	return nil
}

// checkTransfer checks rights and bounds, and returns the number of bytes to move.
func (o *Op) checkTransfer() (total int, err error) {
	if err := o.checkOptions(); err != nil {
		return 0, err
	}
	window := &o.remote.info
	switch {
	case o.kind == OpWrite && !window.Writable:
		return 0, errWindowReadOnly
	case !o.paged:
		return len(o.span.data), checkRange("window", o.offset, int64(len(o.span.data)), window.Length)
	}
	for i, page := range o.pages {
		if err = checkRange("span", int64(page.Local), int64(page.Len), int64(len(o.span.data))); err == nil {
			err = checkRange("window", page.Remote, int64(page.Len), window.Length)
		}
		if err == nil && page.Len > math.MaxInt-total {
			err = ErrOutOfRange
		}
		if err != nil {
			return 0, fmt.Errorf("page %d: %w", i, err)
		}
		total += page.Len
	}
	return total, nil
}
