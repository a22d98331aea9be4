// Package op owns an operation's life and its result: what every kind of operation shares,
// the queues and waiters that get results, and the Owner, which is a peer's lock.
//
// An Op is under its Owner's lock. The Table and each Queue have a leaf lock.
package op

import (
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// Stage is how far an operation has come. It passes the last two together, and is then
// released, unless it fails with chunks in flight.
type Stage uint8

const (
	// Running means that it has no result yet.
	Running Stage = iota
	// Ended means that its result is reported, exactly once.
	Ended
	// Settled means that no link which is up carries a chunk of it. It is released, and its
	// region free of it, once no other link does either.
	Settled
)

// Effect is what an operation has done so far.
type Effect uint8

const (
	// Untouched means that neither the fabric nor the peer has had any of it.
	Untouched Effect = iota
	// Partial means that they may have.
	Partial
	// Whole means that all its bytes have moved, even if it fails.
	Whole
)

// Behaviour is what a kind of operation adds to its life. Op supplies those that do nothing.
type Behaviour interface {
	// Start begins its work, now that nothing is in the way.
	Start()
	// Stop takes it off all that it waits on, before its result is reported. Reported follows that.
	Stop(err error)
	Reported()
	// Settle follows its becoming Settled, and Recycle its release.
	Settle()
	Recycle()
	// Extents appends the local memory that the fabric may still touch.
	Extents([]memory.Segment) []memory.Segment
	// Covers reports whether its own local memory shares a byte with other.
	Covers(other memory.Segment) bool
	// Hindered reports whether it must wait for a failed operation of its own peer's.
	Hindered() bool
}

// Op is what every operation embeds.
type Op struct {
	state
	behaviour Behaviour
	place     list.Link[*Op] // on Owner.ops while it runs
	deferral  list.Link[*Op]
}

// state is the part of an Op that is cleared for reuse.
type state struct {
	Caller Caller
	Owner  *Owner
	Local  memory.Segment

	// What goes into its result, unless it fails before it is Whole.
	Total    int
	Value    uint64
	Received *Received
	StoreCRC *uint32
	CRC      uint32

	Kind   Kind
	Effect Effect
	stage  Stage
	lease  lease

	holds, orphans int32
	orphanedAt     int64
	remnant        *remnant
}

// Init gives an operation that has just been allocated its behaviour.
func (o *Op) Init(b Behaviour) { o.behaviour, o.place.Value, o.deferral.Value = b, o, o }

// Behaviour returns the operation that embeds o.
func (o *Op) Behaviour() Behaviour { return o.behaviour }

// Stage returns how far it has come.
func (o *Op) Stage() Stage { return o.stage }

// Ended reports whether it has its result.
func (o *Op) Ended() bool { return o.stage != Running }

// Affect raises the operation's Effect.
func (o *Op) Affect(e Effect) { o.Effect = max(o.Effect, e) }

// Admit has an operation run under an owner, and lease its region. If there is a refusal, or it
// cannot, Admit ends it and returns false.
func (o *Op) Admit(owner *Owner, kind Kind, caller *Caller, local memory.Segment, refusal error) bool {
	o.Owner, o.Kind, o.Caller, o.Local = owner, kind, *caller, local
	if w := caller.Waiter; w != nil {
		w.op = o
		w.owner.Store(owner)
	}
	if caller.Parent == nil {
		owner.underway++
	}
	if refusal == nil {
		refusal = caller.Watch.Ended()
	}
	if region := local.Region(); refusal == nil && region != nil {
		if o.lease = owner.leaseOn(region); o.lease == noLease {
			refusal = ErrRegionClosed
		}
	}
	if refusal != nil {
		o.End(refusal)
		return false
	}
	owner.ops.PushBack(&o.place)
	return true
}

// Assume is Admit for a queue's operation that was promised, and is past refusing. Its Promiser leases its region.
func (o *Op) Assume(owner *Owner, kind Kind, caller *Caller, local memory.Segment) {
	o.Owner, o.Kind, o.Caller, o.Local, o.lease = owner, kind, *caller, local, ownLease
	local.Region().Sublease()
	owner.underway++
	owner.ops.PushBack(&o.place)
}

// MoveTo hands a running operation to another owner. It needs both locks.
func (o *Op) MoveTo(owner *Owner) {
	o.place.Unlink()
	o.ownLease()
	o.Owner.underway--
	o.Owner = owner
	owner.underway++
	owner.ops.PushBack(&o.place)
	if w := o.Caller.Waiter; w != nil {
		w.owner.Store(owner)
	}
}

// End reports the result. It does nothing the second time, but the op may be reused once it returns.
func (o *Op) End(err error) {
	if o.stage != Running {
		return
	}
	o.stage = Ended
	o.holds++
	o.place.Unlink()
	o.deferral.Unlink()
	o.behaviour.Stop(err)
	if o.holds+o.orphans > 1 {
		o.ownLease()
		o.Owner.table.stale.update(o)
	} else {
		o.endLease() // so that whoever gets the result can close the region at once
	}
	o.report(err)
	o.behaviour.Reported()
	o.LetGo()
}

func (o *Op) report(err error) {
	if parent := o.Caller.Parent; parent != nil {
		o.Caller.Parent = nil
		parent.PartEnded(o, err)
		return
	}
	o.Owner.underway--
	if c := &o.Caller; err == nil && c.Watch != nil && c.Began == 0 && o.Received == nil && o.StoreCRC == nil && o.CRC == 0 && o.Value == 0 {
		o.Owner.Succeed(c.Watch, o.Kind, c.ID, o.Total)
		return
	}
	r := Result{Kind: o.Kind, Err: err}
	if err == nil || o.Effect == Whole {
		r.N, r.CRC, r.Value = o.Total, o.CRC, o.Value
		if o.Received != nil {
			r.Received = *o.Received
		}
		if o.StoreCRC != nil {
			*o.StoreCRC = o.CRC
		}
	} else {
		r.Started = o.Effect == Partial && o.Kind != Recv && o.Kind != Attach
	}
	o.Owner.Deliver(&o.Caller, &r)
}

// Hold keeps the operation from being settled, until LetGo.
func (o *Op) Hold() { o.holds++ }

// Holds returns how many there are.
func (o *Op) Holds() int { return int(o.holds) }

// LetGo undoes Hold.
func (o *Op) LetGo() {
	if o.holds--; o.stage != Running && o.holds == 0 {
		o.review()
	}
}

// Orphan keeps the operation from being released, for a chunk on a link that cannot be closed.
func (o *Op) Orphan() {
	o.orphans++
	o.orphanedAt = int64(o.Owner.table.Clock.Now())
	o.Affect(Partial)
}

// OrphanEnded undoes Orphan.
func (o *Op) OrphanEnded() {
	o.orphans--
	o.Hold()
	o.LetGo()
}

// review moves an ended op on to settled and released.
func (o *Op) review() {
	owner := o.Owner
	if o.stage != Settled {
		o.stage = Settled
		o.behaviour.Settle()
	}
	wasStale := o.remnant != nil
	if o.orphans > 0 {
		owner.table.stale.update(o)
	} else {
		if o.endLease(); wasStale {
			owner.table.stale.remove(o.remnant)
		}
		o.state = state{}
		o.behaviour.Recycle()
	}
	if wasStale {
		owner.table.ReviewDeferred()
	}
}

// Reported does nothing.
func (*Op) Reported() {}

// Settle does nothing.
func (*Op) Settle() {}

// Recycle does nothing.
func (*Op) Recycle() {}

// Extents appends all the local memory.
func (o *Op) Extents(extents []memory.Segment) []memory.Segment { return append(extents, o.Local) }

// Covers compares all the local memory.
func (o *Op) Covers(other memory.Segment) bool { return o.Local.Overlaps(other) }

// Hindered reports false.
func (*Op) Hindered() bool { return false }
