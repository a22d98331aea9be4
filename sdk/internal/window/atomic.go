package window

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// AtomicOp is an operation on a word. Those up to CompareAndSwap are a device's too.
type AtomicOp uint8

// The operations, in the order of the wire and of package sdk.
const (
	Load                 = AtomicOp(device.Load)
	Add                  = AtomicOp(device.Add)
	And                  = AtomicOp(device.And)
	Or                   = AtomicOp(device.Or)
	Xor                  = AtomicOp(device.Xor)
	Swap                 = AtomicOp(device.Swap)
	CompareAndSwap       = AtomicOp(device.CompareAndSwap)
	MaskedSwap           = CompareAndSwap + 1
	MaskedCompareAndSwap = CompareAndSwap + 2
)

// Method is how an atomic operation is carried out.
type Method uint8

// The methods, as package sdk describes them.
const (
	Unavailable Method = iota
	ByOwner
	Native
	ByLoop
)

// Change is one atomic operation, on a word of Width bytes.
type Change struct {
	Op                                  AtomicOp
	Width                               uint8
	Value, Mask, Expected, ExpectedMask uint64
}

// apply returns what a word becomes, in its low Width bytes.
func (c *Change) apply(old uint64) uint64 {
	switch c.Op {
	case Load:
		return old
	case Add:
		return old + c.Value
	case And:
		return old & c.Value
	case Or:
		return old | c.Value
	case Xor:
		return old ^ c.Value
	}
	if (old^c.Expected)&c.ExpectedMask != 0 {
		return old
	}
	return old&^c.Mask | c.Value&c.Mask
}

// inset returns how far a word lies inside the aligned 8 bytes that contain it.
func inset(offset int64, window *wire.Attachment) int64 { return (offset + int64(window.Skew)) & 7 }

// within applies the change to its container, and returns the word's old value
// and the container's new one. Both supported architectures are little-endian.
func (c *Change) within(container uint64, inset int64) (old, next uint64) {
	shift, bits := 8*inset, ^uint64(0)>>(64-8*c.Width)
	old = container >> shift & bits
	return old, container&^(bits<<shift) | c.apply(old)&bits<<shift
}

// carryOut does the change with the CPU, and returns the word's old value.
func (c *Change) carryOut(container []byte, inset int64) uint64 {
	word := memory.Word(container)
	if c.Op == Add && c.Width == 8 {
		return word.Add(c.Value) - c.Value
	}
	for {
		seen := word.Load()
		if old, next := c.within(seen, inset); next == seen || word.CompareAndSwap(seen, next) {
			return old
		}
	}
}

// fits reports whether a word of the change's width, which is 4 or 8, can be at offset.
func (c *Change) fits(offset int64, window *wire.Attachment) bool {
	inset := inset(offset, window)
	return inset&int64(c.Width-1) == 0 && offset >= inset && offset-inset <= window.Length-8
}

func (c *Change) check(offset int64, window *wire.Attachment) error {
	switch {
	case c.Op > MaskedCompareAndSwap || c.Width != 4 && c.Width != 8:
		return op.Invalid("no such atomic operation")
	case c.Op != Load && !window.Writable:
		return errReadOnly
	case inset(offset, window)%int64(c.Width) != 0:
		return op.Invalid(fmt.Sprintf("the word at offset %d is not aligned to %d bytes in the owner's memory", offset, c.Width))
	}
	return op.CheckRange("window", offset-inset(offset, window), 8, window.Length)
}

func (r *Remote) checkAtomic(c *Change, offset int64) error {
	if r.Method(c.Op, c.Width) == Unavailable {
		return op.Unsupported("the window is in GPU memory, or its owner is not Weft, or runs its atomics on a device that this node has no link to, or none with working atomics")
	}
	return c.check(offset, &r.Info)
}

// The two that all others can be built on.
var (
	wideLoad = device.Atomic{Op: device.Load, Width: 8}
	wideSwap = device.Atomic{Op: device.CompareAndSwap, Width: 8}
)

func hasAtomics(r *rail.Rail) bool { return r.NativeAtomics[wideLoad] && r.NativeAtomics[wideSwap] }

