package message

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// fate is how far a message has come.
type fate uint8

const (
	pending   fate = iota
	withdrawn      // it is dropped, unless the receive under way succeeds
	dropped
	received
)

// inbound is a message that has arrived and is not done with: a small one that
// waits for its receive, or a large one that is still at its sender.
type inbound struct {
	entry   matching.Message[*inbound] // under the matcher's lock too
	place   list.Link[*inbound]        // on Channel.unexpected, while it is held
	channel *Channel
	size    int
	fate    fate

	// While a receive is bound to it.
	bound   list.Link[*inbound] // on landing.messages
	receive *receive
	landed  bool // it waits only for older ones
	takers  int  // receives that may still read it

	tiny   [128]byte
	buffer *memory.HeapBuffer // if it is small, and tiny is too short

	large  bool
	target rma.Target
}

func (c *Channel) newInbound(tag uint64, size int) *inbound {
	in := c.spare.Get()
	if in == nil {
		in = &inbound{channel: c}
		in.entry.Value, in.place.Value, in.bound.Value, in.entry.Source = in, in, in, c.source
	}
	in.entry.Tag, in.entry.Order, in.size, in.large, in.fate = matching.Tag(tag), 0, size, false, pending
	return in
}

// payload returns a small message's bytes.
func (in *inbound) payload() []byte {
	if in.buffer != nil {
		return in.buffer.Data
	}
	return in.tiny[:in.size]
}

func (in *inbound) load() credit.Load {
	if in.large {
		return in.channel.largeLoad(in.size)
	}
	return credit.Load{Held: in.size}
}

func (c *Channel) receiveMessage(f *wire.Frame) error {
	payload := f.Body
	if c.partial != nil || f.Flags&wire.More != 0 {
		if c.partial == nil {
			c.partial = memory.QuickHeap(wire.MaxEager)
			c.partial.Data = c.partial.Data[:0]
		}
		whole := c.partial
		if len(whole.Data)+len(payload) > wire.MaxEager {
			return errors.New("it sent a message in more parts than are allowed")
		}
		if whole.Data = append(whole.Data, payload...); f.Flags&wire.More != 0 {
			return nil
		}
		payload, c.partial = whole.Data, nil
		defer whole.Recycle()
	}
	load := credit.Load{Held: len(payload)}
	if err := c.arrive(f, load); err != nil {
		return err
	}
	if c.Intent() >= op.Aborting { // a large message before it may have been dropped
		c.free(load)
		return nil
	}
	if c.line.waiting.Len() > 0 && c.serveLine(matching.Tag(f.Word), payload) {
		c.free(load)
		return nil
	}
	c.Realize()
	if r := c.claimAtOnce(matching.Tag(f.Word)); r != nil {
		c.free(load)
		r.takeSmall(matching.Tag(f.Word), payload)
		return nil
	}
	in := c.newInbound(f.Word, len(payload))
	if len(payload) <= len(in.tiny) {
		copy(in.tiny[:], payload)
	} else {
		in.buffer = memory.CopyToHeap(payload)
	}
	in.offer()
	return nil
}

// claimAtOnce returns a receive that can take a small message straight from its packet, or nil.
func (c *Channel) claimAtOnce(tag matching.Tag) (r *receive) {
	m := c.matcher
	if m.waiting.Load() == 0 || c.landing.messages.Len() > 0 || c.Common.AnyStale() {
		return nil
	}
	m.Lock()
	if m.rematching.Len() == 0 {
		r, _ = c.claim(tag)
	}
	m.Unlock()
	return r
}

