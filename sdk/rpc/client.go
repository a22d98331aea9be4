package rpc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

const (
	minBackoff = 10 * time.Millisecond
	maxBackoff = time.Second
	// maxRepeats keeps a request that kills its server from doing so for ever.
	maxRepeats = 3
)

// Client calls one server. It is safe for concurrent use, and its calls share a connection.
type Client struct {
	settings
	node    *sdk.Node
	address string
	ctx     context.Context
	close   context.CancelCauseFunc
	running sync.WaitGroup
	current atomic.Pointer[conn]

	mu   sync.Mutex
	last *dial
}

// dial is one attempt to connect, which all the calls that wait share.
type dial struct {
	done chan struct{}
	// These are set before done is closed; ended under Client.mu.
	err     error
	ended   time.Time
	backoff time.Duration // from then to the next attempt, at most
}

// NewClient returns a client of the server at address, "host:port". It connects when a
// call needs it to, so the server need not be up yet.
func NewClient(node *sdk.Node, address string, options ...Option) (*Client, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("rpc: %w: %w", sdk.ErrInvalid, err)
	}
	c := &Client{settings: settings, node: node, address: address, last: &dial{ended: time.Now()}}
	c.ctx, c.close = context.WithCancelCause(context.Background())
	return c, nil
}

// Call runs a method at the server and returns its reply, which is the caller's to keep.
// It waits for a connection, and for its turn if the server is busy. It returns no later
// than ctx ends, and does not touch body afterwards.
//
// An error that the handler returned is an [*Error]. If an error is [sdk.ErrOutcomeUnknown],
// the handler may have run, or may still be running. Any other but [ErrReplyTooLarge] means
// that it did not and will not.
func (c *Client) Call(ctx context.Context, method string, body []byte, options ...CallOption) ([]byte, error) {
	request, repeats := frame{kind: kindRequest, method: []byte(method), size: len(body), body: body}, 0
	for _, option := range options {
		if option.token != nil {
			request.token = option.token
		}
		if option.idempotent {
			repeats = maxRepeats
		}
	}
	var err error
	if len(method) > maxMethod {
		err = fmt.Errorf("%w: a method's name has up to %d bytes", sdk.ErrInvalid, maxMethod)
	}
	var unknown bool
	for again := err == nil; again; {
		var via *conn
		if via, err = c.connect(ctx); err != nil {
			break
		}
		result := via.call(ctx, &request)
		if err = result.err; err == nil {
			return result.reply, nil
		}
		if again = result.lost; result.unknown {
			again, unknown = again && repeats > 0, true
			repeats--
		}
	}
	if unknown {
		err = fmt.Errorf("%w (%w)", err, sdk.ErrOutcomeUnknown)
	}
	return nil, fmt.Errorf("rpc: call %.255q at %s: %w", method, c.address, err)
}

// Peer returns the present connection, and waits for one as a call does. Use it to attach
// to tokens that the server hands out. It belongs to the client: ask again for each use.
func (c *Client) Peer(ctx context.Context) (*sdk.Peer, error) {
	via, err := c.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("rpc: connect to %s: %w", c.address, err)
	}
	return via.peer, nil
}

// Close fails the calls under way with [sdk.ErrClosed], which cancels their handlers, and
// closes the connection. It may be called more than once, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close(sdk.ErrClosed)
	c.mu.Unlock()
	c.running.Wait()
	return nil
}

func (c *Client) connect(ctx context.Context) (*conn, error) {
	if via := c.current.Load(); via.usable() {
		return via, nil
	}
	timeout := time.NewTimer(c.connectTimeout)
	defer timeout.Stop()
	reason := errors.New("no answer")
	for {
		via, d := c.connOrDial()
		if via != nil {
			return via, nil
		}
		select {
		case <-d.done:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w: %w", ctx.Err(), ErrUnavailable, reason)
		case <-timeout.C:
			return nil, fmt.Errorf("%w for %v: %w", ErrUnavailable, c.connectTimeout, reason)
		}
		if c.ctx.Err() != nil {
			return nil, sdk.ErrClosed
		}
		if hopeless(d.err) && hopeless(reason) { // A server that is stopping may refuse once.
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, d.err)
		}
		if d.err != nil {
			reason = d.err
		}
	}
}

// hopeless reports whether a dial failed in a way that waiting does not mend.
func hopeless(err error) bool {
	return errors.Is(err, sdk.ErrRefused) || errors.Is(err, sdk.ErrInvalid) || errors.Is(err, sdk.ErrClosed) || errors.Is(err, ErrProtocol)
}

// connOrDial returns the connection, or else the attempt to make one, which it starts if need be.
func (c *Client) connOrDial() (*conn, *dial) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if via := c.current.Load(); via.usable() {
		return via, nil
	}
	if previous := c.last; !previous.ended.IsZero() && c.ctx.Err() == nil {
		next := &dial{done: make(chan struct{})}
		c.last = next
		c.running.Go(func() { c.redial(previous, next) })
	}
	return nil, c.last
}

func (c *Client) redial(previous, d *dial) {
	// Jitter keeps the clients of a server that comes back from dialling all at once.
	pause := previous.backoff - rand.N(previous.backoff/2+1) - time.Since(previous.ended)
	// A connection that ends at once counts as a failure, so only time resets the backoff.
	if d.backoff = minBackoff; pause > -maxBackoff {
		d.backoff = min(max(2*previous.backoff, minBackoff), maxBackoff)
	}
	select {
	case <-time.After(pause):
	case <-c.ctx.Done():
	}
	via, err := c.dial()
	c.mu.Lock()
	c.current.Store(via)
	d.err, d.ended = err, time.Now()
	close(d.done)
	c.mu.Unlock()
	if err == nil {
		via.run(c.ctx)
	}
}

func (c *Client) dial() (*conn, error) {
	ctx, cancel := context.WithTimeout(c.ctx, greetingTimeout)
	defer cancel()
	peer, err := c.node.Dial(ctx, c.address, c.conn...)
	if err != nil {
		return nil, err
	}
	var theirs hello
	if err = (hello{maxBody: c.maxBody}).send(ctx, peer); err == nil {
		theirs, err = receiveHello(ctx, peer)
	}
	if err == nil && theirs.window == 0 {
		err = violation("it allows no calls")
	}
	if err != nil {
		_ = peer.Close() // It always returns nil.
		return nil, fmt.Errorf("greeting: %w", err)
	}
	return newConn(c, peer, theirs), nil
}
