package rma

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
)

// Aside runs work on a goroutine that holds no lock, and ends the transfer if that fails. Then it calls done
// under the lock, with a hold for that to let go of. work may touch the transfer's memory.
func (t *Transfer) Aside(work func() error, done func()) {
	m := t.Mover
	t.Hold()
	t.copies++
	m.Common.Scheduler.Go(func() {
		err := work()
		m.Lock()
		defer m.UnlockAndPost()
		if t.copies--; err != nil {
			t.End(err)
		}
		done()
		m.Pump()
	})
}

// moveAgain is what follows work that was aside before the transfer had begun to move.
func (t *Transfer) moveAgain() {
	running := !t.Ended()
	if t.LetGo(); running {
		t.Move()
	}
}

func (t *Transfer) awaitBarrier() {
	ctx, cancel := context.WithCancel(context.Background())
	barrier := t.After
	t.After, t.stopWaiting = nil, cancel
	t.Aside(func() error { return barrier.Await(ctx, nil) }, func() {
		cancel()
		t.stopWaiting = nil
		t.moveAgain()
	})
}

// stopOnGPU is a GPU's part of Stop.
func (t *Transfer) stopOnGPU() {
	if t.After != nil {
		t.Mover.Common.Scheduler.Go(t.After.Drop)
	}
	if t.stopWaiting != nil {
		t.stopWaiting()
	}
	if t.staging != nil {
		t.staging.stop()
	}
}

// reaches reports whether the links can be given a segment of a GPU's.
func (m *Mover) reaches(s memory.Segment) bool {
	return !slices.ContainsFunc(m.Links, func(l *rail.Link) bool { return !s.Postable(l.Rail.Capabilities) })
}

// routeFromGPU starts a transfer whose local memory is a GPU's, on the path that it has been given.
func (t *Transfer) routeFromGPU() {
	on, reason := t.Local.GPU(), ""
	switch {
	case t.Target.sharing.refusal != "":
		reason = t.Target.sharing.refusal
	case !t.Mover.reaches(t.Local):
		reason = on.WhyBounced()
	case t.path == byOwner:
		reason = "the peer's memory is served by its CPU"
	case t.Sum:
		reason = "the CPU computes a checksum"
	default:
		t.Resume()
		return
	}
	if err := on.GPUs.Bouncing(reason); err != nil {
		t.End(err)
	} else if t.path == byLoan { // each leg is staged by itself
		t.Resume()
	} else {
		t.beginStaging()
	}
}

// railBounces reports whether the rails copy the transfer's chunks through buffers of their own.
func (t *Transfer) railBounces() bool {
	return !t.Local.Postable(t.Mover.Traits) && t.Local.Kind() != memory.GPU
}

// holdsUpDriver reports whether a further chunk would keep a GPU's driver waiting: a device that copies as
// it posts ends a whole batch at once, and no buffer goes on to the driver before that.
func (t *Transfer) holdsUpDriver(l *rail.Link) bool {
	return l.Rail.HostLocal && (t.staging != nil || t.Target.lent)
}

// unpaced reports whether a served transfer keeps as much in flight as it may, whatever the link's pace:
// the owner's driver is fast only in large batches, and its delay would pass for a queue on the link.
func (t *Transfer) unpaced() bool {
	return t.Target.OnGPU
}