func (c *Channel) receiveAnnouncement(f *wire.Frame) error {
	c.Realize()
	in := c.newInbound(f.Word, 0)
	a := wire.Announcement{Grants: in.target.Grants}
	if err := a.Parse(f.Body); err != nil {
		return err
	}
	keyless := f.Flags&wire.Keyless != 0
	if len(a.Grants) != c.GrantsDue(keyless) || c.announced[a.ID] != nil {
		return errors.New("it announced a message twice, or with the wrong number of keys")
	}
	if err := c.arrive(f, c.largeLoad(a.Size)); err != nil {
		return err
	}
	if c.announced == nil {
		c.announced = make(map[wire.MessageID]*inbound)
	}
	in.large, in.size, c.announced[a.ID] = true, a.Size, in
	in.target = rma.Target{Source: rma.Source{Message: a.ID}, Grants: a.Grants, Keyless: keyless, OnGPU: keyless && f.Flags&wire.OnGPU != 0}
	if c.Intent() >= op.Aborting {
		in.finish(dropped)
	} else {
		in.offer()
	}
	return nil
}

// offer gives a message to the oldest receive that matches, or holds it.
func (in *inbound) offer() {
	c := in.channel
	for m := c.matcher; ; {
		m.Lock()
		if in.entry.Order == 0 {
			m.arrivals++
			in.entry.Order = m.arrivals
		}
		r, older := c.claim(in.entry.Tag)
		if older != nil && older.entry.Order > in.entry.Order {
			older.hold()
			older = nil
		}
		unwanted := r == nil && c.Common.Closing()
		if r == nil && !unwanted {
			in.hold()
		}
		m.Unlock()
		switch {
		case older != nil:
			r.take(older)
			continue
		case r != nil:
			r.take(in)
		case unwanted:
			in.finish(dropped)
		}
		return
	}
}

func (c *Channel) free(load credit.Load) {
	if c.Inbox.Free(load) {
		c.Signal(0)
	}
}

func (in *inbound) finish(how fate) {
	in.fate = how
	in.release()
}

func (in *inbound) takerSettled() {
	in.takers--
	in.release()
}

// release ends a message that is finished, once nothing reads it. Its sender has its credit and its memory back.
func (in *inbound) release() {
	c := in.channel
	if in.fate < dropped || in.takers > 0 {
		return
	}
	if in.large {
		var outcome wire.FrameFlags
		if in.fate == dropped {
			outcome = wire.Dropped
		}
		delete(c.announced, in.target.Source.Message)
		c.Frame(wire.Release, outcome, uint64(in.target.Source.Message), nil)
	}
	if c.free(in.load()); in.buffer != nil {
		in.buffer.Recycle()
		in.buffer = nil
	}
	if c.Err() == nil {
		c.spare.Put(in)
	}
}

// receiveWithdrawal follows a send that failed or, if leaving, a sender that closes.
func (c *Channel) receiveWithdrawal(id wire.MessageID, leaving bool) {
	if in := c.announced[id]; in != nil && leaving && in.fate == pending {
		c.withdrawAll()
	} else if in != nil {
		in.withdraw()
	}
}

// withdrawAll gives up the large messages that are still at the sender, and with
// them all that came later on their tags: what is received must have no hole.
func (c *Channel) withdrawAll() {
	if len(c.announced) == 0 {
		return
	}
	all := slices.Concat(c.unexpected.Values(), c.landing.messages.Values())
	slices.SortFunc(all, func(a, b *inbound) int { return cmp.Compare(a.entry.Order, b.entry.Order) })
	holes := make(map[matching.Tag]bool)
	for _, in := range all {
		if in.large && in.fate == pending {
			holes[in.entry.Tag] = true
		}
		if holes[in.entry.Tag] {
			in.withdraw()
		}
	}
}

func (in *inbound) withdraw() {
	if in.fate = max(in.fate, withdrawn); in.place.Linked() {
		in.drop()
	}
}

// drop discards a held message.
func (in *inbound) drop() {
	m := in.channel.matcher
	m.Lock()
	in.unhold()
	m.Unlock()
	in.finish(dropped)
}

// DropHeld discards all that the peer has sent, and that no receive has matched.
func (c *Channel) DropHeld() {
	for _, in := range c.unexpected.Values() {
		in.drop()
	}
}
