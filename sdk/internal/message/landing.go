package message

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// A large message takes time to land, and goes back in line if its receive fails meanwhile. So
// a receive that would have taken it does not end with a later message of that sender's until it
// has landed. If it goes back, so do those later ones, and their receives match anew.

// landing is a peer's messages that are bound to receives which have not ended.
type landing struct {
	messages   list.List[*inbound] // oldest first
	waiting    int                 // of those, the ones that have landed
	delivering bool
}

// take binds a receive to a message, and starts to move that.
func (r *receive) take(in *inbound) {
	all := &in.channel.landing.messages
	if r.matched = true; !in.large && all.Len() == 0 && r.Way() == op.Clear && r.Local.Kind() != memory.GPU {
		r.takeSmall(in.entry.Tag, in.payload())
		in.finish(received)
		return
	}
	r.message, in.receive = in, r
	in.takers++
	all.InsertSorted(&in.bound, func(other *inbound) bool { return other.entry.Order > in.entry.Order })
	r.Begin()
}

// Start implements [op.Behaviour]. It reads the message that the receive is bound to, if that is still at its sender.
func (r *receive) Start() {
	in := r.message
	if !in.large && r.Local.Kind() == memory.GPU {
		r.storeAside()
		return
	} else if !in.large {
		r.Transferred()
		return
	}
	if r.spec.Pooled && in.size <= r.matcher.maxPooled && r.Local.Len() == 0 && in.size > 0 {
		buffer := memory.QuickHeap(in.size)
		if buffer == nil {
			c, size := r.channel, in.size
			r.Hold()
			c.Common.Scheduler.Go(func() { r.allocate(c, size) })
			return
		}
		r.Local, r.got.Loan = memory.OnHeap(buffer.Data), buffer.Lend()
	}
	r.Total, r.Target = match(&r.got, r.Local, in.entry.Tag, in.size).Len(), &in.target
	r.Move()
}

// storeAside copies a small message to a GPU, which takes longer than the peer may be locked.
func (r *receive) storeAside() {
	payload := r.message.payload()
	local := match(&r.got, r.Local, r.message.entry.Tag, len(payload))
	r.Total = local.Len()
	r.Aside(func() error { return local.Store(payload) }, func() {
		running := !r.Ended()
		if r.LetGo(); running {
			r.Transferred()
		}
	})
}

// allocate makes the buffer of a pooled receive, which can take longer than the peer may be locked.
func (r *receive) allocate(c *Channel, size int) {
	buffer, err := memory.LargeHeap(size)
	c.Lock()
	defer c.UnlockAndPost()
	if err != nil {
		r.End(err)
	}
	bound := !r.Ended() && r.message.receive == r
	if r.LetGo(); bound {
		r.Local, r.got.Loan = memory.OnHeap(buffer.Data), buffer.Lend()
		r.Start()
	}
}

// wouldTake reports whether a receive that is bound matches another message of the same sender.
func (r *receive) wouldTake(in *inbound) bool {
	return r.entry.Pattern.Matches(in.entry.Source, in.entry.Tag)
}

// overtakes reports whether an older message is landing that this one's receive would have taken.
func (in *inbound) overtakes() bool {
	for e := in.channel.landing.messages.Front(); e != &in.bound; e = e.Next() {
		if in.receive.wouldTake(e.Value) {
			return true
		}
	}
	return false
}

// Transferred implements [rma.Client].
func (r *receive) Transferred() {
	if in := r.message; in.overtakes() {
		in.landed = true
		in.channel.landing.waiting++
	} else {
		in.deliver()
	}
}

func (in *inbound) deliver() {
	if r := in.receive; in.large || r.Local.Kind() == memory.GPU {
		r.Affect(op.Whole)
		r.End(r.matcher.truncation(&r.got, &r.spec, r.Total))
	} else {
		r.takeSmall(in.entry.Tag, in.payload())
	}
}

// deliverWaiting ends the receives that no longer overtake any.
func (l *landing) deliverWaiting() {
	if l.delivering {
		return
	}
	l.delivering = true
	for e := l.messages.Front(); e != nil && l.waiting > 0; {
		if in := e.Value; in.landed && !in.overtakes() {
			in.deliver()
			e = l.messages.Front()
		} else {
			e = e.Next()
		}
	}
	l.delivering = false
}

func (in *inbound) unbind() {
	if in.landed {
		in.channel.landing.waiting--
	}
	in.bound.Unlink()
	in.receive, in.landed = nil, false
}

// receiveEnded follows the end of the receive that the message is bound to.
func (in *inbound) receiveEnded(whole bool) {
	landing := &in.channel.landing
	if whole {
		in.unbind()
		in.fate = received
	} else {
		in.giveBack()
	}
	landing.deliverWaiting()
}

// giveBack returns a message to its place in line, with those whose receives would have taken it.
func (in *inbound) giveBack() {
	c, returned := in.channel, []*inbound{in}
	var receives []*receive
	for e := in.bound.Next(); e != nil; e = e.Next() {
		if later := e.Value; slices.ContainsFunc(returned, later.receive.wouldTake) {
			returned, receives = append(returned, later), append(receives, later.receive)
		}
	}
	for _, each := range returned {
		each.receive.Pause()
		each.receive.Undefer()
		each.unbind()
		each.takers++ // so that it stays itself meanwhile
	}
	for _, r := range receives {
		r.succeed()
	}
	for _, each := range returned {
		if each.fate == withdrawn {
			each.fate = dropped
		} else {
			each.offer()
		}
		each.takerSettled()
	}
	c.rematch()
}

// succeed ends a receive that is bound, in silence. Another carries on for its caller: that
// is posted in its place, and must then rematch.
func (r *receive) succeed() {
	m, c, source, caller := r.matcher, r.channel, r.entry.Pattern.Source, r.Caller
	owner := &c.Owner
	if r.Caller = (op.Caller{}); source == matching.AnySource {
		c, owner = nil, &m.Owner
		defer m.Table().Scheduler.Go(m.rematchAll)
	}
	next := m.newReceive(&r.spec, c, source)
	next.place = r.place
	m.Lock()
	if next.admit(owner, &caller) {
		next.matched = false
		m.post(next, r.channel)
		m.rematching.InsertSorted(&next.rematch, func(other *receive) bool { return other.place > next.place })
	}
	m.Unlock()
	r.End(op.ErrDropped)
}

// abandon fails the receives that are bound to the messages of a peer that is going, oldest
// first. One from any peer goes on waiting, unless bytes could still reach its caller's buffer.
func (l *landing) abandon(err error) {
	for l.messages.Len() > 0 {
		r := l.messages.Front().Value.receive
		if r.entry.Pattern.Source == matching.AnySource && r.Local.Kind() == memory.Heap && !r.channel.Common.Closing() {
			r.succeed()
		} else {
			r.End(err)
		}
	}
}
