package window

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errReadOnly = fmt.Errorf("the window is %w", op.ErrReadOnly)

// Extra is something that a read or a write does beside moving bytes.
type Extra uint8

const (
	// Sum computes the CRC of the local memory.
	Sum Extra = 1 << iota
	// Check compares that.
	Check
	// Notify tells the owner once a write is in place.
	Notify
	// Conflict says that the options which were combined contradict each other.
	Conflict
)

// Extras are the options of a read or a write.
type Extras struct {
	Set      Extra
	Expected uint32
	StoreCRC *uint32
	Notice   Notice
}

// Add combines two sets of options.
func (e *Extras) Add(other *Extras) {
	both := e.Set & other.Set
	if both&Check != 0 && e.Expected != other.Expected || both&Notify != 0 || e.StoreCRC != nil && other.StoreCRC != nil && e.StoreCRC != other.StoreCRC {
		e.Set |= Conflict
	}
	e.Set, e.Expected, e.Notice, e.StoreCRC = e.Set|other.Set, e.Expected|other.Expected, e.Notice|other.Notice, cmp.Or(other.StoreCRC, e.StoreCRC)
}

// Spec describes an operation on a window.
type Spec struct {
	Kind   op.Kind
	Remote *Remote
	Local  memory.Segment
	// Offset is its place in the window, unless it has Pages.
	Offset int64
	Pages  []op.Page
	// Length is a flush's, and Change an atomic's.
	Length int64
	Change Change
	Extras Extras
	// Barrier, unless nil, is what a read or a write waits for. Begin takes it over.
	Barrier *memory.Barrier
}

func (e *Extras) check(kind op.Kind, peer *Remotes) error {
	switch {
	case e.Set&Conflict != 0:
		return op.Invalid("a transfer takes Notify, ExpectCRC and ComputeCRC once each")
	case e.Set&Notify == 0:
	case kind != op.Write:
		return op.Invalid("only a write can notify")
	case peer.Foreign():
		return op.Unsupported("a peer that is not Weft cannot be notified")
	}
	return nil
}

// Check checks rights and bounds, and returns the number of bytes to move. It needs no lock.
func (s *Spec) Check() (total int, err error) {
	window := &s.Remote.Info
	switch {
	case s.Kind == op.Atomic:
		return 0, s.Remote.checkAtomic(&s.Change, s.Offset)
	case s.Kind == op.Flush && !window.Persistent:
		return 0, op.Unsupported("the window's memory cannot persist; its owner must get it from MapFile")
	case s.Extras.Set != 0:
		err = s.Extras.check(s.Kind, s.Remote.Peer)
	}
	switch {
	case err != nil:
		return 0, err
	case s.Kind != op.Read && !window.Writable:
		return 0, errReadOnly
	case s.Kind == op.Flush:
		return 0, op.CheckRange("window", s.Offset, s.Length, window.Length)
	case s.Pages == nil:
		return s.Local.Len(), op.CheckRange("window", s.Offset, int64(s.Local.Len()), window.Length)
	}
	for i, page := range s.Pages {
		if err = op.CheckRange("span", int64(page.Local), int64(page.Len), int64(s.Local.Len())); err == nil {
			err = op.CheckRange("window", page.Remote, int64(page.Len), window.Length)
		}
		if err == nil && page.Len > math.MaxInt-total {
			err = op.ErrOutOfRange
		}
		if err != nil {
			return 0, fmt.Errorf("page %d: %w", i, err)
		}
		total += page.Len
	}
	return total, nil
}

// access is a read, a write, an atomic or a flush.
type access struct {
	rma.Transfer
	accessState
	place  list.Link[*access] // on Remote.accesses
	wait   list.Link[*access] // on Remote.flushes or Remote.barred
	part   list.Link[*access] // among its whole's
	helped list.Link[*access]
}

type accessState struct {
	remote *Remote
	whole  *compound // if it is a part
	serial uint64
	extras Extras
	paused bool // it is barred, and has had a turn

	length  int64 // of a flush; or the inset of the word of an atomic that goes by rounds
	awaited int   // the earlier writes that it waits for
	change  Change
	seen    uint64 // what an atomic's loop has found
	round   round

	copying copying
}

// Begin starts an operation that Check has passed with this total, or ends it at once.
func (rs *Remotes) Begin(s *Spec, total int, caller *op.Caller) {
	if a := rs.admit(s, total, caller); a != nil {
		a.Begin()
	}
}

