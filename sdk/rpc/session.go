package rpc

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// greetingTimeout is how long a peer has to show that it is a client.
const greetingTimeout = 30 * time.Second

// session is the server's side of a connection.
type session struct {
	server   *Server
	peer     *sdk.Peer
	ctx      context.Context
	end      context.CancelCauseFunc
	batch    *batcher
	maxReply int
	running  sync.WaitGroup

	mu    sync.Mutex
	ready []*serverCall          // calls that no worker has taken
	spare bool                   // a worker is about to start
	calls map[callID]*serverCall // admitted, and not yet answered
	// overtaken is the last cancel of a solo call that found none. It may have passed
	// its request, which travels on another tag.
	overtaken struct {
		id    callID
		cause error
	}
}

// window is how many calls one client may have under way.
func (s *Server) window() int { return (s.handlers + 1) / 2 }

// serve returns once the peer is closed and its handlers have returned.
func (s *Server) serve(peer *sdk.Peer) {
	n := &session{server: s, peer: peer, calls: make(map[callID]*serverCall)}
	n.ctx, n.end = context.WithCancelCause(s.open)
	n.end(n.run())
	cause := context.Cause(n.ctx)
	if errors.Is(cause, ErrProtocol) {
		s.logger.Warn("rpc: closing a connection", "peer", peer, "error", cause)
	}
	n.mu.Lock()
	for _, call := range n.calls {
		call.ctx.end(cause)
	}
	n.mu.Unlock()
	_ = peer.Close() // It always returns nil.
	s.peers.Done()
	n.running.Wait()
}

func (n *session) run() error {
	if err := n.greet(); err != nil {
		return err
	}
	n.batch = newBatcher(n.server.node, n.peer)
	defer context.AfterFunc(n.server.admitting, func() { n.batch.push(&frame{kind: kindGoAway}) })()
	n.running.Go(n.serveSolo)
	return n.batch.run(n.ctx, n.take)
}

// greet answers even a greeting that it refuses, so that the client can say why.
func (n *session) greet() error {
	ctx, cancel := context.WithTimeout(n.server.admitting, greetingTimeout)
	defer cancel()
	theirs, err := receiveHello(ctx, n.peer)
	n.maxReply = theirs.maxBody
	return errors.Join(err, hello{maxBody: n.server.maxBody, window: n.server.window()}.send(ctx, n.peer))
}

func (n *session) take(f *frame) error {
	switch f.kind {
	case kindRequest:
		call, err := n.admit(f)
		if err == nil {
			n.enqueue(call)
		}
		return err
	case kindCancel:
		n.mu.Lock()
		defer n.mu.Unlock()
		if call := n.calls[f.id]; call != nil {
			call.ctx.end(f.status.contextError())
		} else if f.word == cancelSolo {
			n.overtaken.id, n.overtaken.cause = f.id, f.status.contextError()
		}
		return nil
	}
	return violation("a client sent a frame of kind %d", f.kind)
}

func (n *session) enqueue(call *serverCall) {
	n.batch.hand()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ready = append(n.ready, call)
	n.keepSpare()
}

// keepSpare sees to it that a handler which blocks holds up no other. It needs mu.
func (n *session) keepSpare() {
	if !n.spare && len(n.ready) > 0 {
		n.spare = true
		n.running.Go(n.work)
	}
}

// work runs calls until none is ready, so that quick ones share a goroutine.
func (n *session) work() {
	n.mu.Lock()
	for n.spare = false; len(n.ready) > 0; n.mu.Lock() {
		call := n.ready[0]
		n.ready[0], n.ready = nil, n.ready[1:]
		n.keepSpare()
		n.mu.Unlock()
		n.batch.claim()
		call.run()
	}
	n.mu.Unlock()
}

func (n *session) serveSolo() {
	defer func() {
		if n.ctx.Err() == nil { // A handler called runtime.Goexit.
			n.running.Go(n.serveSolo)
		}
	}()
	buf := make([]byte, maxMessage)
	for {
		f, err := receiveSolo(n.ctx, n.peer, kindRequest, buf)
		var call *serverCall
		if err == nil {
			call, err = n.admit(&f)
		}
		if err != nil {
			n.end(err)
			return
		}
		call.soloBuf = buf
		call.run()
	}
}

// admit makes a call of a request, and keeps none of the frame's bytes.
func (n *session) admit(f *frame) (*serverCall, error) {
	if f.size > n.server.maxBody {
		return nil, violation("a request has %d bytes, over the limit of %d", f.size, n.server.maxBody)
	}
	call := &serverCall{session: n, id: f.id, handler: n.server.methods[string(f.method)], request: Request{Peer: n.peer}}
	if f.long() {
		call.unread = f.size
	} else {
		call.request.Body = bytes.Clone(f.body)
	}
	if len(f.token) > 0 {
		if err := call.request.Token.UnmarshalBinary(f.token); err != nil {
			return nil, violation("%v", err)
		}
	}
	if f.word != 0 {
		call.ctx.deadline = time.Now().Add(time.Duration(min(f.word, math.MaxInt64)))
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.ctx.Err() != nil:
		return nil, context.Cause(n.ctx)
	case n.calls[f.id] != nil:
		return nil, violation("two calls have the id %d", f.id)
	case len(n.calls)+n.batch.unsent() > n.server.window(): // One frame may be a go-away.
		return nil, violation("more than %d calls are under way", n.server.window())
	case n.overtaken.id == f.id:
		call.ctx.end(n.overtaken.cause)
	}
	n.calls[f.id] = call
	return call, nil
}
