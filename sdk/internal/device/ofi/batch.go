package ofi

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
)

// MaxBatch is the most posts, and the most completions, in one call into C.
const MaxBatch = 64

const (
	maxContexts = 1 << 18
	generations = 8
	// slotSize holds an fi_context2 at any of the offsets that a generation gives it.
	slotSize = 128
)

// Context names a post. The provider gets the address of an fi_context2 in a
// slab outside the Go heap: the slot picks the place, and the generation shifts
// it, so that a completion that comes after its post was given up matches nothing.
type Context struct {
	Slot       uint32
	generation uint32
}

// Next returns the context for the slot's next use.
func (c Context) Next() Context { return Context{c.Slot, (c.generation + 1) % generations} }

// cCall and cBatch mirror the structs of batch_cgo.go.
type cCall struct {
	function sys.Func
	result   int64
	count    uint32
	follows  uint32
	args     [14]uintptr
}

type cBatch struct {
	calls             uintptr
	count             uint64
	read              sys.Func
	cq, entries, room uintptr
	polls, refused    uint64
}

// writeArgs is what fi_writemsg points to.
type writeArgs struct {
	msg    sys.MsgRma
	local  sys.Iovec
	desc   sys.Desc
	remote sys.RmaIov
}

// shared is all that C reads or writes for a worker. It is mapped, not Go's.
type shared struct {
	header  cBatch
	calls   [MaxBatch]cCall
	writes  [MaxBatch]writeArgs
	entries [MaxBatch]sys.CqMsgEntry

	event      eventBuffer
	eventFault sys.EqErrEntry
	_          [256]byte // a newer library's entries may be longer
	fault      sys.CqErrEntry
	_          [256]byte
	detail     [4096]byte // efa overruns fewer than 1024
	text       [512]byte

	slab [maxContexts][slotSize]byte
}

type batch struct {
	mapping     []byte
	memory      *shared
	count       int
	command     Command
	completions []Completion
	more        bool
}

func (b *batch) open() (err error) {
	b.mapping, err = unix.Mmap(-1, 0, int(unsafe.Sizeof(shared{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err == nil {
		b.memory = (*shared)(unsafe.Pointer(&b.mapping[0]))
		b.completions = make([]Completion, 0, MaxBatch)
	}
	return err
}

func (b *batch) close() {
	if b.memory != nil {
		b.memory = nil
		_ = unix.Munmap(b.mapping)
	}
}

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// word is a pointer field of C's, as a number. Go must not take what providers
// put there for a pointer of its own.
func word[T any](field *T) *uintptr { return (*uintptr)(unsafe.Pointer(field)) }

func (b *batch) pointer(c Context) uintptr {
	return addressOf(&b.memory.slab[c.Slot][8*c.generation])
}

func (b *batch) context(pointer uintptr) (Context, bool) {
	offset := pointer - addressOf(&b.memory.slab)
	return Context{uint32(offset / slotSize), uint32(offset % slotSize / 8)}, offset < unsafe.Sizeof(b.memory.slab)
}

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

func newFault(code int32, text string) *Fault {
	f := &Fault{Errno: sys.Errno(max(code, -code)), Text: text}
	if f.Errno == 0 {
		f.Errno = sys.FI_EOTHER
	}
	return f
}

func (f *Fault) Error() string {
	if f.Text == "" {
		return f.Errno.Error()
	}
	return f.Errno.Error() + " (" + f.Text + ")"
}

// Unwrap returns the code.
func (f *Fault) Unwrap() error { return f.Errno }

// Run posts the commands that were added, and reaps. It reports whether any was
// refused. The completions, and Result, are good until the next Add or Run.
func (w *Worker) Run(patient bool) (completions []Completion, refused bool) {
	m := w.memory
	m.header = cBatch{
		calls: addressOf(&m.calls), count: uint64(w.count), read: w.cq.Ops.Read,
		cq: addressOf(w.cq), entries: addressOf(&m.entries), room: MaxBatch, polls: 1,
	}
	if patient {
		m.header.polls = uint64(w.traits.Polls)
	}
	w.count, completions = 0, w.completions[:0]
	n := run(&m.header)
	for i := range max(n, 0) {
		if c, ok := w.context(*word(&m.entries[i].OpContext)); ok {
			completions = append(completions, Completion{Context: c, Len: toInt(m.entries[i].Len)})
		}
	}
	if w.more = n > 0; n == -int(sys.FI_EAVAIL) {
		completions, w.more = w.readFaults(completions), true
	}
	return completions, m.header.refused != 0
}

func (w *Worker) readFaults(completions []Completion) []Completion {
	m := w.memory
	for range MaxBatch {
		m.fault = sys.CqErrEntry{ErrData: unsafe.Pointer(&m.detail), ErrDataSize: uint64(len(m.detail))}
		if n, err := sys.CqReaderr(w.cq, &m.fault, 0); err != nil || n == 0 {
			break
		}
		// An entry with no context is about an injected packet, which is sent again anyway.
		c, ok := w.context(*word(&m.fault.OpContext))
		if !ok {
			continue
		}
		text := ""
		if m.fault.ProvErrno != 0 {
			if m.fault.ErrDataSize == 0 {
				m.fault.ErrData = nil
			}
			text = sys.CqStrerror(w.cq, m.fault.ProvErrno, m.fault.ErrData, &m.text[0], uint64(len(m.text)))
		}
		completions = append(completions, Completion{Context: c, Err: newFault(m.fault.Err, text)})
	}
	return completions
}

// More reports whether the last Run may have left completions in the queue.
func (w *Worker) More() bool { return w.more }

// Result returns what the provider said to the i-th command of the last Run.
// sys.FI_EAGAIN means: try again later.
func (w *Worker) Result(i int) error {
	switch result := w.memory.calls[i].result; result {
	case 0:
		return nil
	case -int64(sys.FI_ENOMEM):
		return sys.FI_EAGAIN // a full queue, as verbs and shm 1.17 sometimes put it
	default:
		return sys.ErrnoOf(int(result))
	}
}
