package rail

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Activity is what a step found. Higher values are more reason to keep polling.
type Activity uint8

const (
	// Quiet is nothing.
	Quiet Activity = iota
	// Errand is nothing, in a step whose duration means nothing either.
	Errand
	// Chatter is only heartbeats.
	Chatter
	// Traffic is anything else.
	Traffic
	// Wakeful is traffic that woke a parked goroutine.
	Wakeful
)

const (
	// eventEvery paces reading the event queue, which costs a system call.
	eventEvery = 128
	// maxPacedBytes ends a link's share of a batch where posting a chunk is copying it, so that completions are seen in between.
	maxPacedBytes = 256 << 10
)

// batch is the state of a step. All in this file needs the rail's lock, except TryStep.
type batch struct {
	calls []device.Post
	slots []*slot
	steps uint32
	moved uint64

	held   *op.Owner // its lock is kept while posts and completions in a row are its peer's
	marked op.Rails
	woke   bool

	header wire.Header
	// The link that the last packet on the shared endpoint named.
	lastConn wire.ConnID
	lastLink *Link
}

// hold takes a peer's lock, in place of any other.
func (r *Rail) hold(owner *op.Owner) {
	if r.batch.held != owner {
		r.letGo()
		owner.Lock()
		r.batch.held = owner
	}
}

func (r *Rail) letGo() {
	if b := &r.batch; b.held != nil {
		marked, woke := b.held.Release()
		b.held, b.marked, b.woke = nil, b.marked|marked, b.woke || woke
	}
}

// TryStep posts a batch, reaps a batch, and acts on both, unless another goroutine is doing so.
// If patient, the device polls a few times before it gives up. Afterwards the caller must see the
// rails driven that are marked, and this one if it is Dirty.
func (r *Rail) TryStep(patient bool) (found Activity, marked op.Rails, stepped bool) {
	if !r.mu.TryLock() {
		return Errand, 0, false
	}
	found = r.step(patient)
	return found, r.unlock(), true
}

func (r *Rail) step(patient bool) Activity {
	if r.state == shut {
		return Quiet
	}
	// Receives go last, so that they never delay a reply, unless that would
	// acknowledge packets whose successors might then find none.
	if r.FewReceives && len(r.refill) > 1 {
		r.restock()
	}
	if r.Dirty() || r.stalled.Load() {
		r.collect()
	}
	r.restock()
	completions, found := r.run(patient)
	found = max(found, r.reap(completions))
	return max(found, r.countStep())
}

// run gives the batch to the device, and returns what has completed.
func (r *Rail) run(patient bool) ([]device.Completion, Activity) {
	r.letGo()
	b := &r.batch
	b.woke = false
	completions := r.Device.Run(b.calls, patient)
	found := r.settle()
	b.calls, b.slots = b.calls[:0], b.slots[:0]
	return completions, found
}

// reap acts on completions, and ends the step.
func (r *Rail) reap(completions []device.Completion) (found Activity) {
	b := &r.batch
	for i := range completions {
		found = max(found, r.complete(&completions[i]))
	}
	if b.moved > 0 {
		r.moved.Add(b.moved)
		b.moved = 0
	}
	if r.letGo(); b.woke {
		found = Wakeful
	}
	if len(r.faulted) > 0 {
		r.reconnect()
	}
	return found
}

// countStep reads the events, if it is time to.
func (r *Rail) countStep() Activity {
	if r.batch.steps++; r.Shared || r.batch.steps%eventEvery != 0 {
		return Quiet
	}
	return max(Errand, r.readEvents())
}

// enlist adds a call to the batch.
func (r *Rail) enlist(s *slot) *device.Post {
	b := &r.batch
	s.posted = true
	b.calls, b.slots = b.calls[:len(b.calls)+1], append(b.slots, s)
	call := &b.calls[len(b.calls)-1]
	*call = device.Post{} // in place: a literal with a context would be built apart, and its copy would stall
	if call.Context = s.context; s.link != nil {
		call.Link = s.link.route
	}
	return call
}

// readInbox adds the links that have become ready, oldest first.
func (r *Rail) readInbox() {
	var newer *list.Link[*Link]
	for l := r.inbox.Swap(nil); l != nil; l = l.next {
		r.ready.InsertBefore(&l.turn, newer)
		newer = &l.turn
	}
}

// collect fills the batch from the links that are ready, a share from each in turn.
func (r *Rail) collect() {
	r.readInbox()
	share := max(device.MaxBatch/max(r.ready.Len(), 1), 4)
	stalled, more := false, false
	for range r.ready.Len() {
		if len(r.batch.calls) == device.MaxBatch {
			more = true
			break
		}
		l, _ := r.ready.Pop()
		r.hold(l.owner)
		if l.state == Up && l.offer(share) {
			r.ready.PushBack(&l.turn)
			// A link whose batches are cut is likely to stall again, and is no reason to wake anyone.
			slow := l.Stalled() || l.batchCut > 0
			stalled, more = stalled || slow, more || !slow
		} else {
			l.queued = false
		}
	}
	if stalled != r.stalled.Load() {
		r.stalled.Store(stalled)
	}
	if more != r.backlog.Load() {
		r.backlog.Store(more)
	}
}

