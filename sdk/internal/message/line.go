package message

import (
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Most receives are from one peer, and are met in order by small messages. While that holds they wait in a line under
// the peer's lock alone, and have no operation. Each has its place among the posted, so that a message goes to
// whichever is older. Whatever else happens to them has them posted first.

// maxLine bounds the work of that.
const maxLine = 8192

// line is a peer's receives that are not posted.
type line struct {
	waiting list.FIFO[Lined]
	// region is that of them all, or nil. The line has one lease on it.
	region *memory.Region
	// next and end are the places among the posted that are set aside for those who join.
	next, end matching.Place
}

// Lined is a receive in line.
type Lined struct {
	RecvSpec
	Caller op.Caller
	place  matching.Place
}

// OpenLine reports whether a receive can join the line. If so, JoinLine must follow.
func (c *Channel) OpenLine(local memory.Segment, watch *op.Watch) bool {
	l, m, region := &c.line, c.matcher, local.Region()
	posted := m.waiting.Load()
	if posted > maxLine || c.unexpected.Len()+c.landing.messages.Len() > 0 || l.waiting.Len() == maxLine ||
		local.Kind() > memory.Mapped || !c.Working() || watch.Ended() != nil || c.Common.AnyStale() {
		return false
	}
	if l.waiting.Len() == 0 {
		if region != nil && !region.Lease() {
			return false
		}
		l.region, l.next = region, l.end
	} else if region != l.region || region != nil && region.Closed() {
		return false
	}
	if l.next == l.end || posted > 0 {
		m.Lock()
		l.next, l.end = m.posted.SetAside(maxLine)
		m.Unlock()
	}
	return true
}

// JoinLine adds a receive, for the caller to fill in the rest of. Until the lock is given up, more with the same region
// and watch may follow the one that the line was opened for. For those it returns nil if it has to be opened again.
func (c *Channel) JoinLine(local memory.Segment, watch *op.Watch) *Lined {
	l := &c.line
	if l.next == l.end || l.waiting.Len() == maxLine {
		return nil
	}
	r := l.waiting.Push()
	r.Local, r.Caller.Watch, r.place = local, watch, l.next
	l.next++
	c.Promise(op.ForReceives, c)
	return r
}

// ServeRun takes the small messages that frames begins with, for as long as each is for the first in line,
// and those are on one queue. It returns the frames that are left, which need a closer look.
func (c *Channel) ServeRun(frames []byte) []byte {
	l := &c.line
	if l.waiting.Len() < 2 || wire.FrameType(frames[0]) != wire.Message || l.waiting.At(0).Caller.Watch == nil || l.waiting.At(0).Caller.Began != 0 ||
		c.matcher.waiting.Load() > 0 || c.partial != nil || !c.Working() || c.Common.AnyStale() {
		return frames
	}
	var results op.Run
	s, watch, report := c.Session, l.waiting.At(0).Caller.Watch, false
	// The last in line is left, since the end of its lease may take other locks.
	for results.Begin(watch, &c.Owner, op.Recv); l.waiting.Len() > 1; l.waiting.Drop() {
		tag, payload, rest, whole := wire.CutMessage(frames)
		r, load := l.waiting.At(0), credit.Load{Held: len(payload)}
		if !whole || r.Caller.Watch != watch || !r.holds(matching.Tag(tag), payload) || !s.Inbox.Covers(load) {
			break
		}
		r.take(&results.Add(r.Caller.ID, len(payload)).Received, matching.Tag(tag), payload)
		s.Redeem()
		frames, report = rest, s.Inbox.Pass(load)
	}
	if results.End(); report {
		c.Signal(0)
	}
	return frames
}

// serveLine gives a small message to the first in line, or to an older receive, and reports whether it could.
func (c *Channel) serveLine(tag matching.Tag, payload []byte) bool {
	l := &c.line
	r := l.waiting.At(0)
	if c.Common.AnyStale() {
		return false
	}
	if older, settled := c.claimBefore(tag, r.place); older != nil {
		older.takeSmall(tag, payload)
		return true
	} else if !settled || !r.matches(tag) {
		return false
	}
	result := op.Result{Kind: op.Recv}
	_, result.Err = c.matcher.store(&result.Received, &r.RecvSpec, tag, payload)
	if result.N = len(result.Data); l.waiting.Len() == 1 && l.region != nil {
		l.region.EndLease()
	}
	c.Redeem()
	c.Deliver(&r.Caller, &result)
	l.waiting.Drop()
	return true
}

// claimBefore returns the oldest posted receive that matches a message, if that has an earlier place. It
// looks only if the posted are settled, and none has yet to rematch.
func (c *Channel) claimBefore(tag matching.Tag, place matching.Place) (r *receive, settled bool) {
	m := c.matcher
	if m.waiting.Load() == 0 {
		return nil, true
	}
	m.Lock()
	defer m.Unlock()
	if m.rematching.Len() > 0 {
		return nil, false
	}
	if entry := m.posted.Find(c.source, tag); entry != nil && entry.Value.place < place {
		r = entry.Value
		c.adopt(r)
	}
	return r, true
}

// Realize implements [op.Promiser]. It posts the receives that are in line.
func (c *Channel) Realize() {
	l, m := &c.line, c.matcher
	if l.waiting.Len() == 0 {
		return
	}
	for l.waiting.Len() > 0 {
		first := l.waiting.Pop()
		c.Redeem()
		if r := m.newReceive(&first.RecvSpec, c, c.source); r.admit(&c.Owner, &first.Caller) {
			m.Lock()
			r.matched, r.place = false, first.place
			m.post(r, c)
			m.Unlock()
		}
	}
	if l.region != nil {
		l.region.EndLease()
	}
}
