package ofi

import (
	"encoding/binary"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sys"
)

// Local is the local memory of a command.
type Local struct {
	addr, length uintptr
	desc         sys.Desc
}

// NewLocal describes pinned memory, under the descriptor of a registration that covers it.
func NewLocal(data []byte, desc sys.Desc) Local {
	return Local{addressOf(unsafe.SliceData(data)), uintptr(len(data)), desc}
}

// Remote is the remote memory of a command.
type Remote struct{ Addr, Key uint64 }

// Command is a place in the batch. Exactly one of its posting methods must be called.
type Command struct {
	worker *Worker
	call   *cCall
	index  int
}

// Add returns the next place in the batch, which holds MaxBatch.
func (w *Worker) Add() *Command {
	w.command = Command{w, &w.memory.calls[w.count], w.count}
	w.count++
	return &w.command
}

// Follows keeps the command from being tried if the one before it must be tried again.
func (c *Command) Follows(follows bool) {
	if c.call.follows = 0; follows {
		c.call.follows = 1
	}
}

// set fills in the call, or its refusal if the memory could not be registered here.
func (c *Command) set(function sys.Func, local Local, args ...uintptr) {
	call := c.call
	call.function, call.count = function, uint32(copy(call.args[:], args))
	if local.desc == 0 && c.worker.limits.Pins {
		call.count, call.result = 0, -int64(sys.FI_EIO)
	}
}

// Receive posts a receive for any sender.
func (c *Command) Receive(e *Endpoint, local Local, context Context) {
	c.set(e.ep.Msg.Recv, local, addressOf(e.ep), local.addr, local.length, uintptr(local.desc), ^uintptr(0), c.worker.pointer(context))
}

// Send posts a send. If it is injected, there will be no completion.
func (c *Command) Send(to Route, local Local, context Context, mayInject bool) (injected bool) {
	w, ep := c.worker, to.endpoint.ep
	if injected = mayInject && w.traits.Inject && int(local.length) <= w.limits.Inject; injected {
		c.set(ep.Msg.Inject, local, addressOf(ep), local.addr, local.length, uintptr(to.addr))
	} else {
		c.set(ep.Msg.Send, local, addressOf(ep), local.addr, local.length, uintptr(local.desc), uintptr(to.addr), w.pointer(context))
	}
	return injected
}

// Read posts a read.
func (c *Command) Read(from Route, local Local, remote Remote, context Context) {
	ep := from.endpoint.ep
	c.set(ep.Rma.Read, local, addressOf(ep), local.addr, local.length, uintptr(local.desc), uintptr(from.addr),
		uintptr(remote.Addr), uintptr(remote.Key), c.worker.pointer(context))
}

// Write posts a write that completes once it is delivered. Without that flag,
// one with a stale key would report success.
func (c *Command) Write(to Route, local Local, remote Remote, context Context) {
	ep, a := to.endpoint.ep, &c.worker.memory.writes[c.index]
	*word(&a.local.Base), a.local.Len, a.desc = local.addr, uint64(local.length), local.desc
	a.remote = sys.RmaIov{Addr: remote.Addr, Len: uint64(local.length), Key: remote.Key}
	*word(&a.msg.MsgIov), *word(&a.msg.Desc), *word(&a.msg.RmaIov) = addressOf(&a.local), addressOf(&a.desc), addressOf(&a.remote)
	a.msg.IovCount, a.msg.RmaIovCount, a.msg.Addr, *word(&a.msg.Context) = 1, 1, to.addr, c.worker.pointer(context)
	c.set(ep.Rma.Writemsg, local, addressOf(ep), addressOf(&a.msg), sys.FI_COMPLETION|sys.FI_DELIVERY_COMPLETE)
}

// AtomicOp is one of libfabric's fetching operations.
type AtomicOp = sys.Op

// The atomic operations that the SDK uses.
const (
	Load           = sys.FI_ATOMIC_READ
	Add            = sys.FI_SUM
	And            = sys.FI_BAND
	Or             = sys.FI_BOR
	Xor            = sys.FI_BXOR
	Swap           = sys.FI_ATOMIC_WRITE
	CompareAndSwap = sys.FI_CSWAP
)

// Atomic is an operation on an unsigned word of 4 or 8 bytes.
type Atomic struct {
	Op    AtomicOp
	Width int
}

// Where an atomic's words lie in its local memory.
const (
	operandAt  = 0
	expectedAt = 8
	resultAt   = 16
)

// Prepare lays out the operands in the 24 bytes that Command.Atomic will be given.
func (Atomic) Prepare(scrap []byte, operand, expected uint64) {
	binary.LittleEndian.PutUint64(scrap[operandAt:], operand)
	binary.LittleEndian.PutUint64(scrap[expectedAt:], expected)
	binary.LittleEndian.PutUint64(scrap[resultAt:], 0)
}

// Result returns the old value, once the command has completed.
func (Atomic) Result(scrap []byte) uint64 { return binary.LittleEndian.Uint64(scrap[resultAt:]) }

func (a Atomic) datatype() sys.Datatype {
	if a.Width == 4 {
		return sys.FI_UINT32
	}
	return sys.FI_UINT64
}

// Atomic posts an atomic operation. local is the start of scrap, which Prepare filled.
func (c *Command) Atomic(to Route, local Local, scrap []byte, remote Remote, a Atomic, context Context) {
	ep, desc, pointer := to.endpoint.ep, uintptr(local.desc), c.worker.pointer(context)
	operand, expected := local.addr+operandAt, local.addr+expectedAt
	if c.worker.operandsByValue {
		operand, expected = uintptr(binary.LittleEndian.Uint64(scrap[operandAt:])), uintptr(binary.LittleEndian.Uint64(scrap[expectedAt:]))
	}
	if a.Op == CompareAndSwap {
		c.set(ep.Atomic.Compwrite, local, addressOf(ep), operand, 1, desc, expected, desc, local.addr+resultAt, desc,
			uintptr(to.addr), uintptr(remote.Addr), uintptr(remote.Key), uintptr(a.datatype()), uintptr(a.Op), pointer)
		return
	}
	c.set(ep.Atomic.Readwrite, local, addressOf(ep), operand, 1, desc, local.addr+resultAt, desc,
		uintptr(to.addr), uintptr(remote.Addr), uintptr(remote.Key), uintptr(a.datatype()), uintptr(a.Op), pointer)
}

func (w *Worker) findAtomics() {
	if !w.traits.Atomics || !w.limits.Atomics {
		return
	}
	library, _ := sys.Library()
	w.operandsByValue = traits.OperandsByValue(w.provider, library.Version)
	w.atomics = make(map[Atomic]bool)
	for _, op := range []AtomicOp{Load, Add, And, Or, Xor, Swap, CompareAndSwap} {
		flags := uint64(sys.FI_FETCH_ATOMIC)
		if op == CompareAndSwap {
			flags = sys.FI_COMPARE_ATOMIC
		}
		for _, a := range []Atomic{{op, 4}, {op, 8}} {
			var attr sys.AtomicAttr
			w.atomics[a] = sys.QueryAtomic(w.domain, a.datatype(), op, &attr, flags) == nil && attr.Count > 0
		}
	}
}

// HasAtomic reports whether the provider does an operation itself.
func (w *Worker) HasAtomic(a Atomic) bool { return w.atomics[a] }
