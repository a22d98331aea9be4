package sdk

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sys"
)

// activity is what a step found. Higher values are more reason to keep polling.
type activity uint8

const (
	quiet   activity = iota
	errand           // nothing, in a step whose duration means nothing either
	chatter          // only heartbeats
	traffic
	wakeful // traffic that woke a parked goroutine
)

const (
	// eventEvery paces reading the event queue, which costs a system call.
	eventEvery = 128
	// maxRetryGap is the longest pause before a stalled link tries again.
	maxRetryGap = 10 * time.Millisecond
	// briefStall is how long a stall lasts before its operations are timed.
	briefStall = 100 * time.Microsecond
	// maxReceiveFaults is how many receives in a row fail before the device
	// counts as failed.
	maxReceiveFaults = 8
)

// step posts a batch, reaps a batch, and acts on both. It needs the progress
// lock. If patient, the worker polls a few times before it gives up.
func (d *device) step(patient bool) activity {
	n := d.node
	if d.shut {
		return quiet
	}
	// Receives go last, so that they never delay a reply, unless that would
	// acknowledge packets whose successors might then find none.
	if d.traits.FewReceives && len(d.refill) > 1 {
		d.restock()
	}
	first := len(d.batch)
	if deviceSet(n.dirty.Load())&d.bit != 0 || d.stalled.Load() {
		n.mu.Lock()
		d.collect()
		n.mu.Unlock()
	}
	outgoing := d.batch[first:]
	d.restock()

	completions, refused := d.worker.Run(patient)
	found := quiet
	if len(outgoing) > 0 || refused || len(completions) > 0 {
		d.ring(outgoing)
		n.mu.Lock()
		n.woke = false
		found = d.settle()
		for i := range completions {
			found = max(found, d.complete(&completions[i]))
		}
		if n.woke {
			found = wakeful
		}
		n.changed()
		n.mu.Unlock()
		if len(d.faulted) > 0 {
			d.reconnect()
		}
	}
	d.batch = d.batch[:0]
	if !d.shared && d.steps.Add(1)%eventEvery == 0 {
		found = max(found, errand, d.readEvents())
	}
	return found
}

// restock adds the receives that are due to the batch.
func (d *device) restock() {
	for last := len(d.refill) - 1; last >= 0 && len(d.batch) < ofi.MaxBatch && !d.renewed; last-- {
		d.enlist(d.refill[last], false)
		d.refill = d.refill[:last]
	}
}

// ring wakes the targets of a batch, on a provider that cannot do so itself.
func (d *device) ring(posts []*post) {
	if d.traits.Doorbell && len(posts) > 0 {
		at := now()
		for _, p := range posts {
			p.link.address.Ring(at)
		}
	}
}

// collect fills the batch from the links that are ready, a share from each in
// turn. It needs both locks, as does the rest of this file.
func (d *device) collect() {
	share := max(ofi.MaxBatch/max(d.ready.Len(), 1), 4)
	stalled, more := false, false
	for range d.ready.Len() {
		if len(d.batch) == ofi.MaxBatch {
			more = true
			break
		}
		l, ok := d.ready.Pop()
		if !ok {
			break
		}
		limit := min(share, ofi.MaxBatch-l.batchCut)
		if l.stalledSince != 0 {
			limit = l.retry()
		}
		if l.stalledSince == 0 || l.waiting.Len() == 0 {
			l.peer.emit(l)
		}
		for i := 0; i < limit && len(d.batch) < ofi.MaxBatch && l.waiting.Len() > 0; i++ {
			p, _ := l.waiting.Pop()
			l.flying.PushBack(&p.place)
			d.enlist(p, i > 0)
		}
		if l.waiting.Len() > 0 && !l.ready.Linked() {
			d.ready.PushBack(&l.ready)
		}
		if l.ready.Linked() {
			// A link whose batches are cut is likely to stall again, and is no reason to wake anyone.
			slow := l.stalledSince != 0 || l.batchCut > 0 && l.waiting.Len() > 0
			stalled, more = stalled || slow, more || !slow
		}
	}
	if stalled != d.stalled.Load() {
		d.stalled.Store(stalled)
	}
	// A link that is still ready must leave one of the two marks, or nobody would come back for it.
	if more {
		d.node.dirty.Or(uint64(d.bit))
	} else if stalled || d.ready.Len() == 0 {
		d.node.dirty.And(^uint64(d.bit))
	}
}

