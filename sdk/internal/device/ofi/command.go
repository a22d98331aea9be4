package ofi

import (
	"encoding/binary"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

// route returns the endpoint and the address that a link's posts take.
func (d *Device) route(link device.Link) (*sys.FidEp, sys.Addr) {
	switch link := link.(type) {
	case *Endpoint:
		return link.ep, sys.FI_ADDR_UNSPEC
	case *Address:
		return d.shared.ep, link.addr
	}
	return d.shared.ep, sys.FI_ADDR_UNSPEC
}

func (c *cCall) set(function sys.Func, args ...uintptr) {
	c.function, c.count = function, uint32(copy(c.args[:], args))
}

// encode fills in the i-th call of the batch, or its refusal if the memory could not be registered here.
func (d *Device) encode(i int, p *device.Post) {
	ep, to := d.route(p.Link)
	call, context := &d.memory.calls[i], d.pointer(p.Context)
	local, length, desc := addressOf(unsafe.SliceData(p.Local)), uintptr(len(p.Local)), uintptr(p.Desc)
	if call.follows = 0; p.Follows {
		call.follows = 1
	}
	p.MayInject = p.MayInject && d.traits.Inject && len(p.Local) <= d.limits.Inject
	switch {
	case desc == 0 && d.limits.Pins:
		call.count, call.result = 0, -int64(sys.FI_EIO)
	case p.MayInject:
		call.set(ep.Msg.Inject, addressOf(ep), local, length, uintptr(to))
	case p.Verb == device.Send:
		call.set(ep.Msg.Send, addressOf(ep), local, length, desc, uintptr(to), context)
	case p.Verb == device.Receive:
		call.set(ep.Msg.Recv, addressOf(ep), local, length, desc, ^uintptr(0), context)
	case p.Verb == device.Read:
		call.set(ep.Rma.Read, addressOf(ep), local, length, desc, uintptr(to), uintptr(p.Address), uintptr(p.Key), context)
	case p.Verb == device.Write:
		a := &d.memory.writes[i]
		*word(&a.local.Base), a.local.Len, a.desc = local, uint64(length), sys.Desc(desc)
		a.remote = sys.RmaIov{Addr: uint64(p.Address), Len: uint64(length), Key: uint64(p.Key)}
		*word(&a.msg.MsgIov), *word(&a.msg.Desc), *word(&a.msg.RmaIov) = addressOf(&a.local), addressOf(&a.desc), addressOf(&a.remote)
		a.msg.IovCount, a.msg.RmaIovCount, a.msg.Addr, *word(&a.msg.Context) = 1, 1, to, context
		call.set(ep.Rma.Writemsg, addressOf(ep), addressOf(&a.msg), sys.FI_COMPLETION|sys.FI_DELIVERY_COMPLETE)
	default:
		d.encodeAtomic(call, p, ep, to)
	}
}

var atomicOps = [...]sys.Op{
	device.Load: sys.FI_ATOMIC_READ, device.Add: sys.FI_SUM, device.And: sys.FI_BAND, device.Or: sys.FI_BOR,
	device.Xor: sys.FI_BXOR, device.Swap: sys.FI_ATOMIC_WRITE, device.CompareAndSwap: sys.FI_CSWAP,
}

func datatypeOf(a device.Atomic) sys.Datatype {
	if a.Width == 4 {
		return sys.FI_UINT32
	}
	return sys.FI_UINT64
}

func (d *Device) encodeAtomic(call *cCall, p *device.Post, ep *sys.FidEp, to sys.Addr) {
	words, desc, context := addressOf(&p.Local[0]), uintptr(p.Desc), d.pointer(p.Context)
	operand, expected, result := words+device.OperandAt, words+device.ExpectedAt, words+device.ResultAt
	if d.operands == byValue {
		operand = uintptr(binary.LittleEndian.Uint64(p.Local[device.OperandAt:]))
		expected = uintptr(binary.LittleEndian.Uint64(p.Local[device.ExpectedAt:]))
	}
	datatype, op := uintptr(datatypeOf(p.Atomic)), uintptr(atomicOps[p.Atomic.Op])
	if p.Atomic.Op == device.CompareAndSwap {
		call.set(ep.Atomic.Compwrite, addressOf(ep), operand, 1, desc, expected, desc, result, desc,
			uintptr(to), uintptr(p.Address), uintptr(p.Key), datatype, op, context)
		return
	}
	call.set(ep.Atomic.Readwrite, addressOf(ep), operand, 1, desc, result, desc,
		uintptr(to), uintptr(p.Address), uintptr(p.Key), datatype, op, context)
}

func (d *Device) findAtomics() {
	if !d.traits.Atomics || !d.limits.Atomics {
		return
	}
	d.traits.AtomicsStall = len(softRoCE(d.limits.Domain)) > 0
	d.atomics = make(map[device.Atomic]bool)
	for op, code := range atomicOps {
		flags := uint64(sys.FI_FETCH_ATOMIC)
		if code == sys.FI_CSWAP {
			flags = sys.FI_COMPARE_ATOMIC
		}
		for _, width := range []uint8{4, 8} {
			var attr sys.AtomicAttr
			a := device.Atomic{Op: device.AtomicOp(op), Width: width}
			d.atomics[a] = sys.QueryAtomic(d.domain, datatypeOf(a), code, &attr, flags) == nil && attr.Count > 0
		}
	}
}
