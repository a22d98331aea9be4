package message

import (
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Most receives are from one peer, and are met in order by small messages. While that holds they wait in a line under
// the peer's lock alone, and have no operation. Each has its place among the posted, so that a message goes to
// whichever is older. Whatever else happens to them has them posted first.

// maxLine bounds the work of that.
const maxLine = 1024

// line is a peer's receives that are not posted.
type line struct {
	waiting list.FIFO[lined]
	// region is that of them all, or nil. The line has one lease on it.
	region *memory.Region
	// next and end are the places among the posted that are set aside for those who join.
	next, end matching.Place
}

type lined struct {
	spec   RecvSpec
	caller op.Caller
	place  matching.Place
}

// joinLine reports whether a receive could.
func (c *Channel) joinLine(s *RecvSpec, caller *op.Caller) bool {
	l, m, region := &c.line, c.matcher, s.Local.Region()
	posted := m.waiting.Load()
	if posted > maxLine || c.unexpected.Len()+c.landing.messages.Len() > 0 || l.waiting.Len() == maxLine ||
		s.Local.Kind() > memory.Mapped || c.Refusal() != nil || caller.Watch.Ended() != nil || c.Common.AnyStale() {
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
	r := l.waiting.Push()
	r.spec, r.caller, r.place = *s, *caller, l.next
	l.next++
	c.Promise(caller, c)
	return true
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
	} else if !settled || (r.spec.Tag^tag)&^r.spec.Ignored != 0 {
		return false
	}
	result := op.Result{Kind: op.Recv}
	_, result.Err = c.matcher.store(&result.Received, &r.spec, tag, payload)
	if result.N = len(result.Data); l.waiting.Len() == 1 && l.region != nil {
		l.region.EndLease()
	}
	c.Redeem()
	c.Deliver(&r.caller, &result)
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
		if r := m.newReceive(&first.spec, c, c.source); r.admit(&c.Owner, &first.caller) {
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
