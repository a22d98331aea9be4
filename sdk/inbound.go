package sdk

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// inbound is a message that has arrived and is not done with: a small one that
// nothing has matched, or a large one that is still at its sender. It is under
// Node.mu, as is all in this file.
type inbound struct {
	entry matching.Message[*inbound]
	place list.Link[*inbound] // on Peer.held, while it is in Node.held
	peer  *Peer
	size  int

	tiny   [128]byte
	buffer *heapBuffer // if it is small, and tiny is too short

	large        bool
	shrinkable   bool // it is in a file
	announcement wire.Announcement
	pulls        int             // receives that may still read it
	outcome      wire.FrameFlags // for its release
	finished     bool            // it was received or dropped
	withdrawn    bool            // it is dropped unless the receive under way succeeds
}

func (p *Peer) newInbound(tag uint64, size int) *inbound {
	n := p.node
	m := n.spareInbound.Get()
	if m == nil {
		m = new(inbound)
		m.entry.Value, m.place.Value = m, m
	}
	n.arrivals++
	m.entry.Source, m.entry.Tag, m.entry.Order = p.source, matching.Tag(tag), n.arrivals
	m.peer, m.size, m.large, m.finished, m.withdrawn = p, size, false, false, false
	return m
}

func (m *inbound) load() credit.Load {
	if m.large {
		return m.peer.largeLoad(m.size)
	}
	return credit.Load{Held: m.size}
}

func (p *Peer) receiveMessage(f *wire.Frame) error {
	payload := f.Body
	if p.partial != nil || f.Flags&wire.More != 0 {
		if p.partial == nil {
			p.partial = newHeapBuffer(wire.MaxEager)
			p.partial.data = p.partial.data[:0]
		}
		whole := p.partial
		if len(whole.data)+len(payload) > wire.MaxEager {
			return errors.New("it sent a message in more parts than are allowed")
		}
		if whole.data = append(whole.data, payload...); f.Flags&wire.More != 0 {
			return nil
		}
		payload, p.partial = whole.data, nil
		defer whole.recycle()
	}
	if err := p.inbox.Arrive(credit.Load{Held: len(payload)}, f.Flags&wire.Passed != 0); err != nil {
		return err
	}
	if p.aborted { // a large message before it may have been dropped
		p.free(credit.Load{Held: len(payload)})
		return nil
	}
	if r := p.node.posted.Find(p.source, matching.Tag(f.Word)); r != nil {
		p.node.unpost(r.Value)
		r.Value.takeSmall(p, Tag(f.Word), payload)
		return nil
	}
	m := p.newInbound(f.Word, len(payload))
	if len(payload) <= len(m.tiny) {
		copy(m.tiny[:], payload)
	} else {
		m.buffer = copyToHeap(payload)
	}
	m.hold()
	return nil
}

func (p *Peer) receiveAnnouncement(f *wire.Frame) error {
	m := p.newInbound(f.Word, 0)
	a := &m.announcement
	if err := a.Parse(f.Body); err != nil {
		return err
	}
	if len(a.Grants) != len(p.links) || p.announced[a.ID] != nil {
		return errors.New("it announced a message twice, or with the wrong number of keys")
	}
	if err := p.inbox.Arrive(p.largeLoad(a.Size), f.Flags&wire.Passed != 0); err != nil {
		return err
	}
	if p.announced == nil {
		p.announced = make(map[wire.MessageID]*inbound)
	}
	m.large, m.size, m.outcome, p.announced[a.ID] = true, a.Size, wire.Dropped, m
	m.shrinkable = f.Flags&wire.Shrinkable != 0
	if p.aborted {
		m.finished = true
		m.release()
		return nil
	}
	m.offer()
	return nil
}

// offer gives a large message to the oldest receive that matches, or holds it.
func (m *inbound) offer() {
	n := m.peer.node
	if r := n.posted.Find(m.entry.Source, m.entry.Tag); r != nil {
		n.unpost(r.Value)
		r.Value.pull(m)
	} else {
		m.hold()
	}
}

