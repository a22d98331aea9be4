package message

import (
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// passes keeps a sender from gathering more rights to pass the credit limit than receives wait.
type passes struct {
	barrier session.Request
	// lastTag is that of the last message that passed, if its want is yet to be named.
	lastTag matching.Tag
	unnamed bool
}

// arrive accounts for the message that a frame ends.
func (c *Channel) arrive(f *wire.Frame, load credit.Load) error {
	passed := f.Flags&wire.Passed != 0
	if passed {
		c.passes.lastTag, c.passes.unnamed = matching.Tag(f.Word), true
	}
	return c.Inbox.Arrive(load, passed)
}

// receiveSpent tells a want again if another receive has it, but only for a message that this could have taken.
func (c *Channel) receiveSpent(want matching.Pattern) {
	used := c.passes.unnamed && want.Matches(matching.AnySource, c.passes.lastTag)
	if c.passes.unnamed = false; used && c.Inbox.Forget(want) {
		c.matcher.Lock()
		c.tellWant(want)
		c.matcher.Unlock()
	}
	c.voidPasses()
}

// voidPasses follows the retraction of a want.
func (c *Channel) voidPasses() {
	if c.Err() == nil && c.Inbox.BeginBarrier() {
		c.passes.barrier = session.Request{Request: wire.Request{Verb: wire.Echo}, Asker: (*barrier)(c)}
		c.Ask(&c.passes.barrier)
	}
}

// barrier is a channel, as the asker of its barrier.
type barrier Channel

// Answered implements [session.Asker].
func (b *barrier) Answered(*wire.Reply) {
	c := (*Channel)(b)
	if c.Inbox.EndBarrier() {
		c.matcher.Lock()
		c.tellAllWants()
		c.matcher.Unlock()
	}
	c.voidPasses()
}

// tellAllWants needs the matcher's lock.
func (c *Channel) tellAllWants() {
	for pattern := range c.matcher.posted.Patterns() {
		if want := pattern.From(matching.AnySource); pattern.Matches(c.source, pattern.Tag) && c.Inbox.Ask(want) {
			c.frameWant(wire.Want, want)
		}
	}
}
