package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

var errGoneAway = errors.New("the server is stopping")

// conn is the client's side of a connection.
type conn struct {
	peer                 *sdk.Peer
	batch                *batcher
	maxRequest, maxReply int
	slots                chan struct{} // has an element for each call under way
	soloBuf              []byte        // belongs to the solo call

	// The end of the connection ends both, and a go-away only admitting.
	ctx, admitting     context.Context
	end, stopAdmitting context.CancelCauseFunc

	mu       sync.Mutex
	lastID   callID
	underWay int                   // calls whose replies, wanted or not, are not all in
	waiting  map[callID]chan frame // those that are not solo, until their frame comes
}

// ticket is a call's place on a connection.
type ticket struct {
	id    callID
	reply chan frame // nil if the call is solo; closed if the connection ends
}

var replyChannels = sync.Pool{New: func() any { return make(chan frame, 1) }}

// result is how a call ended on one connection.
type result struct {
	reply   []byte
	err     error
	lost    bool // the connection is the cause, so another may do better
	unknown bool // the handler may have run
}

func newConn(client *Client, peer *sdk.Peer, server hello) *conn {
	c := &conn{
		peer: peer, batch: newBatcher(client.node, peer), maxRequest: server.maxBody, maxReply: client.maxBody,
		slots: make(chan struct{}, server.window), soloBuf: make([]byte, maxMessage), waiting: make(map[callID]chan frame),
	}
	c.ctx, c.end = context.WithCancelCause(client.ctx)
	c.admitting, c.stopAdmitting = context.WithCancelCause(c.ctx)
	return c
}

func (c *conn) usable() bool { return c != nil && c.admitting.Err() == nil }

// run serves the connection, and closes it when it ends. ctx is the client's.
func (c *conn) run(ctx context.Context) {
	c.end(c.batch.run(c.ctx, c.take))
	c.mu.Lock()
	c.stopAdmitting(context.Cause(c.ctx)) // Another goroutine's end may not have reached it yet.
	for _, reply := range c.waiting {
		close(reply)
	}
	c.mu.Unlock()
	if errors.Is(context.Cause(c.ctx), errGoneAway) {
		_ = c.peer.Shutdown(ctx) // for the application's transfers: every call has ended
	}
	_ = c.peer.Close() // It always returns nil.
}

func (c *conn) take(f *frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch reply := c.waiting[f.id]; {
	case f.kind == kindGoAway:
		c.stopAdmitting(errGoneAway)
		c.endIfDrained()
	case f.kind == kindReply && reply != nil:
		delete(c.waiting, f.id)
		f.body = bytes.Clone(f.body)
		c.batch.hand()
		reply <- *f
	default:
		return violation("a server sent a frame of kind %d for call %d", f.kind, f.id)
	}
	return nil
}

// endIfDrained needs mu.
func (c *conn) endIfDrained() {
	if c.underWay == 0 && !c.usable() {
		c.end(context.Cause(c.admitting))
	}
}

func (c *conn) call(ctx context.Context, request *frame) result {
	if request.size > c.maxRequest {
		return result{err: fmt.Errorf("%w: %d bytes, and the server's WithMaxBody is %d", ErrRequestTooLarge, request.size, c.maxRequest)}
	}
	t, ok := c.begin(ctx, request)
	if !ok {
		return c.failure(ctx, context.Cause(c.admitting), false)
	}
	if err := c.send(ctx, t, request); err != nil {
		c.mu.Lock()
		delete(c.waiting, t.id)
		c.mu.Unlock()
		if len(t.reply) > 0 {
			c.end(violation("call %d was answered before it was sent", t.id))
		}
		c.finish()
		if ctx.Err() == nil && c.peer.Err() == nil && !errors.Is(err, sdk.ErrClosed) {
			return result{err: err} // There was no memory for a copy of the body.
		}
		return c.fail(ctx, err, false)
	}
	reply, err := c.await(ctx, t)
	if err != nil {
		go c.abandon(t, ctx.Err())
		return c.fail(ctx, err, true)
	}
	if reply.long() {
		if reply.body, err = receiveBody(ctx, c.peer, t.id, reply.size); err != nil {
			go c.discard(t.id)
			return c.fail(ctx, err, true)
		}
	}
	c.finish()
	return c.resultOf(&reply)
}

