package sdk

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// A large message takes time to land, and goes back in line if its receive fails meanwhile. So
// a receive that would have taken it does not end with a later message of that sender's until it
// has landed. If it goes back, so do those later ones, and their receives match anew.
// All here needs Node.mu, except allocate.

// landing is a peer's messages that are bound to receives which have not ended.
type landing struct {
	messages   list.List[*inbound] // oldest first
	waiting    int                 // of those, the ones that have landed
	delivering bool
}

// take binds a receive to a message, and starts to move that.
func (o *op) take(m *inbound) {
	p := m.peer
	if !m.large && p.landing.messages.Len() == 0 && o.obstacle() == nil {
		m.finished = true
		o.takeSmall(p, Tag(m.entry.Tag), m.payload())
		m.release()
		return
	}
	if o.peer == nil {
		o.owner.Unlink()
		o.peer, o.fromAny = p, true
		p.ops.PushBack(&o.owner)
	}
	o.message, m.receive = m, o
	m.takers++
	all := &p.landing.messages
	if last := all.Back(); last == nil || last.Value.entry.Order < m.entry.Order {
		all.PushBack(&m.bound)
	} else {
		later := all.Front()
		for later.Value.entry.Order < m.entry.Order {
			later = later.Next()
		}
		all.InsertBefore(&m.bound, later)
	}
	if o.obstacle() != nil {
		o.node.deferred.PushBack(&o.turn)
	} else {
		o.pull()
	}
}

// pull reads the message that a receive is bound to, if that is still at its sender.
func (o *op) pull() {
	m := o.message
	if !m.large {
		o.messageLanded()
		return
	}
	if o.pooled && m.size <= o.node.options.maxPooled && o.got.pooled == nil {
		buffer := spareHeapBuffer(m.size)
		if buffer == nil {
			o.live++
			go o.allocate(m.size)
			return
		}
		o.lend(buffer)
	}
	o.match(m.peer, Tag(m.entry.Tag), m.size)
	o.startTransfer(m.announcement.Grants)
}

// allocate makes the buffer of a pooled receive, which can take longer than the node may be locked.
func (o *op) allocate(size int) {
	var buffer *heapBuffer
	err := checkHeap(size)
	if err == nil {
		buffer = newHeapBuffer(size)
	}
	n := o.node
	n.mu.Lock()
	defer n.unlock()
	if err != nil {
		o.end(err)
	}
	if o.ended {
		o.letGo()
		return
	}
	o.live--
	o.lend(buffer)
	o.pull()
}

// wouldTake reports whether a receive that is bound matches another message of the same sender.
func (o *op) wouldTake(m *inbound) bool { return o.pattern().Matches(m.entry.Source, m.entry.Tag) }

// overtakes reports whether an older message is landing that m's receive would have taken.
func (m *inbound) overtakes() bool {
	for e := m.peer.landing.messages.Front(); e != &m.bound; e = e.Next() {
		if m.receive.wouldTake(e.Value) {
			return true
		}
	}
	return false
}

func (o *op) messageLanded() {
	if m := o.message; m.overtakes() {
		m.landed = true
		m.peer.landing.waiting++
	} else {
		m.deliver()
	}
}

func (m *inbound) deliver() {
	if m.large {
		m.receive.received()
	} else {
		m.receive.takeSmall(m.peer, Tag(m.entry.Tag), m.payload())
	}
}

// deliverWaiting ends the receives that no longer overtake any.
func (l *landing) deliverWaiting() {
	if l.delivering {
		return
	}
	l.delivering = true
	for e := l.messages.Front(); e != nil && l.waiting > 0; {
		if m := e.Value; m.landed && !m.overtakes() {
			m.deliver()
			e = l.messages.Front()
		} else {
			e = e.Next()
		}
	}
	l.delivering = false
}

func (m *inbound) unbind() {
	if m.landed {
		m.peer.landing.waiting--
	}
	m.bound.Unlink()
	m.receive, m.landed = nil, false
}

// receiveEnded follows the end of the receive that m is bound to.
func (m *inbound) receiveEnded(whole bool) {
	landing := &m.peer.landing
	if whole {
		m.unbind()
		m.outcome, m.finished = 0, true
	} else {
		m.giveBack()
	}
	landing.deliverWaiting()
}

// giveBack returns a message to its place in line, with those whose receives would have taken it.
func (m *inbound) giveBack() {
	returned := []*inbound{m}
	var receives []*op
	for e := m.bound.Next(); e != nil; e = e.Next() {
		if later := e.Value; slices.ContainsFunc(returned, later.receive.wouldTake) {
			returned, receives = append(returned, later), append(receives, later.receive)
		}
	}
	for _, each := range returned {
		each.receive.turn.Unlink()
		each.unbind()
		each.takers++ // so that it stays itself meanwhile
	}
	for i, o := range receives {
		receives[i] = o.succeed()
	}
	for _, each := range returned {
		if each.finished = each.withdrawn; !each.finished {
			each.offer()
		}
		each.takerSettled()
	}
	for _, o := range receives {
		o.rematch()
	}
}

// rematch has a receive look at the messages that are held, if it still waits for one.
func (o *op) rematch() {
	if o.receive.Waiting() {
		o.node.unpost(o)
		o.startRecv()
	}
}

// succeed ends a receive that is bound, in silence. It returns the one that carries on for
// its caller, which is posted in its place, and must then rematch.
func (o *op) succeed() *op {
	n, spec := o.node, o.Op
	if o.fromAny {
		spec.peer = nil
	}
	if spec.pooled {
		spec.span = Span{}
	}
	next := n.newOp(&spec)
	next.waiter, next.queue, next.watch, next.place = o.waiter, o.queue, o.watch, o.place
	if next.waiter != nil {
		next.waiter.op = next
	} else {
		next.queue.ops.PushBack(&next.batch)
	}
	o.waiter, o.queue, o.superseded = nil, nil, true
	if next.admit(&prepared{began: o.began}) {
		next.post()
	}
	o.end(errDropped)
	return next
}

// abandon fails the receives that are bound to the messages of a peer that is going, oldest
// first. One from any peer goes on waiting, unless bytes could still reach its caller's buffer.
func (l *landing) abandon(err error) {
	for l.messages.Len() > 0 {
		if o := l.messages.Front().Value.receive; o.fromAny && o.span.region == nil && !o.node.closing {
			o.succeed().rematch()
		} else {
			o.end(err)
		}
	}
}
