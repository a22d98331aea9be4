package message

import (
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
)

// RecvSpec describes a receive.
type RecvSpec struct {
	Tag, Ignored matching.Tag
	Local        memory.Segment
	// Pooled says that the memory comes from a pool, once the size is known.
	Pooled bool
}

func (s *RecvSpec) pattern(source matching.Source) matching.Pattern {
	return matching.NewPattern(source, s.Tag, ^s.Ignored)
}

func (s *RecvSpec) matches(tag matching.Tag) bool { return (s.Tag^tag)&^s.Ignored == 0 }

// holds reports whether a message matches, and fits in the receive's own memory.
func (s *RecvSpec) holds(tag matching.Tag, payload []byte) bool {
	return s.matches(tag) && !s.Pooled && len(payload) <= s.Local.Len()
}

// take stores a message that it holds, in memory that is on the heap or Mapped and leased.
func (s *RecvSpec) take(got *op.Received, tag matching.Tag, payload []byte) {
	data := s.Local.Leased()[:len(payload)]
	got.Matched, got.Tag, got.Size, got.Data = true, tag, copy(data, payload), data
}

// receive is one that has had to wait.
type receive struct {
	rma.Transfer
	receiveState
	// Under the matcher's lock.
	entry   matching.Receive[*receive]
	rematch list.Link[*receive]
}

type receiveState struct {
	spec    RecvSpec
	matcher *Matcher
	channel *Channel // nil for a receive from any peer, until it has found its message
	place   matching.Place
	message *inbound // that it is bound to
	got     op.Received
	// matched says that it is not posted, and so that its end needs no other lock than its owner's.
	matched bool
}

// receives is no peer's own, since one from any peer does not end where it began.
var receives = sync.Pool{New: func() any {
	r := new(receive)
	r.Init(r)
	r.entry.Value, r.rematch.Value = r, r
	return r
}}

// newReceive returns one for a peer, or for any if c is nil. It has yet to be admitted.
func (m *Matcher) newReceive(s *RecvSpec, c *Channel, source matching.Source) *receive {
	r := receives.Get().(*receive)
	r.spec, r.matcher, r.channel, r.entry.Pattern, r.Received = *s, m, c, s.pattern(source), &r.got
	if c != nil {
		r.Mover = c.Mover
	}
	return r
}

// admit reports whether the receive runs. It needs its owner's lock.
func (r *receive) admit(owner *op.Owner, caller *op.Caller) bool {
	var refusal error
	if owner.Table().Closing() {
		refusal = op.ErrClosed
	}
	r.matched = true
	if !r.Admit(owner, op.Recv, caller, r.spec.Local, refusal) {
		return false
	}
	if r.Way() == op.Barred { // otherwise it takes its place among the others at once, and is deferred with its message
		r.End(op.ErrStillTarget)
		return false
	}
	return true
}

// TryRecv takes a small message that is there, into plain memory, and reports whether it did.
func (c *Channel) TryRecv(s *RecvSpec, result *op.Result) bool {
	return c.unexpected.Len() > 0 && c.tryRecv(s, c.source, result)
}

func (c *Channel) tryRecv(s *RecvSpec, source matching.Source, result *op.Result) bool {
	m := c.matcher
	if c.landing.messages.Len() > 0 || s.Local.Kind() != memory.Heap || c.Common.Closing() {
		return false
	}
	m.Lock()
	entry := m.unexpected.Find(s.pattern(source))
	found := entry != nil && entry.Value.channel == c && !entry.Value.large
	if found {
		entry.Value.unhold()
	}
	if m.Unlock(); !found {
		return false
	}
	in := entry.Value
	result.Kind = op.Recv
	_, result.Err = m.store(&result.Received, s, in.entry.Tag, in.payload())
	result.N = len(result.Data)
	in.finish(received)
	return true
}

// store copies a small message to a receive's memory, and reports whether it did.
func (m *Matcher) store(got *op.Received, s *RecvSpec, tag matching.Tag, payload []byte) (stored bool, err error) {
	local := s.Local
	if s.Pooled && len(payload) <= m.maxPooled {
		buffer := memory.QuickHeap(len(payload))
		local, got.Loan = memory.OnHeap(buffer.Data), buffer.Lend()
	}
	local = match(got, local, tag, len(payload))
	if err := local.Store(payload); err != nil {
		return false, err
	}
	return true, m.truncation(got, s, local.Len())
}

