package rpc

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

const (
	handlersLimit = 1 << 20
	bodyLimit     = 1 << 30
)

// Option changes what [Serve] or [NewClient] makes. A nil one does nothing, nor
// does one that is meant for the other side.
type Option func(*settings)

type settings struct {
	conn           []sdk.ConnOption
	handlers       int
	maxBody        int
	connectTimeout time.Duration
	logger         *slog.Logger
}

// WithConnOptions passes options, such as [sdk.WithTLS] and [sdk.WithSecret], to Listen or Dial.
func WithConnOptions(options ...sdk.ConnOption) Option {
	return func(s *settings) { s.conn = append(s.conn, options...) }
}

// WithHandlers sets how many handlers a server runs at once: 256 by default, and at
// most 1,048,576. One client may have half as many calls under way, rounded up, so
// that a stuck one leaves room for the others.
func WithHandlers(count int) Option { return func(s *settings) { s.handlers = count } }

// WithMaxBody sets the longest request that a server takes, or the longest reply that
// a client does: 4 MiB by default, and at most 1 GiB. More is better moved by [WithToken].
func WithMaxBody(bytes int) Option { return func(s *settings) { s.maxBody = bytes } }

// WithConnectTimeout sets how long a client's call waits for a connection before it
// fails with [ErrUnavailable], if its context allows that long. The default is 10 seconds.
func WithConnectTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.connectTimeout = timeout }
}

// WithLogger sets where a server logs handlers that panic, and clients that break the
// protocol. By default, or with nil, that is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

func newSettings(options []Option) (settings, error) {
	s := settings{conn: []sdk.ConnOption{sdk.WithPrivateMessages()}, handlers: 256, maxBody: 4 << 20, connectTimeout: 10 * time.Second}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	s.logger = cmp.Or(s.logger, slog.Default())
	switch {
	case s.handlers < 1 || s.handlers > handlersLimit:
		return s, fmt.Errorf("rpc: %w: WithHandlers(%d) is outside 1 to %d", sdk.ErrInvalid, s.handlers, handlersLimit)
	case s.maxBody < 1 || s.maxBody > bodyLimit:
		return s, fmt.Errorf("rpc: %w: WithMaxBody(%d) is outside 1 to %d", sdk.ErrInvalid, s.maxBody, bodyLimit)
	case s.connectTimeout <= 0:
		return s, fmt.Errorf("rpc: %w: WithConnectTimeout(%v) is not positive", sdk.ErrInvalid, s.connectTimeout)
	}
	return s, nil
}

// CallOption adds to one call. The zero value does nothing.
type CallOption struct {
	idempotent bool
	token      []byte
}

// Idempotent says that the call is safe to run more than once, even at the same time.
// If its connection is lost, it is then sent again on a new one, up to three times.
func Idempotent() CallOption { return CallOption{idempotent: true} }

// WithToken has the request carry a token for a window of the client's node, which
// the handler reads or writes after [Request.Attach]. A handler can outlast a call that
// fails, so revoke the window before its memory is used again. Of several, the last counts.
func WithToken(token sdk.Token) CallOption {
	encoded, _ := token.MarshalBinary() // It never fails.
	return CallOption{token: encoded}
}
