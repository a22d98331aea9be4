package ofi

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

const (
	maxContexts = 1 << 18
	// slotSize holds an fi_context2 at any of the offsets that a generation gives it. The provider
	// gets its address: a context's slot picks the place, and its generation shifts it.
	slotSize = 128
	// pollEvery is how often a goroutine that only sends small messages looks for acknowledgements.
	pollEvery = 50 * time.Microsecond
)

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

// shared is all that C reads or writes for a device. It is mapped, not Go's.
type shared struct {
	header  cBatch
	calls   [device.MaxBatch]cCall
	writes  [device.MaxBatch]writeArgs
	entries [device.MaxBatch]sys.CqMsgEntry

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
	completions []device.Completion
	more        bool
	polledAt    time.Time // after such a packet
}

func (b *batch) open() (err error) {
	b.mapping, err = unix.Mmap(-1, 0, int(unsafe.Sizeof(shared{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err == nil {
		b.memory = (*shared)(unsafe.Pointer(&b.mapping[0]))
		b.completions = make([]device.Completion, 0, device.MaxBatch)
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

func (b *batch) pointer(c device.Context) uintptr {
	return addressOf(&b.memory.slab[c.Slot][8*c.Generation])
}

func (b *batch) context(pointer uintptr) (device.Context, bool) {
	offset := pointer - addressOf(&b.memory.slab)
	return device.Context{Slot: uint32(offset / slotSize), Generation: uint32(offset % slotSize / 8)}, offset < unsafe.Sizeof(b.memory.slab)
}

func newFault(code int32, text string) *device.Fault {
	f := &device.Fault{Errno: sys.Errno(max(code, -code)), Text: text}
	if f.Errno == 0 {
		f.Errno = sys.FI_EOTHER
	}
	return f
}

// Run implements [device.Device], with one call into C.
func (d *Device) Run(posts []device.Post, patient bool) []device.Completion {
	m := d.memory
	for i := range posts {
		d.encode(i, &posts[i])
	}
	if len(d.queues) > 1 {
		d.nextQueue()
	}
	m.header = cBatch{
		calls: addressOf(&m.calls), count: uint64(len(posts)), read: d.cq.Ops.Read,
		cq: addressOf(d.cq), entries: addressOf(&m.entries), room: device.MaxBatch, polls: 1,
	}
	if patient {
		m.header.polls = uint64(d.traits.Polls)
	} else if len(posts) == 1 && posts[0].MayInject && !d.pollIsDue() {
		m.header.polls = 0
	}
	completions, n := d.completions[:0], run(&m.header)
	for i := 0; m.header.refused != 0 && i < len(posts); i++ {
		posts[i].Err = outcome(m.calls[i].result)
	}
	if len(d.queues) > 1 && foundNothing(n) {
		n = d.pollOtherQueues()
	}
	for i := range max(n, 0) {
		if c, ok := d.context(*word(&m.entries[i].OpContext)); ok {
			completions = append(completions, device.Completion{Context: c, Len: toInt(m.entries[i].Len)})
		}
	}
	if d.more = n > 0; n == -int(sys.FI_EAVAIL) {
		completions, d.more = d.readFaults(completions), true
	}
	return completions
}

// pollIsDue reports whether a packet that is injected alone is to be followed by a poll, which is a system call.
func (b *batch) pollIsDue() bool {
	due := time.Since(b.polledAt) >= pollEvery
	if due {
		b.polledAt = time.Now()
	}
	return due
}

func outcome(result int64) error {
	switch result {
	case 0:
		return nil
	case -int64(sys.FI_ENOMEM):
		return device.ErrAgain // a full queue, as verbs sometimes puts it
	}
	return sys.ErrnoOf(int(result))
}

func (d *Device) readFaults(completions []device.Completion) []device.Completion {
	m := d.memory
	for range device.MaxBatch {
		m.fault = sys.CqErrEntry{ErrData: unsafe.Pointer(&m.detail), ErrDataSize: uint64(len(m.detail))}
		if n, err := sys.CqReaderr(d.cq, &m.fault, 0); err != nil || n == 0 {
			break
		}
		// An entry with no context is about an injected packet, which is sent again anyway.
		c, ok := d.context(*word(&m.fault.OpContext))
		if !ok {
			continue
		}
		text := ""
		if m.fault.ProvErrno != 0 {
			if m.fault.ErrDataSize == 0 {
				m.fault.ErrData = nil
			}
			text = sys.CqStrerror(d.cq, m.fault.ProvErrno, m.fault.ErrData, &m.text[0], uint64(len(m.text)))
		}
		completions = append(completions, device.Completion{Context: c, Err: newFault(m.fault.Err, text)})
	}
	return completions
}

// More reports whether the last Run may have left completions in the queue.
func (d *Device) More() bool { return d.more }
