package message

import (
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Matcher pairs a node's receives with its messages. Its Owner is that of the receives from any
// peer. It is never handed work, and never has any for a rail.
type Matcher struct {
	op.Owner
	credit    credit.Amount
	maxPooled int
	waiting   atomic.Int32 // the length of posted

	posted     matching.Posted[*receive]
	unexpected matching.Held[*inbound]
	arrivals   uint64
	rematching list.List[*receive] // posted again, and yet to look at the messages that are held
	asking     list.List[*Channel] // the peers that are told what receives want

	departed   list.List[*Channel] // ended, with messages held
	leftBehind int                 // the memory of those
}

// NewMatcher returns a node's. It must be made before any peer.
func NewMatcher(t *op.Table, limit credit.Amount, maxPooled int) *Matcher {
	m := &Matcher{credit: limit, maxPooled: maxPooled}
	t.Add(&m.Owner)
	return m
}

// Held returns the number of messages that wait for a receive. It takes the lock.
func (m *Matcher) Held() int {
	m.Lock()
	defer m.Unlock()
	return m.unexpected.Len()
}

// All that follows needs the matcher's lock, except rematchAll. Where a channel is named, its lock is needed too.

// post has a receive wait for a message. c is its peer, or nil.
func (m *Matcher) post(r *receive, c *Channel) {
	m.posted.AddAt(&r.entry, r.place)
	m.waiting.Add(1)
	m.tellWants(r.entry.Pattern, c)
}

// unpost undoes post. c, unless nil, is a peer whose lock is held.
func (m *Matcher) unpost(r *receive, c *Channel) {
	m.posted.Remove(&r.entry)
	r.rematch.Unlink()
	m.waiting.Add(-1)
	m.tellWants(r.entry.Pattern, c)
}

// tellWants follows a change in the receives with a pattern, for the peers that may be out of credit.
func (m *Matcher) tellWants(pattern matching.Pattern, locked *Channel) {
	if m.asking.Len() == 0 {
		return
	}
	for e := m.asking.Front(); e != nil; e = e.Next() {
		switch c := e.Value; {
		case !pattern.Matches(c.source, pattern.Tag):
		case c == locked:
			c.tellWant(pattern)
		default:
			c.Hand(func() {
				m.Lock()
				defer m.Unlock()
				c.tellWant(pattern)
			})
		}
	}
}

// tellWant tells the peer whether a receive with this tag and mask could take its messages, if that is news.
func (c *Channel) tellWant(pattern matching.Pattern) {
	posted, want := &c.matcher.posted, pattern.From(matching.AnySource)
	if posted.With(pattern.From(c.source)) != nil || c.source&matching.Private == 0 && posted.With(want) != nil {
		if c.Inbox.Ask(want) {
			c.frameWant(wire.Want, want)
		}
	} else if c.Inbox.Forget(want) {
		c.frameWant(wire.Unwant, want)
		c.voidPasses()
	}
}

// claim takes the oldest receive that matches a message of the peer's out of those posted, or returns nil.
// With one that has yet to rematch, it may return an older message that this must take instead.
func (c *Channel) claim(tag matching.Tag) (r *receive, older *inbound) {
	m := c.matcher
	entry := m.posted.Find(c.source, tag)
	if entry == nil {
		return nil, nil
	}
	if r = entry.Value; r.rematch.Linked() {
		older = c.takeHeld(entry.Pattern.From(c.source))
	}
	c.adopt(r)
	return r, older
}

// adopt takes a receive out of those posted, and makes it the peer's.
func (c *Channel) adopt(r *receive) {
	if c.matcher.unpost(r, c); r.channel == nil {
		r.MoveTo(&c.Owner)
		r.channel, r.Mover = c, c.Mover
	}
}

// takeHeld returns the oldest held message that matches, if that is the peer's.
func (c *Channel) takeHeld(pattern matching.Pattern) *inbound {
	entry := c.matcher.unexpected.Find(pattern)
	if entry == nil || entry.Value.channel != c {
		return nil
	}
	entry.Value.unhold()
	return entry.Value
}

func (in *inbound) hold() {
	c := in.channel
	m := c.matcher
	m.unexpected.Add(&in.entry)
	if c.unexpected.PushBack(&in.place); c.departure.Linked() {
		m.leftBehind += in.footprint()
	}
	if c.Inbox.Hold(in.load()) && c.Err() == nil {
		m.asking.PushBack(&c.asking)
		c.tellAllWants()
	}
}

func (in *inbound) unhold() {
	c := in.channel
	c.matcher.unexpected.Remove(&in.entry)
	in.place.Unlink()
	c.unheld(in)
	if stop, retract := c.Inbox.Unhold(in.load()); stop {
		if c.asking.Unlink(); retract {
			c.Frame(wire.UnwantAll, 0, 0, nil)
			c.voidPasses()
		}
	}
}

// rematchAll has the receives from any peer that were posted again look at the messages that are held. It needs no lock.
func (m *Matcher) rematchAll() {
	for {
		var from *Channel
		m.Lock()
		for from == nil && m.rematching.Len() > 0 {
			first := m.rematching.Front().Value
			if entry := m.unexpected.Find(first.entry.Pattern); entry != nil {
				from = entry.Value.channel
			} else {
				first.rematch.Unlink()
			}
		}
		if m.Unlock(); from == nil {
			return
		}
		from.Lock()
		from.rematch()
		from.Unlock()
	}
}

// rematch gives the peer's held messages to the receives that were posted again. It needs only the peer's lock.
func (c *Channel) rematch() {
	for m := c.matcher; ; {
		var r *receive
		var in *inbound
		m.Lock()
		for e := m.rematching.Front(); e != nil && in == nil; {
			if r, e = e.Value, e.Next(); r.channel == nil || r.channel == c {
				if in = c.takeHeld(r.entry.Pattern); in != nil {
					c.adopt(r)
				} else if r.channel == c {
					r.rematch.Unlink()
				}
			}
		}
		if m.Unlock(); in == nil {
			return
		}
		r.take(in)
	}
}
