package engine

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// run is operations in a row of a batch that are alike, and need no Op. What they share is checked, locked and leased once.
type run uint8

const (
	idle run = iota
	// copying is a [window.Burst], and sending is small messages. Their results go straight to the queue, which stays locked.
	copying
	sending
	// receiving is receives that join their peer's line.
	receiving
	// posting is a [window.Series].
	posting
)

// maxSent is how many bytes of messages are framed before the locks are offered to others.
const maxSent = 256 << 10

// beginRun begins a run that an operation may Join, and reports whether it could.
func (b *Batch) beginRun(o *Op) bool {
	n, p, region := b.queue.node, o.Peer, o.Local.Region()
	if n.timed || o.Node != n || p == nil || !o.Plain() || o.Local.Kind() > memory.Mapped || region != nil && !region.In(n.Quarantine) || b.watch.Ended() != nil {
		return false
	}
	switch {
	case o.Remote != nil && !o.Remote.Mapped():
		if !o.Postable() {
			return false
		}
		if b.hold.take(&p.Owner); !b.series.Begin(&o.Spec, b.watch) {
			return false
		}
		b.queue.Expect(p.Rails)
		b.run = posting
		return true
	case o.Remote != nil:
		if !o.Small() {
			return false
		}
		if b.hold.take(&p.Owner); !b.burst.Begin(&o.Spec) {
			return false
		}
		b.run = copying
	case p.Foreign():
		return false
	case o.Kind == op.Send:
		if !p.Messages.Quick(o.Local) || region != nil && !region.Lease() {
			return false
		}
		b.hold.take(&p.Owner)
		b.run, b.peer, b.region, b.bytes = sending, p, region, 0
	case region != nil && !region.Writable():
		return false
	default:
		if b.hold.take(&p.Owner); !p.Messages.OpenLine(o.Local, b.watch) {
			return false
		}
		b.queue.Expect(p.Rails)
		b.run, b.peer, b.region = receiving, p, region
		return true
	}
	b.results.Begin(b.watch, &p.Owner, o.Kind)
	return true
}

// Join starts an operation that has no parts as one of the run, if it can be, and reports whether it did.
func (b *Batch) Join(o *Op) bool {
	if b.places == 0 || !o.Plain() {
		return false
	}
	switch {
	case b.run == copying:
		old, done := b.burst.Join(&o.Spec)
		if !done {
			return false
		}
		b.results.Add(o.ID, o.Local.Len()).Value = old
	case b.run == posting:
		if !b.series.Join(&o.Spec, o.ID) {
			return false
		}
	case o.Peer != b.peer || o.Local.Region() != b.region:
		return false
	case b.run == sending && o.Kind == op.Send:
		if b.bytes > maxSent || o.Local.Len() > b.peer.Traits.Eager || !b.peer.Messages.TrySend(o.Tag, o.Local.Leased(), false) {
			return false
		}
		b.bytes += o.Local.Len()
		b.results.Add(o.ID, o.Local.Len())
	case b.run == receiving && o.Kind == op.Recv:
		r := b.peer.Messages.JoinLine(o.Local, b.watch)
		if r == nil {
			return false
		}
		r.Tag, r.Ignored, r.Pooled, r.Caller.ID = o.Tag, o.Ignored, o.Pooled, o.ID
	default:
		return false
	}
	b.places--
	return true
}

// endRun ends any, and offers the locks that it held to others.
func (b *Batch) endRun() {
	switch b.run {
	case copying:
		b.results.End()
		b.burst.End()
		b.hold.letGo()
	case posting:
		b.series.End()
	case sending:
		if b.results.End(); b.region != nil {
			b.region.EndLease()
		}
		b.hold.letGo()
	}
	b.run = idle
}
