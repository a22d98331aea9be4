package transfer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

const (
	// offerTimeout is how long a peer may take to make its offer.
	offerTimeout = 30 * time.Second
	// maxCandidates bounds the peers that have yet to. One more displaces the
	// oldest, so those that say nothing cannot keep a sender out.
	maxCandidates = 64
)

var (
	errNoOffer = errors.New("the peer connected but offered no file")
	errTaken   = errors.New("the receiver takes one file, and another sender came first")
)

// Offer is a sender that waits for [Offer.Receive], [Offer.AcceptFolder] or [Offer.Refuse].
type Offer struct {
	Header
	// Folder says that it has a folder, and so no Header.
	Folder bool
	// Peer is the sender.
	Peer *sdk.Peer

	conversation *conversation
	token        sdk.Token
}

// Await returns the first valid offer, and closes the listener. Peers that say
// nothing, or something else, are logged and hold up no one. ctx governs the
// transfer too.
func Await(ctx context.Context, listener *sdk.Listener, log *slog.Logger) (*Offer, error) {
	var (
		first      sync.Once
		chosen     *Offer
		candidates [maxCandidates]context.CancelCauseFunc
	)
	accepting, stop := context.WithCancel(ctx)
	defer stop()
	defer listener.Close()

	consider := func(c *conversation, patience context.Context) {
		offer, err := c.hearOffer(patience)
		if err == nil {
			err = errTaken
			first.Do(func() { chosen, err = offer, nil })
		}
		if err == nil {
			stop()
		} else if err = c.finish(err); ctx.Err() == nil {
			log.Warn("turned a peer away", "peer", c.peer, "reason", err)
		}
	}
	for i := 0; ; i = (i + 1) % maxCandidates {
		peer, err := listener.Accept(accepting)
		if err != nil {
			first.Do(func() {}) // From here on, none is chosen.
			if chosen != nil {
				return chosen, nil
			}
			return nil, err
		}
		if displace := candidates[i]; displace != nil {
			displace(errNoOffer)
		}
		patience, cancel := context.WithCancelCause(accepting)
		candidates[i] = cancel
		// With any tag, so that one who has come to pull is turned away at once.
		go consider(converse(ctx, peer, sdk.Mask(0)), patience)
	}
}

func (c *conversation) hearOffer(patience context.Context) (*Offer, error) {
	var m message
	var ok bool
	select {
	case m, ok = <-c.inbox:
	case <-time.After(offerTimeout):
		return nil, errNoOffer
	case <-patience.Done():
		if errors.Is(context.Cause(patience), errNoOffer) {
			return nil, errNoOffer
		}
		return nil, errTaken
	}
	if !ok {
		return nil, context.Cause(c.ctx)
	}
	if m.kind == kindFolder {
		return &Offer{Folder: true, Peer: c.peer, conversation: c}, nil
	}
	if m.kind != kindOffer {
		return nil, m.unexpected()
	}
	offer := &Offer{Header: Header{Size: m.size, Mode: m.mode}, Peer: c.peer, conversation: c}
	if err := offer.token.UnmarshalBinary([]byte(m.text)); err != nil {
		return nil, fmt.Errorf("%w: %w", errProtocol, err)
	}
	return offer, nil
}