func (r *Remote) newAccess(total int, offset int64) *access {
	rs := r.Peer
	a := rs.spare.Get()
	if a == nil {
		a = new(access)
		a.Init(a)
		a.Mover, a.place.Value, a.wait.Value, a.part.Value, a.helped.Value = rs.Mover, a, a, a, a
	}
	rs.serial++
	a.remote, a.serial, a.Total, a.Target, a.Offset = r, rs.serial, total, &r.target, offset
	return a
}

func (rs *Remotes) admit(s *Spec, total int, caller *op.Caller) *access {
	if s.Kind == op.Flush {
		rs.Realize() // so that the writes which it covers come before it
	}
	r := s.Remote
	a := r.newAccess(total, s.Offset)
	a.Pages = s.Pages
	if a.After = s.Barrier; s.Kind >= op.Atomic {
		a.length, a.change = s.Length, s.Change
	} else if s.Extras.Set != 0 {
		a.extras, a.StoreCRC, a.Sum, a.Notifies = s.Extras, s.Extras.StoreCRC, s.Extras.Set&Sum != 0, s.Extras.Set&Notify != 0
	}
	if !a.Admit(&rs.Owner, s.Kind, caller, s.Local, r.refusal()) {
		return nil
	}
	r.accesses.PushBack(&a.place)
	return a
}

// Start implements [op.Behaviour].
func (a *access) Start() {
	switch a.Kind {
	case op.Atomic:
		a.startAtomic()
	case op.Flush:
		a.startFlush()
	default:
		a.Move()
	}
}

// Hindered implements [op.Behaviour].
func (a *access) Hindered() bool { return a.Kind == op.Write && a.remote.stale > 0 }

// Transferred implements [rma.Client].
func (a *access) Transferred() {
	switch {
	case a.Kind == op.Atomic:
		a.roundEnded()
	case a.whole != nil:
		a.whole.partLanded(a)
	case a.extras.Set == 0:
		a.End(nil)
	case failsChecksum(&a.Op, &a.extras):
	case a.extras.Set&Notify != 0:
		a.notify()
	default:
		a.End(nil)
	}
}

// failsChecksum ends a transfer whose CRC is not the expected one, and reports whether it did.
func failsChecksum(o *op.Op, extras *Extras) bool {
	if extras.Set&Check == 0 || o.CRC == extras.Expected {
		return false
	}
	o.Affect(op.Whole)
	o.End(fmt.Errorf("%w: the CRC-32C is %08x, not %08x", op.ErrChecksum, o.CRC, extras.Expected))
	return true
}

func (a *access) notify() {
	a.Ask(wire.Request{Verb: wire.Notify, Window: a.remote.ID, Args: [6]uint64{uint64(a.extras.Notice)}})
}

// Stop implements [op.Behaviour].
func (a *access) Stop(err error) {
	a.wait.Unlink()
	a.part.Unlink()
	a.Transfer.Stop(err)
	if r := a.remote; a.Kind == op.Write && a.place.Linked() {
		if r.stale++; r.flushes.Len() > 0 {
			r.writeEnded(a, err)
		}
	}
}

// Settle implements [op.Behaviour].
func (a *access) Settle() {
	if r := a.remote; a.place.Linked() {
		if a.place.Unlink(); a.Kind == op.Write {
			r.stale--
		}
		r.release()
	}
}

// Recycle implements [op.Behaviour].
func (a *access) Recycle() {
	rs := a.remote.Peer
	a.Reset()
	a.accessState = accessState{}
	rs.spare.Put(a)
}

func (a *access) startFlush() {
	r := a.remote
	for e := r.accesses.Front(); e != nil; e = e.Next() {
		if e.Value.Kind == op.Write && !e.Value.Ended() {
			a.awaited++
		}
	}
	if a.awaited == 0 {
		a.askFlush()
	} else {
		r.flushes.PushBack(&a.wait)
	}
}

func (a *access) askFlush() {
	a.Ask(wire.Request{Verb: wire.Flush, Window: a.remote.ID, Args: [6]uint64{uint64(a.Offset), uint64(a.length)}})
}

// writeEnded moves on the flushes that were started after a write.
func (r *Remote) writeEnded(write *access, err error) {
	for e := r.flushes.Front(); e != nil; {
		flush := e.Value
		if e = e.Next(); flush.serial < write.serial {
			continue
		}
		if flush.awaited--; err != nil {
			flush.End(fmt.Errorf("an earlier write failed: %w", err))
		} else if flush.awaited == 0 {
			flush.wait.Unlink()
			flush.askFlush()
		}
	}
}
