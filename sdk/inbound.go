package sdk

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// inbound is a message that has arrived and is not done with: a small one that
// waits for its receive, or a large one that is still at its sender. It is under
// Node.mu, as is all in this file.
type inbound struct {
	entry matching.Message[*inbound]
	place list.Link[*inbound] // on Peer.unexpected, while it is in Node.unexpected
	peer  *Peer
	size  int

	// While a receive is bound to it.
	bound   list.Link[*inbound] // on landing.messages
	receive *op
	landed  bool // it waits only for older ones

	tiny   [128]byte
	buffer *heapBuffer // if it is small, and tiny is too short

	large        bool
	shrinkable   bool // it is in a file
	announcement wire.Announcement
	takers       int             // receives that may still read it
	outcome      wire.FrameFlags // for its release
	finished     bool            // it was received or dropped
	withdrawn    bool            // it is dropped unless the receive under way succeeds
}

func (p *Peer) newInbound(tag uint64, size int) *inbound {
	n := p.node
	m := n.spareInbound.Get()
	if m == nil {
		m = new(inbound)
		m.entry.Value, m.place.Value, m.bound.Value = m, m, m
	}
	n.arrivals++
	m.entry.Source, m.entry.Tag, m.entry.Order = p.source, matching.Tag(tag), n.arrivals
	m.peer, m.size, m.large, m.finished, m.withdrawn = p, size, false, false, false
	return m
}

// payload returns a small message's bytes.
func (m *inbound) payload() []byte {
	if m.buffer != nil {
		return m.buffer.data
	}
	return m.tiny[:m.size]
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
	if r := p.node.posted.Find(p.source, matching.Tag(f.Word)); r != nil && p.landing.messages.Len() == 0 && r.Value.obstacle() == nil {
		p.node.unpost(r.Value)
		p.free(credit.Load{Held: len(payload)})
		r.Value.takeSmall(p, Tag(f.Word), payload)
		return nil
	}
	m := p.newInbound(f.Word, len(payload))
	if len(payload) <= len(m.tiny) {
		copy(m.tiny[:], payload)
	} else {
		m.buffer = copyToHeap(payload)
	}
	m.offer()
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

// offer gives a message to the oldest receive that matches, or holds it.
func (m *inbound) offer() {
	n := m.peer.node
	if r := n.posted.Find(m.entry.Source, m.entry.Tag); r != nil {
		n.unpost(r.Value)
		r.Value.take(m)
	} else {
		m.hold()
	}
}

func (m *inbound) hold() {
	p, n := m.peer, m.peer.node
	n.unexpected.Add(&m.entry)
	p.unexpected.PushBack(&m.place)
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
	p.node.unexpected.Remove(&m.entry)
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
	n := o.node
	if o.place == 0 {
		o.place = n.posted.NextPlace()
	}
	switch entry := n.unexpected.Find(o.pattern()); {
	case entry != nil:
		entry.Value.unhold()
		o.take(entry.Value)
	case o.peer != nil && o.peer.refusal() != nil:
		o.end(o.peer.refusal())
	default:
		o.post()
	}
}

// post has a receive wait for a message.
func (o *op) post() {
	o.receive.Pattern = o.pattern()
	o.node.posted.AddAt(&o.receive, o.place)
	o.node.eachAsking(o.receive.Pattern, (*Peer).want)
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

// lend gives a pooled receive its buffer.
func (o *op) lend(buffer *heapBuffer) {
	o.span.data, o.got.pooled, o.got.lease = buffer.data, buffer, buffer.lease.Load()
}

// match settles how much of a message a receive takes.
func (o *op) match(from *Peer, tag Tag, size int) {
	o.got.From, o.got.Tag, o.got.N = from, tag, size
	o.total = min(size, len(o.span.data))
	o.got.Data = o.span.data[:o.total]
}

func (o *op) takeSmall(from *Peer, tag Tag, payload []byte) {
	if o.pooled && len(payload) <= o.node.options.maxPooled {
		o.lend(newHeapBuffer(len(payload)))
	}
	o.match(from, tag, len(payload))
	if err := o.span.touch(func() { copy(o.got.Data, payload) }); err != nil {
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

func (m *inbound) takerSettled() {
	m.takers--
	m.release()
}

// release ends a message that is finished, once nothing reads it. Its sender has its credit and its memory back.
func (m *inbound) release() {
	p := m.peer
	if !m.finished || m.takers > 0 {
		return
	}
	if m.large {
		delete(p.announced, m.announcement.ID)
		p.frame(wire.Release, m.outcome, uint64(m.announcement.ID), nil)
	}
	p.free(m.load())
	m.recycle()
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
	for _, m := range slices.Concat(p.unexpected.Values(), p.landing.messages.Values()) {
		if first, ok := holes[m.entry.Tag]; ok && m.entry.Order > first {
			m.withdraw()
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
	m.unhold()
	m.finished = true
	m.release()
}

func (m *inbound) recycle() {
	if m.buffer != nil {
		m.buffer.recycle()
	}
	n := m.peer.node
	m.peer, m.buffer = nil, nil
	n.spareInbound.Put(m)
}
