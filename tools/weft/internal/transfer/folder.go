package transfer

import (
	"context"

	"github.com/weft-fabric/weft/sdk"
)

// OfferFolder returns nil once the peer has agreed to pull a folder from this
// side. Otherwise it closes the peer.
func OfferFolder(ctx context.Context, peer *sdk.Peer) error {
	c := converse(ctx, peer)
	err := c.say(message{kind: kindFolder})
	if err == nil {
		_, err = c.expect(kindAccept)
	}
	if err != nil {
		return c.unaccepted(err)
	}
	c.handOver()
	return nil
}

// AcceptFolder tells the sender that this side will pull its folder. If that fails, it closes the peer.
func (o *Offer) AcceptFolder() error {
	if err := o.conversation.say(message{kind: kindAccept}); err != nil {
		return o.conversation.finish(err)
	}
	o.conversation.handOver()
	return nil
}

// Refuse tells the sender why its offer is not taken, closes the peer, and returns the reason.
func (o *Offer) Refuse(reason error) error { return o.conversation.finish(reason) }

// handOver stops listening, and leaves the peer open.
func (c *conversation) handOver() {
	c.cancel(sdk.ErrClosed)
	for range c.inbox { // It is closed when the listener has gone.
	}
}
