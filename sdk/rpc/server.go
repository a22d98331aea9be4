package rpc

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"

	"github.com/weft-fabric/weft/sdk"
)

// Handler answers a request. Its context has the caller's deadline, and ends when the
// caller gives up, the client is lost, the server is closed, or the call is answered.
// The reply is copied after the handler returns, and must not change meanwhile; it may
// be the request's body. An error reaches the caller as an [*Error].
type Handler func(ctx context.Context, request *Request) (reply []byte, err error)

// Methods holds a server's handlers by name. A name has up to 255 bytes.
type Methods map[string]Handler

// Request is a call, as its handler sees it.
type Request struct {
	// Body is what the caller sent. The handler may keep it.
	Body []byte
	// Token is the one from [WithToken], or the zero Token.
	Token sdk.Token
	// Peer is the client. It is the same for all the calls of a connection.
	Peer *sdk.Peer
}

// Attach opens the window whose token the request carries. Without one, it fails with [sdk.ErrInvalid].
func (r *Request) Attach(ctx context.Context) (*sdk.Remote, error) {
	if r.Token == (sdk.Token{}) {
		return nil, fmt.Errorf("rpc: %w: the request carries no token", sdk.ErrInvalid)
	}
	return r.Peer.Attach(ctx, r.Token)
}

// Server answers calls until it is shut down or closed, or its node is. Make one with [Serve].
type Server struct {
	settings
	node     *sdk.Node
	methods  Methods
	listener *sdk.Listener
	busy     chan struct{} // has an element for each handler that runs

	// Closing ends both, and a graceful stop only admitting.
	open, admitting      context.Context
	close, stopAdmitting context.CancelCauseFunc

	peers    sync.WaitGroup // the accepting goroutine, and each peer until it is closed
	sessions sync.WaitGroup // each session until its handlers have returned
}

// Serve listens at address, "host:port", and answers calls in the background; port 0
// picks a free one. Any Weft node that reaches the port may call, unless [WithConnOptions]
// asks for TLS or a secret.
func Serve(node *sdk.Node, address string, methods Methods, options ...Option) (*Server, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	for name, handler := range methods {
		if handler == nil || len(name) > maxMethod {
			return nil, fmt.Errorf("rpc: %w: method %q needs a handler, and a name of up to %d bytes", sdk.ErrInvalid, name, maxMethod)
		}
	}
	listener, err := node.Listen(address, settings.conn...)
	if err != nil {
		return nil, err
	}
	s := &Server{settings: settings, node: node, methods: maps.Clone(methods), listener: listener, busy: make(chan struct{}, settings.handlers)}
	s.open, s.close = context.WithCancelCause(context.Background())
	s.admitting, s.stopAdmitting = context.WithCancelCause(s.open)
	s.peers.Go(s.accept)
	return s, nil
}

func (s *Server) accept() {
	for {
		peer, err := s.listener.Accept(s.admitting)
		if err != nil {
			return // This server or its node is stopping.
		}
		s.peers.Add(1)
		s.sessions.Go(func() { s.serve(peer) })
	}
}

// Addr returns the address that the server listens at.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Shutdown stops listening, tells clients to take new calls elsewhere, and answers all
// that they had sent. It returns nil once they have hung up or are lost, and every handler
// has returned. If ctx ends first, it closes the server and returns the error of ctx.
func (s *Server) Shutdown(ctx context.Context) error {
	_ = s.listener.Close() // It always returns nil. Clients that are told to go must find it closed.
	s.stopAdmitting(sdk.ErrClosed)
	defer s.Close()
	drained := make(chan struct{})
	go func() {
		s.peers.Wait()
		s.sessions.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("rpc: shut down: %w", ctx.Err())
	}
}

// Close stops listening, closes every connection and cancels the handlers. It does not
// wait for them to return, but a later [Server.Shutdown] does. Close may be called more
// than once, and always returns nil.
func (s *Server) Close() error {
	s.close(sdk.ErrClosed)
	_ = s.listener.Close() // It always returns nil.
	s.peers.Wait()
	return nil
}
