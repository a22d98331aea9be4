package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// farewell bounds the wait for the peer to acknowledge the last message.
const farewell = 2 * time.Second

// PeerError is the reason that the other side gave for stopping.
type PeerError struct{ Reason string }

func (e *PeerError) Error() string { return fmt.Sprintf("the other side failed: %q", e.Reason) }

// conversation is one side's exchange of messages. It always listens, so that
// an abort or a lost peer is noticed even while the source or the sink blocks.
type conversation struct {
	peer *sdk.Peer
	// ctx ends, with the reason as its cause, when the conversation cannot go on.
	ctx    context.Context
	cancel context.CancelCauseFunc
	inbox  chan message // closed once ctx has ended

	ring     *sdk.Region
	slotSize int
	users    sync.WaitGroup // the goroutines that touch the ring
}

func converse(ctx context.Context, peer *sdk.Peer, options ...sdk.RecvOption) *conversation {
	// The inbox holds all that a well-behaved peer can have sent unanswered.
	c := &conversation{peer: peer, inbox: make(chan message, slots+1)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	go func() {
		c.cancel(c.listen(options))
		close(c.inbox)
	}()
	return c
}

func (c *conversation) listen(options []sdk.RecvOption) error {
	buf := make([]byte, maxMessage)
	for {
		got, err := c.peer.Recv(c.ctx, tag, buf, options...)
		if err != nil {
			if lost := c.peer.Err(); lost != nil {
				return lost
			}
			return err
		}
		if got.Tag != tag {
			return errProtocol
		}
		m, err := decode(got.Data)
		if err != nil {
			return err
		}
		if m.kind == kindAbort {
			return &PeerError{m.text}
		}
		select {
		case c.inbox <- m:
		default:
			return fmt.Errorf("%w: more messages than were asked for", errProtocol)
		}
	}
}

func (c *conversation) say(m message) error { return c.peer.Send(c.ctx, tag, m.encode()) }

// next returns the next message, even if the peer has left since sending it.
func (c *conversation) next() (message, error) {
	m, ok := <-c.inbox
	if !ok {
		return message{}, context.Cause(c.ctx)
	}
	return m, nil
}

func (c *conversation) expect(k kind) (message, error) {
	m, err := c.next()
	if err == nil && m.kind != k {
		err = m.unexpected()
	}
	return m, err
}

// slot returns the ring's room for the chunk with this index.
func (c *conversation) slot(index int64, length int) sdk.Span {
	return c.ring.Span(int(c.slotOffset(index)), length)
}

func (c *conversation) slotOffset(index int64) int64 { return index % slots * int64(c.slotSize) }

// pump runs the loop that moves the bytes. Nothing interrupts a call on a
// stalled pipe or disk, so if the conversation ends first the loop is left behind.
func (c *conversation) pump(loop func() error) error {
	done := make(chan error, 1)
	c.users.Go(func() { done <- loop() })
	select {
	case err := <-done:
		return err
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// finish tells the peer of err, if there is one, and closes it. It returns the
// root cause: an operation that fails because the peer gave up does not know why.
func (c *conversation) finish(err error) error {
	if errors.Is(err, sdk.ErrPeerLost) {
		<-c.ctx.Done() // The listener reads what is left, and then fails too.
	}
	if err != nil && c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	c.cancel(sdk.ErrClosed)

	// The outcome is settled, so what follows is a courtesy and cannot fail it.
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	if err != nil && !errors.As(err, new(*PeerError)) {
		_ = c.peer.Send(ctx, tag, message{kind: kindAbort, text: err.Error()}.encode())
	}
	_ = c.peer.Shutdown(ctx)
	if c.ring != nil {
		go c.freeRing()
	}
	return err
}

func (c *conversation) freeRing() {
	c.users.Wait()
	_ = c.ring.Close() // Memory that a lost peer may still read stays with the node.
}
