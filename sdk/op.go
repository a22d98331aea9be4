package sdk

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/matching"
)

// OpKind is a kind of operation.
type OpKind uint8

// The kinds of operation.
const (
	OpSend OpKind = iota + 1
	OpRecv
	OpRead
	OpWrite
	OpAtomic
	OpFlush
	opAttach
	opRevoke
)

var opNames = [...]string{"operation", "send", "recv", "read", "write", "atomic", "flush", "attach", "revoke"}

// String returns "send", "recv", "read", "write", "atomic" or "flush".
func (k OpKind) String() string {
	if int(k) >= len(opNames) {
		k = 0
	}
	return opNames[k]
}

// OpID is the application's name for an operation on a [Queue].
type OpID uint64

// Op describes an operation for [Queue.Submit]. The methods that end in Op make
// one; it does nothing until it is submitted, and may be submitted again.
type Op struct {
	kind   OpKind
	id     OpID
	node   *Node
	peer   *Peer // nil for a receive from any
	remote *Remote
	span   Span

	offset   int64
	length   int64  // of a flush
	pages    []Page // if paged
	parts    []Part // if compound
	paged    bool
	compound bool
	pooled   bool
	extras   TransferOption

	tag, ignored Tag
}

// Completion is the result of an [Op].
type Completion struct {
	// ID and Kind are the operation's.
	ID   OpID
	Kind OpKind
	// Err is what the blocking call would have returned.
	Err error
	// N is the number of bytes that moved.
	N int
	// CRC is that of the local buffer, if an option asked for one.
	CRC CRC
	// Message is what a receive got.
	Message Message

	took time.Duration // if there is an observer
}

// Tag labels a message, so that a receive can select it.
type Tag uint64

// RecvOption changes which messages a receive matches.
type RecvOption struct{ ignored Tag }

// Mask makes a receive compare only the bits of the tag that are set in mask.
// Mask(0) matches every tag. Of one sender's messages it takes the oldest that matches.
func Mask(mask Tag) RecvOption { return RecvOption{^mask} }

func (o *Op) pattern() matching.Pattern {
	source := matching.AnySource
	if o.peer != nil {
		source = o.peer.source
	}
	return matching.NewPattern(source, matching.Tag(o.tag), matching.Tag(^o.ignored))
}

// CRC is a CRC-32C (Castagnoli).
type CRC uint32

// Checksum returns the CRC of data.
func Checksum(data []byte) CRC { return CRC(checksum.Of(data)) }

// TransferOption adds to a read or a write. The zero value does nothing, and one
// that contradicts another fails the operation with [ErrInvalid].
type TransferOption struct {
	sum, check, notify bool
	conflict           bool
	expected           CRC
	store              *CRC
	notice             Notice
}

// ComputeCRC has the CRC of the local buffer computed beside the transfer; that
// of a list of pages covers them in order. It is stored in *into when the
// operation ends, unless into is nil, and a [Completion] carries it too.
func ComputeCRC(into *CRC) TransferOption { return TransferOption{sum: true, store: into} }

// ExpectCRC fails the operation with [ErrChecksum] unless the local buffer has
// this CRC. The bytes move all the same, since it is computed as they do, but a
// write then notifies no one.
func ExpectCRC(expected CRC) TransferOption {
	return TransferOption{sum: true, check: true, expected: expected}
}

// Notify has a write tell the window's owner once its bytes are in place: see
// [Window.Wait] and [Window.Next]. The write ends when the owner has counted it.
func Notify(notice Notice) TransferOption { return TransferOption{notify: true, notice: notice} }

func combine(options []TransferOption) (all TransferOption) {
	for _, o := range options {
		all.sum = all.sum || o.sum
		all.conflict = all.conflict || all.check && o.check && all.expected != o.expected ||
			all.notify && o.notify || all.store != nil && o.store != nil && all.store != o.store
		if o.check {
			all.check, all.expected = true, o.expected
		}
		if o.store != nil {
			all.store = o.store
		}
		if o.notify {
			all.notify, all.notice = true, o.notice
		}
	}
	return all
}

// Page is one stretch of a paged read or write.
type Page struct {
	// Local is its offset in the span, and Remote its offset in the window.
	Local  int
	Remote int64
	// Len is its length in bytes.
	Len int
}
