package op

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// Kind is a kind of operation. Those up to Flush are the application's, and are counted.
type Kind uint8

// The kinds of operation.
const (
	Send Kind = iota + 1
	Recv
	Read
	Write
	Atomic
	Flush
	Attach
)

// ID is the application's name for an operation on a queue.
type ID uint64

// Page is one stretch of a paged read or write.
type Page struct {
	// Local is its offset in the span, and Remote its offset in the window.
	Local  int
	Remote int64
	// Len is its length in bytes.
	Len int
}

// Result is how an operation ended.
type Result struct {
	ID   ID
	Kind Kind
	// Started says that it may have taken effect, though it failed.
	Started bool
	CRC     uint32
	// N is the number of bytes that moved, and Value what an atomic found.
	N     int
	Value uint64
	Err   error
	// Owner is the peer's, if the operation had or found one.
	Owner *Owner
	// Took is set if its caller was timed.
	Took time.Duration
	Received
}

// Received is the message that a receive took.
type Received struct {
	Matched bool
	Tag     matching.Tag
	// Size is its true length, and Data the part of the receive's memory that holds it.
	Size int
	Data []byte
	Loan memory.Loan
}

// Caller is who gets an operation's result: a waiter, a queue or a parent. With none, nobody does.
type Caller struct {
	ID     ID
	Waiter *Waiter
	// Watch is the context and the queue that it was submitted with.
	Watch  *Watch
	Parent Parent
	// Began is when it was called, if it is timed.
	Began time.Duration
}

// Parent is an operation that is made of others, under the same lock.
type Parent interface{ PartEnded(part *Op, err error) }
