// Package message owns tagged messages: eager and rendezvous sends under credit, and receives.
//
// A Channel, its messages and its operations are under their peer's lock. Which receive takes which
// message is under the Matcher's lock, which is taken after a peer's. That also owns the receives
// from any peer, until each finds its message.
package message

import (
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Channel is the messages to and from one peer.
type Channel struct {
	*rma.Mover
	matcher *Matcher
	source  matching.Source

	outbox     credit.Outbox[*send]
	rendezvous map[wire.MessageID]*Rendezvous
	lastID     wire.MessageID
	spares     []*Rendezvous // with a copy
	blanks     list.Spare[Rendezvous]
	// lost is called for a message that Send had accepted, and that the peer dropped.
	lost func()

	partial    *memory.HeapBuffer // the parts so far of a message
	unexpected list.List[*inbound]
	announced  map[wire.MessageID]*inbound
	landing    landing
	line       line
	passes     passes
	spare      list.Spare[inbound]

	// Under the matcher's lock too.
	asking    list.Link[*Channel]
	departure list.Link[*Channel]
}

// Init readies a channel. A private one is hidden from receives from any peer.
func (c *Channel) Init(mover *rma.Mover, m *Matcher, serial uint64, private bool, lost func()) {
	c.Mover, c.matcher, c.source, c.lost = mover, m, matching.Source(serial), lost
	if c.asking.Value, c.departure.Value, c.Inbox.Limit = c, c, m.credit; private {
		c.source |= matching.Private
	}
}

// SetCredit takes the peer's limit.
func (c *Channel) SetCredit(limit credit.Amount) { c.outbox.Limit = limit }

// Refund takes the credit that a packet reports.
func (c *Channel) Refund(freed credit.Amount) {
	if c.outbox.Refund(freed) {
		c.unblock()
	}
}

// Held returns the number of the peer's messages that wait for a receive.
func (c *Channel) Held() int { return c.unexpected.Len() }

// ReceiveFrame acts on a frame about messages.
func (c *Channel) ReceiveFrame(f *wire.Frame) error {
	switch f.Type {
	case wire.Message:
		return c.receiveMessage(f)
	case wire.Announce:
		return c.receiveAnnouncement(f)
	case wire.Release:
		return c.receiveRelease(wire.MessageID(f.Word), f.Flags&wire.Dropped == 0)
	case wire.Withdraw:
		c.receiveWithdrawal(wire.MessageID(f.Word), f.Flags&wire.Dropped != 0)
	case wire.Want, wire.Unwant, wire.Spent:
		return c.receiveWant(f)
	case wire.UnwantAll:
		c.outbox.RetractAll()
	}
	return nil
}

// Abort gives up the peer's large messages, and fails the receives that are taking its messages.
func (c *Channel) Abort(err error) {
	c.withdrawAll()
	c.landing.abandon(err)
}

// largeLoad returns what a large message weighs, in either direction.
func (c *Channel) largeLoad(size int) credit.Load {
	if c.Has(wire.FreeAnnouncements) {
		return credit.Load{Kept: size}
	}
	return credit.Load{Held: size}
}