// begin waits for room in the window. It fails if ctx ends, or the connection takes no more calls.
func (c *conn) begin(ctx context.Context, request *frame) (t ticket, ok bool) {
	select {
	case c.slots <- struct{}{}:
	default:
		select {
		case c.slots <- struct{}{}:
		case <-ctx.Done():
			return t, false
		case <-c.admitting.Done():
			return t, false
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.usable() || ctx.Err() != nil {
		<-c.slots
		return t, false
	}
	c.lastID++
	c.underWay++
	// The frame of a long request must follow its body, which only the batcher can promise.
	if t.id = c.lastID; c.underWay > 1 || request.long() {
		t.reply = replyChannels.Get().(chan frame)
		c.waiting[t.id] = t.reply
	}
	return t, true
}

// finish gives up a call's place in the window.
func (c *conn) finish() {
	c.mu.Lock()
	c.underWay--
	c.endIfDrained()
	c.mu.Unlock()
	<-c.slots
}

// send has sent nothing if it fails.
func (c *conn) send(ctx context.Context, t ticket, request *frame) error {
	if request.id = t.id; request.long() {
		if err := c.peer.Send(ctx, t.id.bodyTag(), request.body); err != nil {
			return err
		}
	}
	if deadline, ok := ctx.Deadline(); ok {
		request.word = uint64(max(time.Until(deadline), 1))
	}
	if t.reply == nil {
		return c.peer.Send(ctx, tagSolo, request.append(c.soloBuf[:0]))
	}
	c.batch.push(request)
	return nil
}

// await takes the call's reply. If ctx ends first, it may be called again.
func (c *conn) await(ctx context.Context, t ticket) (reply frame, err error) {
	if t.reply == nil {
		if reply, err = receiveSolo(ctx, c.peer, kindReply, c.soloBuf); err != nil {
			return reply, err
		}
		reply.body = bytes.Clone(reply.body)
	} else {
		var open bool
		select {
		case reply, open = <-t.reply:
		case <-ctx.Done():
			return reply, ctx.Err()
		}
		if !open {
			return reply, context.Cause(c.ctx)
		}
		c.batch.claim()
	}
	if reply.id != t.id || reply.status == statusOK && reply.size > c.maxReply || reply.status != statusOK && reply.long() {
		err = violation("call %d got a reply for call %d, of %d bytes", t.id, reply.id, reply.size)
		c.end(err)
		return reply, err
	}
	if t.reply != nil {
		replyChannels.Put(t.reply)
	}
	return reply, nil
}

// abandon cancels a call at the server, and discards the reply that must still come.
func (c *conn) abandon(t ticket, why error) {
	cancel := frame{kind: kindCancel, id: t.id, status: statusOfContext(why)}
	if t.reply == nil {
		cancel.word = cancelSolo
	}
	c.batch.push(&cancel)
	reply, err := c.await(c.ctx, t)
	if err != nil {
		c.end(err)
	} else if reply.long() {
		c.discard(t.id)
	} else {
		c.finish()
	}
}

func (c *conn) discard(id callID) {
	discardBody(c.ctx, c.peer, id)
	c.finish()
}

// fail ends the connection for err, unless err only follows from the end of ctx.
func (c *conn) fail(ctx context.Context, err error, sent bool) result {
	if ended := ctx.Err(); ended == nil || !errors.Is(err, ended) {
		c.end(err)
	}
	return c.failure(ctx, context.Cause(c.ctx), sent)
}

// failure blames ctx if it has ended, and otherwise the connection.
func (c *conn) failure(ctx context.Context, cause error, sent bool) result {
	if err := ctx.Err(); err != nil {
		return result{err: err, unknown: sent}
	}
	return result{err: cause, lost: true, unknown: sent}
}

func (c *conn) resultOf(reply *frame) result {
	switch reply.status {
	case statusOK:
		return result{reply: reply.body}
	case statusFailed:
		return result{err: &Error{Code: Code(reply.word), Message: string(reply.body)}}
	case statusNoMethod:
		return result{err: ErrNoMethod}
	case statusTooLarge:
		return result{err: fmt.Errorf("%w: %d bytes, and the client's WithMaxBody is %d", ErrReplyTooLarge, reply.word, c.maxReply)}
	case statusCancelled, statusExpired:
		return result{err: reply.status.contextError(), unknown: true}
	}
	return result{err: fmt.Errorf("%w: %s", ErrAborted, reply.body), unknown: true}
}