func (m *inbound) hold() {
	p, n := m.peer, m.peer.node
	n.held.Add(&m.entry)
	p.held.PushBack(&m.place)
	if n.closing {
		defer m.drop()
	}
	if p.inbox.Hold(m.load()) {
		n.asking[p] = struct{}{}
		for pattern := range n.posted.Patterns() {
			if pattern.Matches(p.source, pattern.Tag) {
				p.want(pattern)
			}
		}
	}
}

func (m *inbound) unhold() {
	p := m.peer
	p.node.held.Remove(&m.entry)
	m.place.Unlink()
	p.unheld(m)
	if stop, retract := p.inbox.Unhold(m.load()); stop {
		delete(p.node.asking, p)
		if retract {
			p.frame(wire.UnwantAll, 0, 0, nil)
		}
	}
}

// want tells a sender that may be out of credit what a receive waits for.
func (p *Peer) want(pattern matching.Pattern) {
	if pattern = pattern.From(matching.AnySource); p.inbox.Ask(pattern) {
		p.frameWant(wire.Want, pattern)
	}
}

// wants reports whether a receive with this tag and mask could take the peer's messages.
func (p *Peer) wants(pattern matching.Pattern) bool {
	posted := &p.node.posted
	return posted.With(pattern.From(p.source)) != nil ||
		p.source&matching.Private == 0 && posted.With(pattern.From(matching.AnySource)) != nil
}

func (o *op) startRecv() {
	n, pattern := o.node, o.pattern()
	if entry := n.held.Find(pattern); entry != nil {
		m := entry.Value
		if m.unhold(); m.large {
			o.pull(m)
			return
		}
		payload := m.tiny[:min(m.size, len(m.tiny))]
		if m.buffer != nil {
			payload = m.buffer.data
		}
		o.takeSmall(m.peer, Tag(entry.Tag), payload)
		m.recycle()
		return
	}
	if o.peer != nil {
		if err := o.peer.refusal(); err != nil {
			o.end(err)
			return
		}
	}
	o.receive.Pattern = pattern
	n.posted.Add(&o.receive)
	n.eachAsking(pattern, (*Peer).want)
}

func (n *Node) unpost(o *op) {
	n.posted.Remove(&o.receive)
	n.eachAsking(o.receive.Pattern, func(p *Peer, pattern matching.Pattern) {
		if pattern = pattern.From(matching.AnySource); !p.wants(pattern) && p.inbox.Forget(pattern) {
			p.frameWant(wire.Unwant, pattern)
		}
	})
}

// eachAsking calls f for the peers that are being told wants, and that the pattern covers.
func (n *Node) eachAsking(pattern matching.Pattern, f func(*Peer, matching.Pattern)) {
	if len(n.asking) == 0 {
		return
	}
	for p := range n.asking {
		if pattern.Matches(p.source, pattern.Tag) {
			f(p, pattern)
		}
	}
}

// match binds a receive to a message, and settles how much of it to take.
func (o *op) match(from *Peer, tag Tag, size int) {
	o.got = Message{From: from, Tag: tag, N: size}
	if o.pooled && size <= o.node.options.maxPooled {
		buffer := newHeapBuffer(size)
		o.span.data, o.got.pooled, o.got.lease = buffer.data, buffer, buffer.lease.Load()
	}
	o.total = min(size, len(o.span.data))
	o.got.Data = o.span.data[:o.total]
}

func (o *op) takeSmall(from *Peer, tag Tag, payload []byte) {
	o.match(from, tag, len(payload))
	err := o.span.touch(func() { copy(o.got.Data, payload) })
	if from.free(credit.Load{Held: len(payload)}); err != nil {
		o.end(err)
	} else {
		o.received()
	}
}

func (p *Peer) free(load credit.Load) {
	if p.inbox.Free(load) {
		p.signal(0)
	}
}