// offer adds up to share of the link's posts to the batch, and reports whether it has more.
func (l *Link) offer(share int) bool {
	r, limit := l.Rail, min(share, device.MaxBatch-l.batchCut)
	if l.Stalled() {
		limit = l.retry()
	}
	held := l.Stalled() && l.waiting.Len() > 0
	if !held {
		l.peer.Emit(l)
	}
	for taken, bytes := 0, 0; taken < limit && bytes < maxPacedBytes && len(r.batch.calls) < device.MaxBatch && l.waiting.Len() > 0; {
		p := l.waiting.Front().Value
		if pool := p.pool(r); pool != nil && p.bounce == nil {
			if p.bounce = pool.Take(); p.bounce == nil {
				l.grow(pool)
				held = true // it may have more to emit since
				continue
			}
			if err := p.fill(); err != nil {
				l.end(p, false, Shortage{err})
				held = true
				continue
			}
		}
		s := r.slots.take(r.Contexts)
		if s == nil {
			l.stall.begin(r.Table.Scheduler.Now())
			break
		}
		p.place.Unlink()
		l.flying.PushBack(&p.place)
		p.state, p.slot, s.post, s.link = Flying, s, p, l
		call := r.enlist(s)
		p.describe(call, r)
		if call.Follows, taken = taken > 0, taken+1; r.Paced {
			bytes += p.Local.Len()
		}
	}
	return held || l.waiting.Len() > 0
}

// grow adds to a pool with the peer unlocked. If there is no memory, the post that needed it fails.
func (l *Link) grow(pool *memory.Pool) {
	r := l.Rail
	r.letGo()
	err := pool.Grow()
	r.hold(l.owner)
	if first := l.waiting.Front(); err != nil && first != nil && first.Value.pool(r) == pool {
		l.end(first.Value, false, Shortage{err})
	}
}

// Shortage ends a post for want of this node's own memory, or of a file's page. It says nothing of the link or the peer.
type Shortage struct{ error }

// Unwrap returns the cause.
func (s Shortage) Unwrap() error { return s.error }

// settle acts on what the device said to each call of the batch. It goes
// backwards, so that refused posts return to their queues in order.
func (r *Rail) settle() Activity {
	found, b := Quiet, &r.batch
	for i := len(b.calls) - 1; i >= 0; i-- {
		call, s := &b.calls[i], b.slots[i]
		l, p := s.link, s.post
		switch {
		case p == nil && call.Err != nil:
			r.receiveFailed(s, call.Err)
		case p == nil:
		case call.Err != nil:
			r.hold(l.owner)
			r.refused(s, call.Err, call.Follows && b.calls[i-1].Err == nil)
		default:
			found, l.batchCut = max(found, p.activity()), max(l.batchCut-1, 0)
			if l.Stalled() {
				r.hold(l.owner)
				l.stall = stall{}
			}
			if call.MayInject {
				r.hold(l.owner)
				r.finish(s, nil)
			}
		}
	}
	return found
}

// refused takes back a post. advanced says that the device took the one before it. It needs both locks.
func (r *Rail) refused(s *slot, err error, advanced bool) {
	l, p := s.link, s.post
	r.slots.put(s)
	if p.slot = nil; !errors.Is(err, device.ErrAgain) || l.state != Up || p.Kind != Packet && !p.Sender.(Chunk).Wanted() {
		p.place.Unlink()
		l.fault(err, false)
		l.end(p, false, err)
		return
	}
	l.owner.Counts.Of[op.Retries]++
	l.batchCut, p.state = device.MaxBatch-1, Waiting
	p.place.Unlink()
	l.waiting.PushFront(&p.place)
	if advanced {
		l.stall = stall{}
	}
	l.stall.begin(r.Table.Scheduler.Now())
	if !l.queued {
		l.queued = true
		r.ready.PushBack(&l.turn)
	}
	r.stalled.Store(true)
}

func (p *Post) activity() Activity {
	if p.Heartbeat {
		return Chatter
	}
	return Traffic
}

// complete acts on one completion.
func (r *Rail) complete(c *device.Completion) Activity {
	s := r.slots.find(c.Context)
	switch {
	case s == nil:
		return Quiet
	case s.post == nil:
		return r.received(s, c)
	}
	r.hold(s.link.owner)
	found := s.post.activity()
	r.finish(s, c.Err)
	return found
}

// finish ends a post that the device has had. It needs both locks.
func (r *Rail) finish(s *slot, err error) {
	l, p := s.link, s.post
	if err != nil {
		p.place.Unlink() // the fault may take the link down, and orphan those still in flight
		l.fault(err, s.dropped)
	} else if p.Kind == Read || p.Kind == Write {
		r.batch.moved += uint64(p.Local.Len())
	}
	if s.oldKey {
		r.roster.changed.Fire()
	}
	r.slots.put(s)
	p.slot = nil
	l.end(p, true, err)
}

// drain steps until the completion queue has been empty once, or has given up
// more than all that it held at the start.
func (r *Rail) drain() {
	for range len(r.slots.all) - len(r.slots.free) + 1 {
		if r.step(false); !r.Device.More() {
			return
		}
	}
}

// PrepareSleep comes before the device's Wait. It reports whether there is nothing to do, and whether
// a connection waits that can be neither accepted nor turned away. Its caller sees the marked rails driven.
func (r *Rail) PrepareSleep() (idle, starved bool, marked op.Rails) {
	r.Table.Scheduler.Lock(&r.mu)
	if !r.Shared {
		r.readEvents()
	}
	starved = !r.shed()
	idle = len(r.refill) == 0 && r.Device.CanSleep()
	return idle, starved, r.unlock()
}
