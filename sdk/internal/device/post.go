package device

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/sys"
)

// MaxBatch is the most posts, and the most completions, of one Run.
const MaxBatch = 64

// ErrAgain is the outcome of a post that must be tried again later.
var ErrAgain error = sys.FI_EAGAIN

// Verb is what a post does.
type Verb uint8

// The verbs. A write completes only once it is delivered, or would under a stale key.
const (
	Receive Verb = iota
	Send
	Read
	Write
	FetchAtomic
)

// Post is one operation for a device. Its memory must stay pinned until it completes.
type Post struct {
	Verb Verb
	// Follows keeps it from being tried if the post before it must be tried again.
	Follows bool
	// MayInject lets a send end with Run, and have no completion. Run clears it otherwise.
	MayInject bool
	Atomic    Atomic
	Context   Context
	// Link is nil for a receive on the shared endpoint.
	Link Link
	// Local is its memory here, under the registration that Desc names.
	Local []byte
	Desc  Desc
	// Address and Key are its memory at the peer.
	Address Address
	Key     Key

	// Err is set by Run: nil if the device took the post, or ErrAgain, or why it refused.
	Err error
}

// Generations is how often a slot is used before a Context comes round again.
const Generations = 8

// Context names a post, so that a completion which comes after its post was given up matches nothing.
type Context struct{ Slot, Generation uint32 }

// Next returns the context for the slot's next use.
func (c Context) Next() Context { return Context{c.Slot, (c.Generation + 1) % Generations} }

// Completion is the end of a post.
type Completion struct {
	Context Context
	// Len is the length of what a receive got.
	Len int
	Err error
}

// Fault is an error that a provider reported in a queue.
type Fault struct {
	Errno sys.Errno
	Text  string
}

func (f *Fault) Error() string {
	if f.Text == "" {
		return f.Errno.Error()
	}
	return f.Errno.Error() + " (" + f.Text + ")"
}

// Unwrap returns the code.
func (f *Fault) Unwrap() error { return f.Errno }

// AtomicOp is a fetching operation on a word.
type AtomicOp uint8

// The atomic operations that a device may have. The wire has the same numbers for them.
const (
	Load AtomicOp = iota
	Add
	And
	Or
	Xor
	Swap
	CompareAndSwap
)

// Atomic is an operation on an unsigned word of 4 or 8 bytes.
type Atomic struct {
	Op    AtomicOp
	Width uint8
}

// Where an atomic's words lie in its local memory, which has AtomicSize bytes.
const (
	OperandAt  = 0
	ExpectedAt = 8
	ResultAt   = 16
	AtomicSize = 24
)

// AtomicWords is the local memory of an atomic.
type AtomicWords [AtomicSize]byte

// Prepare lays out the operands.
func (w *AtomicWords) Prepare(operand, expected uint64) {
	binary.LittleEndian.PutUint64(w[OperandAt:], operand)
	binary.LittleEndian.PutUint64(w[ExpectedAt:], expected)
	binary.LittleEndian.PutUint64(w[ResultAt:], 0)
}

// Result returns the old value, once the post has completed.
func (w *AtomicWords) Result() uint64 { return binary.LittleEndian.Uint64(w[ResultAt:]) }