// pull starts to read a large message.
func (o *op) pull(m *inbound) {
	if o.pooled && m.size <= o.node.options.maxPooled {
		if err := checkHeap(m.size); err != nil {
			o.end(err)
			m.offer()
			return
		}
	}
	o.match(m.peer, Tag(m.entry.Tag), m.size)
	if o.peer == nil {
		o.owner.Unlink()
		o.peer, o.fromAny = m.peer, true
		o.peer.ops.PushBack(&o.owner)
	}
	o.message = m
	m.pulls++
	o.startTransfer(m.announcement.Grants)
}

func (o *op) received() {
	o.whole = true
	if o.total == o.got.N {
		o.end(nil)
	} else if o.pooled {
		o.end(&TruncatedError{N: o.got.N, Buffer: o.node.options.maxPooled})
	} else {
		o.end(&TruncatedError{N: o.got.N, Buffer: o.total})
	}
}

// restart lets a receive from any peer go on waiting when the sender of the
// message that it was reading is lost. It reports false if bytes from that
// sender could still reach the caller's buffer, or if o is no such receive.
func (o *op) restart() bool {
	n := o.node
	if !o.fromAny || o.span.region != nil || n.closing {
		return false
	}
	spec := o.Op
	if spec.peer = nil; spec.pooled {
		spec.span = Span{}
	}
	next := n.newOp(&spec)
	next.waiter, next.queue, next.watch = o.waiter, o.queue, o.watch
	if next.waiter != nil {
		next.waiter.op = next
	} else {
		next.queue.ops.PushBack(&next.batch)
	}
	ready := prepared{began: o.began}
	o.waiter, o.queue = nil, nil
	o.end(ErrPeerLost)
	next.begin(&ready)
	return true
}

// pullEnded follows the end of a receive that was reading m. Unless that got
// it all, the message goes back to its place in line.
func (m *inbound) pullEnded(whole bool) {
	if whole {
		m.outcome = 0
	}
	if m.finished = whole || m.withdrawn; !m.finished {
		m.offer()
	}
}

func (m *inbound) pullSettled() {
	m.pulls--
	m.release()
}

// release lets the sender have its memory back, once nothing reads it.
func (m *inbound) release() {
	if p := m.peer; m.finished && m.pulls == 0 {
		delete(p.announced, m.announcement.ID)
		p.frame(wire.Release, m.outcome, uint64(m.announcement.ID), nil)
		p.free(m.load())
		m.recycle()
	}
}

// receiveWithdrawal follows a send that failed or, if leaving, a sender that closes.
func (p *Peer) receiveWithdrawal(id wire.MessageID, leaving bool) {
	if m := p.announced[id]; m != nil && leaving && !m.withdrawn {
		p.withdrawAll()
	} else if m != nil {
		m.withdraw()
	}
}

// withdrawAll gives up the large messages that are still at the sender, and with
// them all that came later on their tags: what is received must have no hole.
func (p *Peer) withdrawAll() {
	var holes map[matching.Tag]uint64
	for _, m := range p.announced {
		if first, ok := holes[m.entry.Tag]; !m.finished && !m.withdrawn && (!ok || m.entry.Order < first) {
			if holes == nil {
				holes = make(map[matching.Tag]uint64)
			}
			holes[m.entry.Tag] = m.entry.Order
		}
		m.withdraw()
	}
	for _, m := range p.held.Values() {
		if first, ok := holes[m.entry.Tag]; ok && m.entry.Order > first {
			m.drop()
		}
	}
}

func (m *inbound) withdraw() {
	if m.withdrawn = true; m.entry.Waiting() {
		m.drop()
	}
}

// drop discards a held message.
func (m *inbound) drop() {
	if m.unhold(); m.large {
		m.finished = true
		m.release()
	} else {
		m.peer.free(m.load())
		m.recycle()
	}
}

func (m *inbound) recycle() {
	if m.buffer != nil {
		m.buffer.recycle()
	}
	n := m.peer.node
	m.peer, m.buffer = nil, nil
	n.spareInbound.Put(m)
}