// match settles how much of a message a receive takes, and returns the memory for that.
func match(got *op.Received, local memory.Segment, tag matching.Tag, size int) memory.Segment {
	local = local.Prefix(min(size, local.Len()))
	got.Matched, got.Tag, got.Size, got.Data = true, tag, size, local.Bytes()
	return local
}

func (m *Matcher) truncation(got *op.Received, s *RecvSpec, taken int) error {
	switch {
	case taken == got.Size:
		return nil
	case s.Pooled:
		return op.Truncation{Size: got.Size, Room: m.maxPooled}
	}
	return op.Truncation{Size: got.Size, Room: taken}
}

// Recv starts a receive from the peer.
func (c *Channel) Recv(s *RecvSpec, caller *op.Caller) {
	if c.OpenLine(s.Local, caller.Watch) {
		r := c.JoinLine(s.Local, caller.Watch)
		r.RecvSpec, r.Caller = *s, *caller
		c.Expect(caller)
		return
	}
	c.Realize()
	m := c.matcher
	r := m.newReceive(s, c, c.source)
	if !r.admit(&c.Owner, caller) {
		return
	}
	m.Lock()
	in, refusal := c.takeHeld(r.entry.Pattern), c.Refusal()
	if r.place = m.posted.NextPlace(); in == nil && refusal == nil {
		r.matched = false
		m.post(r, c)
	}
	if m.Unlock(); in != nil {
		r.take(in)
	} else if refusal != nil {
		r.End(refusal)
	}
}

// Recv starts a receive from any peer. The caller holds no lock, and must see the marked rails driven.
func (m *Matcher) Recv(s *RecvSpec, caller *op.Caller) (marked op.Rails) {
	for {
		m.Lock()
		entry := m.unexpected.Find(s.pattern(matching.AnySource))
		if entry == nil {
			if r := m.newReceive(s, nil, matching.AnySource); r.admit(&m.Owner, caller) {
				r.matched, r.place = false, m.posted.NextPlace()
				m.post(r, nil)
			}
			m.Unlock()
			return marked
		}
		c := entry.Value.channel
		m.Unlock()
		c.Lock()
		begun := c.recvAny(s, caller)
		rails, _ := c.Release()
		if marked |= rails; begun {
			return marked
		}
	}
}

// recvAny starts a receive from any peer, unless the oldest message that matches is not this one's.
func (c *Channel) recvAny(s *RecvSpec, caller *op.Caller) bool {
	var result op.Result
	if c.tryRecv(s, matching.AnySource, &result) {
		c.Deliver(caller, &result)
		return true
	}
	m := c.matcher
	m.Lock()
	in := c.takeHeld(s.pattern(matching.AnySource))
	place := m.posted.NextPlace()
	if m.Unlock(); in == nil {
		return false
	}
	r := m.newReceive(s, c, matching.AnySource)
	if r.place = place; r.admit(&c.Owner, caller) {
		r.take(in)
	} else {
		in.offer()
	}
	return true
}

// Posted reports whether an operation is a receive that nothing has matched.
func Posted(o *op.Op) bool {
	r, ok := o.Behaviour().(*receive)
	return ok && !r.matched
}

func (r *receive) takeSmall(tag matching.Tag, payload []byte) {
	r.matched = true
	stored, err := r.matcher.store(&r.got, &r.spec, tag, payload)
	if r.Total = min(len(payload), len(r.got.Data)); stored {
		r.Affect(op.Whole)
	}
	r.End(err)
}

// Stop implements [op.Behaviour].
func (r *receive) Stop(err error) {
	switch m := r.matcher; {
	case r.matched:
		r.Transfer.Stop(err)
	case r.channel == nil:
		m.unpost(r, nil)
	default:
		m.Lock()
		m.unpost(r, r.channel)
		m.Unlock()
	}
}

// Reported implements [op.Behaviour].
func (r *receive) Reported() {
	if in := r.message; in != nil && in.receive == r {
		in.receiveEnded(r.Effect == op.Whole)
	}
}

// Settle implements [op.Behaviour].
func (r *receive) Settle() {
	if in := r.message; in != nil {
		r.message = nil
		in.takerSettled()
	}
}

// Recycle implements [op.Behaviour].
func (r *receive) Recycle() {
	r.Reset()
	r.receiveState, r.Mover = receiveState{}, nil
	receives.Put(r)
}

// Barred implements [rma.Client].
func (*receive) Barred() bool { return false }

// ChunkEnded implements [rma.Client].
func (*receive) ChunkEnded() {}