// Method returns how an operation on the window is carried out. It needs no lock.
func (r *Remote) Method(o AtomicOp, width uint8) Method {
	switch link := r.Info.Atomics; {
	case link == wire.AtomicsByOwner:
		return ByOwner
	case link == wire.AtomicsNone || !hasAtomics(r.Peer.Links[link].Rail):
		return Unavailable
	case o == Load: // of the container, if need be
		return Native
	case o <= CompareAndSwap && r.Peer.Links[link].Rail.NativeAtomics[device.Atomic{Op: device.AtomicOp(o), Width: width}]:
		return Native
	}
	return ByLoop
}

// round is what a device's atomic is posted for.
type round uint8

const (
	direct   round = iota // the operation itself
	loading               // its container
	swapping              // its container, if that is still as it was seen
)

func (a *access) startAtomic() {
	r, c := a.remote, &a.change
	switch method := r.Method(c.Op, c.Width); {
	case a.round != direct:
		a.postRound()
	case a.Barred():
	case method == ByOwner:
		a.Ask(wire.Request{Verb: wire.Atomic, Window: r.ID, Args: [6]uint64{uint64(a.Offset), uint64(c.Width)<<8 | uint64(c.Op), c.Value, c.Mask, c.Expected, c.ExpectedMask}})
	case method == Native && (c.Op != Load || c.Width == 8):
		a.MoveAtomic(r.Info.Atomics, device.Atomic{Op: device.AtomicOp(c.Op), Width: c.Width}, c.Value, c.Expected)
	default:
		a.length = inset(a.Offset, &r.Info)
		a.round, a.Offset = loading, a.Offset-a.length
		a.postRound()
	}
}

func (a *access) postRound() {
	if link := a.remote.Info.Atomics; a.round == loading {
		a.MoveAtomic(link, wideLoad, 0, 0)
	} else {
		_, next := a.change.within(a.seen, a.length)
		a.MoveAtomic(link, wideSwap, next, a.seen)
	}
}

// roundEnded ends the operation, or posts its next round. Each round that fails is another's that succeeded.
func (a *access) roundEnded() {
	if a.round == direct {
		a.End(nil)
		return
	}
	found := a.Value
	old, next := a.change.within(found, a.length)
	if a.Value = old; next == found || a.round == swapping && found == a.seen {
		a.End(nil)
		return
	}
	a.round, a.seen, a.Effect = swapping, found, op.Untouched
	if err := a.remote.revoked; err != nil {
		a.End(err)
	} else {
		a.postRound()
	}
}

// atomicHome is where all atomics on a node's windows run.
type atomicHome struct {
	chosen bool
	rail   *rail.Rail // nil for the CPU
}

// atomicsFor returns Attachment.Atomics for a guest. A device is chosen only if the node has no
// other provider, whose peers could never reach it. It needs both locks.
func (t *Table) atomicsFor(g *Guest) uint8 {
	home, links := &t.atomics, g.Links
	if first := links[0].Rail; !home.chosen {
		if home.chosen = true; hasAtomics(first) && !first.AtomicsStall && t.OneProvider {
			home.rail = first
		}
	}
	if home.rail == nil {
		return wire.AtomicsByOwner
	}
	i := slices.IndexFunc(links, func(l *rail.Link) bool { return l.Rail == home.rail && !l.IsDown() })
	if i < 0 && g.Has(wire.Reopening) { // the attachment may outlast the outage
		i = slices.IndexFunc(links, func(l *rail.Link) bool { return l.Rail == home.rail })
	}
	if i >= 0 {
		return uint8(i)
	}
	return wire.AtomicsNone
}

// serveAtomic may read the home, since that was chosen before the guest was admitted.
func (g *Guest) serveAtomic(a *attachment, id wire.RequestID, r *wire.Request) {
	w := a.window
	args, info := &r.Args, w.describe()
	c, offset := Change{AtomicOp(args[1]), uint8(args[1] >> 8), args[2], args[3], args[4], args[5]}, int64(args[0])
	if !a.keyless && g.table.atomics.rail != nil || args[1]>>16 != 0 || c.check(offset, &info) != nil {
		g.AnswerStatus(id, wire.Denied)
		return
	}
	var reply wire.Reply
	inset := inset(offset, &info)
	err := w.Memory.Slice(int(offset-inset), 8).Touch(func(container []byte) {
		reply.Value = c.carryOut(container, inset)
	})
	if err != nil {
		g.AnswerError(id, err)
	} else {
		g.Answer(id, &reply)
	}
}
