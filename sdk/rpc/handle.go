package rpc

import (
	"context"
	"errors"
	"runtime/debug"
)

// serverCall is a request from its admission to its reply.
type serverCall struct {
	session *session
	id      callID
	handler Handler // nil if there is no such method
	request Request
	ctx     callContext
	unread  int    // the length of a long body that is still at the client
	soloBuf []byte // for the reply, if the call is solo
}

var panicked = textReply(statusAborted, "the handler panicked")

// run answers the call, whatever its handler does.
func (c *serverCall) run() {
	reply := panicked
	defer c.answer(&reply)
	switch busy := c.session.server.busy; {
	case c.handler == nil:
		reply = frame{status: statusNoMethod}
	case !c.takeTurn(busy):
		reply = c.failure(statusAborted, c.ctx.Err())
	default:
		defer func() {
			<-busy
			if value := recover(); value != nil {
				c.session.server.logger.Error("rpc: a handler panicked", "peer", c.session.peer, "panic", value, "stack", string(debug.Stack()))
			}
		}()
		reply = c.handle()
	}
}

// takeTurn waits until fewer handlers run than may, unless the call ends first.
func (c *serverCall) takeTurn(busy chan<- struct{}) bool {
	select {
	case busy <- struct{}{}:
		return true
	default:
	}
	select {
	case busy <- struct{}{}:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// handle moves the long bodies too, so that the bound on handlers is one on memory.
func (c *serverCall) handle() frame {
	n, err := c.session, c.ctx.Err()
	if err == nil && c.unread > 0 {
		c.request.Body, err = receiveBody(&c.ctx, n.peer, c.id, c.unread)
	}
	if err != nil {
		if errors.Is(err, ErrProtocol) {
			n.end(err)
		}
		return c.failure(statusAborted, err)
	}
	c.unread = 0
	body, err := c.handler(&c.ctx, &c.request)
	reply := frame{size: len(body), body: body}
	switch {
	case err != nil:
		return c.failure(statusFailed, err)
	case reply.size > n.maxReply:
		return frame{status: statusTooLarge, word: uint64(reply.size)}
	case reply.long():
		if err := n.peer.Send(&c.ctx, c.id.bodyTag(), body); err != nil {
			return c.failure(statusAborted, err)
		}
	}
	return reply
}

// failure describes an error, or the end of the call's context, which is then the likely cause.
func (c *serverCall) failure(s status, err error) frame {
	if ended := c.ctx.Err(); ended != nil {
		return frame{status: statusOfContext(ended)}
	}
	reply := textReply(s, err.Error())
	if coded, ok := errors.AsType[*Error](err); ok {
		reply.word = uint64(coded.Code)
	}
	return reply
}

func textReply(s status, text string) frame {
	body := []byte(text[:min(len(text), maxInline)])
	return frame{status: s, size: len(body), body: body}
}

func (c *serverCall) answer(reply *frame) {
	n := c.session
	if c.unread > 0 {
		discardBody(n.ctx, n.peer, c.id)
	}
	n.mu.Lock()
	delete(n.calls, c.id)
	n.mu.Unlock()
	reply.kind, reply.id = kindReply, c.id
	switch {
	case n.ctx.Err() != nil:
		// The client must see the end of the connection, not a handler's complaint about it.
	case c.soloBuf == nil:
		n.batch.push(reply)
	default:
		if err := n.peer.Send(n.ctx, tagSolo, reply.append(c.soloBuf[:0])); err != nil {
			n.end(err)
		}
	}
	c.ctx.end(context.Canceled)
}
