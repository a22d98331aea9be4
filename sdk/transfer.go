package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// CRC is a CRC-32C (Castagnoli).
type CRC uint32

// Checksum returns the CRC of data.
func Checksum(data []byte) CRC { return CRC(checksum.Of(data)) }

// TransferOption adds to a read or a write. The zero value does nothing, and one
// that contradicts another fails the operation with [ErrInvalid].
type TransferOption struct{ extras window.Extras }

// ComputeCRC has the CRC of the local buffer computed beside the transfer; that
// of a list of pages covers them in order. It is stored in *into when the
// operation ends, unless into is nil, and a [Completion] carries it too.
func ComputeCRC(into *CRC) TransferOption {
	return TransferOption{window.Extras{Set: window.Sum, StoreCRC: (*uint32)(into)}}
}

// ExpectCRC fails the operation with [ErrChecksum] unless the local buffer has
// this CRC. The bytes move all the same, since it is computed as they do, but a
// write then notifies no one.
func ExpectCRC(expected CRC) TransferOption {
	return TransferOption{window.Extras{Set: window.Sum | window.Check, Expected: uint32(expected)}}
}

// Notify has a write tell the window's owner once its bytes are in place: see
// [Window.Wait] and [Window.Next]. The write ends when the owner has counted it.
func Notify(notice Notice) TransferOption {
	return TransferOption{window.Extras{Set: window.Notify, Notice: window.Notice(notice)}}
}

func combine(options []TransferOption) (all window.Extras) {
	for i := range options {
		all.Add(&options[i].extras)
	}
	return all
}

// Page is one stretch of a paged read or write. Its fields are:
//
//	Local  int   // its offset in the span
//	Remote int64 // its offset in the window
//	Len    int   // its length in bytes
type Page = op.Page

// Read fills dst from the window, starting at offset.
func (r *Remote) Read(ctx context.Context, dst Span, offset int64, options ...TransferOption) error {
	return r.peer.node.run(ctx, r.ReadOp(0, dst, offset, options...))
}

// Write stores src in the window, starting at offset. nil means that the bytes
// are in the owner's memory, unless quiesce_writes is turned off on EFA.
func (r *Remote) Write(ctx context.Context, src Span, offset int64, options ...TransferOption) error {
	return r.peer.node.run(ctx, r.WriteOp(0, src, offset, options...))
}

// ReadPages reads each page from the window into dst, as one operation.
func (r *Remote) ReadPages(ctx context.Context, dst Span, pages []Page, options ...TransferOption) error {
	return r.peer.node.run(ctx, r.ReadPagesOp(0, dst, pages, options...))
}

// WritePages writes each page from src into the window, as one operation: with
// [Notify], the owner hears once, when all have landed.
func (r *Remote) WritePages(ctx context.Context, src Span, pages []Page, options ...TransferOption) error {
	return r.peer.node.run(ctx, r.WritePagesOp(0, src, pages, options...))
}

// Flush makes length bytes of the window, from offset on, durable. It returns
// nil only after every write that this node started earlier on the window has
// landed, and the owner has synced the range to its file.
//
// It fails with [errors.ErrUnsupported] unless the window lies in a region from
// [Node.MapFile]. Once a sync has failed, so does every later flush of that
// region, since the kernel may have dropped the pages that it could not write.
func (r *Remote) Flush(ctx context.Context, offset, length int64) error {
	return r.peer.node.run(ctx, r.FlushOp(0, offset, length))
}

func (r *Remote) op(kind op.Kind, id OpID, local Span, offset int64, options []TransferOption) Op {
	o := r.peer.op(kind, id, local)
	o.op.Remote, o.op.Offset, o.op.Extras = r.remote, offset, combine(options)
	return o
}

func (r *Remote) pagesOp(kind op.Kind, id OpID, local Span, pages []Page, options []TransferOption) Op {
	o := r.op(kind, id, local, 0, options)
	if o.op.Pages = pages; pages == nil {
		o.op.Pages = []Page{}
	}
	return o
}

// ReadOp describes [Remote.Read] for a [Queue].
func (r *Remote) ReadOp(id OpID, dst Span, offset int64, options ...TransferOption) Op {
	return r.op(op.Read, id, dst, offset, options)
}

// WriteOp describes [Remote.Write] for a [Queue].
func (r *Remote) WriteOp(id OpID, src Span, offset int64, options ...TransferOption) Op {
	return r.op(op.Write, id, src, offset, options)
}

// ReadPagesOp describes [Remote.ReadPages] for a [Queue]. The list must not
// change until the operation ends.
func (r *Remote) ReadPagesOp(id OpID, dst Span, pages []Page, options ...TransferOption) Op {
	return r.pagesOp(op.Read, id, dst, pages, options)
}

// WritePagesOp describes [Remote.WritePages] for a [Queue]. The list must not
// change until the operation ends.
func (r *Remote) WritePagesOp(id OpID, src Span, pages []Page, options ...TransferOption) Op {
	return r.pagesOp(op.Write, id, src, pages, options)
}

// FlushOp describes [Remote.Flush] for a [Queue]. It covers the writes that
// were submitted before it, and fails if one that is still under way does.
func (r *Remote) FlushOp(id OpID, offset, length int64) Op {
	o := r.op(op.Flush, id, Span{}, offset, nil)
	o.op.Length = length
	return o
}
