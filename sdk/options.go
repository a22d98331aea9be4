package sdk

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Option changes how [Open] makes a node. A nil one does nothing.
type Option func(*engine.Options)

// applyAll passes over nil, so that an option can be left unset.
func applyAll[S any, O ~func(*S)](settings *S, options []O) {
	for _, apply := range options {
		if apply != nil {
			apply(settings)
		}
	}
}

// WithLogger makes the node log to logger, which also gets libfabric's own
// log if it takes the debug level when the node opens. By default, or with nil, a node is silent.
func WithLogger(logger *slog.Logger) Option {
	return func(o *engine.Options) { o.Logger = logger }
}

// WithCredit bounds what the node holds for each peer in messages that no
// receive has matched; beyond that, the peer's Send waits, unless a waiting
// receive matches its message. The default is 8192 messages and 8 MiB.
// A large message counts as one message and no bytes, since those stay with its sender.
// The ranges are 1 to 1,048,576 messages and 256 KiB to 1 GiB.
func WithCredit(messages, bytes int) Option {
	return func(o *engine.Options) {
		if messages < 1 || messages > credit.MaxMessages || bytes < credit.MinBytes || bytes > credit.MaxBytes {
			o.Err = op.Invalid(fmt.Sprintf("credit for %d messages and %d bytes; give 1 to %d messages and %d to %d bytes",
				messages, bytes, credit.MaxMessages, credit.MinBytes, credit.MaxBytes))
		}
		o.Credit = credit.Amount{Messages: uint32(messages), Bytes: uint32(bytes)}
	}
}

// WithPooledLimit sets the largest buffer that RecvPooled allocates; a longer
// message gives a [TruncatedError]. The default is 1 GiB.
func WithPooledLimit(bytes int) Option {
	return func(o *engine.Options) {
		if bytes < 1 {
			o.Err = op.Invalid(fmt.Sprintf("a pooled limit of %d bytes; it must be positive", bytes))
		}
		o.MaxPooled = bytes
	}
}

// WithObserver has observe called once for each operation that ends, on the
// goroutine that gets its result. It must be quick and safe for concurrent use.
// Several observers are called in turn.
func WithObserver(observe func(Observation)) Option {
	if observe == nil {
		return nil
	}
	return func(o *engine.Options) {
		earlier := o.Observe
		o.Observe = func(kind op.Kind, bytes int, took time.Duration, err error) {
			if earlier != nil {
				earlier(kind, bytes, took, err)
			}
			observe(Observation{Kind: OpKind(kind), Bytes: bytes, Duration: took, Err: err})
		}
	}
}

// ConnOption changes how [Node.Listen] and [Node.Dial] connect. A nil one does nothing.
type ConnOption func(*connOptions)

type connOptions struct {
	connect.Options
	err error
}

// WithTLS runs the handshake over TLS; set ClientAuth on the listener to check
// dialers too. That decides who becomes a peer. The fabric itself is not encrypted.
func WithTLS(config *tls.Config) ConnOption {
	return func(o *connOptions) {
		if o.TLS = config; config == nil {
			o.err = op.Invalid("the TLS configuration is nil")
		}
	}
}

// WithSecret admits only a peer that proves that it has the same secret, which
// is never sent. Use at least 16 random bytes: without TLS, whoever sees a
// handshake can test guesses against it.
func WithSecret(secret []byte) ConnOption {
	return func(o *connOptions) {
		if o.Secret = slices.Clone(secret); len(secret) == 0 {
			o.err = op.Invalid("the shared secret is empty")
		}
	}
}

// WithPrivateMessages hides the peer's messages from [Node.Recv], so that a
// library can share a node with its application.
func WithPrivateMessages() ConnOption {
	return func(o *connOptions) { o.Private = true }
}