// retry returns how many posts a stalled link may try now: one, after a pause
// that grows with the stall. It fails the operations that have waited too long.
func (l *link) retry() int {
	at := now()
	if at < l.retryAt {
		return 0
	}
	if l.resetting {
		l.resetting = false
		return 0
	}
	l.retryAt = at + min((at-l.stalledSince)/8, maxRetryGap)
	if at-l.stalledSince < briefStall {
		return 1
	}
	deadline := time.Duration(l.peer.node.cfg.ProgressDeadline)
	var late []*op
	for e := l.waiting.Front(); e != nil; e = e.Next() {
		p := e.Value
		if p.since == 0 {
			p.since = at
		}
		// A message is accepted already, so its pull waits for as long as the peer lives.
		if p.kind == postChunk && p.chunk.op.message == nil && at-max(p.since, l.stalledSince) > deadline && l.stalledOut(deadline) {
			p.chunk.op.live++ // it may be listed again, and must not be reused before then
			late = append(late, p.chunk.op)
		}
	}
	for _, o := range late {
		o.end(fmt.Errorf("%w: the provider would not take it for %v; the peer may be absent or stopped: %w", ErrStalled, deadline, sys.FI_EAGAIN))
		o.letGo()
	}
	return 1
}

// settle acts on what the provider said to each post of the batch. It goes
// backwards, so that refused posts return to their queues in order.
func (d *device) settle() activity {
	found := quiet
	for i := len(d.batch) - 1; i >= 0; i-- {
		p, err := d.batch[i], d.worker.Result(i)
		l := p.link
		switch {
		case p.kind == postReceive:
			if err != nil {
				d.receiveFailed(p, err)
			}
		case err == nil:
			if l.stalledSince != 0 {
				if l.stalledSince = 0; !l.ready.Linked() {
					l.schedule()
				}
			}
			l.batchCut = max(l.batchCut-1, 0)
			found = max(found, p.activity())
			if p.injected {
				d.finish(p, nil)
			} else if p.kind == postChunk {
				p.chunk.op.posted = true
			}
		case errors.Is(err, sys.FI_EAGAIN) && l.state == linkUp && (p.chunk == nil || p.chunk.wanted()):
			d.node.stats.Retries++
			l.batchCut = ofi.MaxBatch - 1
			p.place.Unlink()
			p.state = postWaiting
			l.waiting.PushFront(&p.place)
			if l.stalledSince == 0 || i > 0 && d.batch[i-1].link == l && d.batch[i-1].kind != postReceive && d.worker.Result(i-1) == nil {
				l.stalledSince, l.retryAt = now(), 0
			}
			l.schedule()
			d.stalled.Store(true)
		default:
			p.state = postWaiting
			d.finish(p, err)
		}
	}
	return found
}

func (p *post) activity() activity {
	if p.kind == postPacket && p.packet.heartbeat {
		return chatter
	}
	return traffic
}

// complete acts on one completion. One for a post that is over is dropped.
func (d *device) complete(c *ofi.Completion) activity {
	if int(c.Context.Slot) >= len(d.posts) {
		return quiet
	}
	p := d.posts[c.Context.Slot]
	if p.context != c.Context || p.state != postFlying {
		return quiet
	}
	if p.kind != postReceive {
		found := p.activity()
		d.finish(p, c.Err)
		return found
	}
	if c.Err != nil {
		d.receiveFailed(p, c.Err)
		return chatter
	}
	d.faults, p.state = 0, postWaiting
	found := d.node.receivePacket(d, p.link, p.buffer.Data[:min(c.Len, len(p.buffer.Data))])
	if p.link == nil || p.link.state != linkDown {
		d.refill = append(d.refill, p)
	}
	return found
}

// receiveFailed handles a receive that was refused or ended in error. On the
// shared endpoint a stranger can cause that, so one fault proves nothing.
func (d *device) receiveFailed(p *post, err error) {
	p.state = postWaiting
	switch {
	case errors.Is(err, sys.FI_EAGAIN) && (p.link == nil || p.link.state != linkDown):
		d.refill = append(d.refill, p)
	case p.link != nil:
		p.link.fail(err)
	case errors.Is(err, sys.FI_ETRUNC) || !d.traits.Hardware:
		d.resting = append(d.resting, p)
	default:
		d.resting = append(d.resting, p)
		if d.faults++; d.faults == maxReceiveFaults {
			d.failLinks(err)
		}
	}
}

// failLinks gives up every link on a device that has failed.
func (d *device) failLinks(err error) {
	for _, peer := range d.node.peers {
		for _, l := range peer.links {
			if l.device == d {
				l.fail(fmt.Errorf("device %s failed: %w", d.info.Name, err))
			}
		}
	}
}
