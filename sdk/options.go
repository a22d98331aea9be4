package sdk

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/credit"
)

// Option changes how [Open] makes a node. A nil one does nothing.
type Option func(*nodeOptions)

type nodeOptions struct {
	logger    *slog.Logger
	credit    credit.Amount
	maxPooled int
	observer  func(Observation)
	err       error
}

func newNodeOptions(options []Option) (nodeOptions, error) {
	o := nodeOptions{credit: credit.Amount{Messages: 8192, Bytes: 8 << 20}, maxPooled: 1 << 30}
	applyAll(&o, options)
	return o, o.err
}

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
	return func(o *nodeOptions) { o.logger = logger }
}

// WithCredit bounds what the node holds for each peer in messages that no
// receive has matched; beyond that, the peer's Send waits, unless a waiting
// receive matches its message. The default is 8192 messages and 8 MiB.
// A large message counts as one message and no bytes, since those stay with its sender.
// The ranges are 1 to 1,048,576 messages and 256 KiB to 1 GiB.
func WithCredit(messages, bytes int) Option {
	return func(o *nodeOptions) {
		if messages < 1 || messages > credit.MaxMessages || bytes < credit.MinBytes || bytes > credit.MaxBytes {
			o.err = invalid(fmt.Sprintf("credit for %d messages and %d bytes; give 1 to %d messages and %d to %d bytes",
				messages, bytes, credit.MaxMessages, credit.MinBytes, credit.MaxBytes))
		}
		o.credit = credit.Amount{Messages: uint32(messages), Bytes: uint32(bytes)}
	}
}

// WithPooledLimit sets the largest buffer that RecvPooled allocates; a longer
// message gives a [TruncatedError]. The default is 1 GiB.
func WithPooledLimit(bytes int) Option {
	return func(o *nodeOptions) {
		if bytes < 1 {
			o.err = invalid(fmt.Sprintf("a pooled limit of %d bytes; it must be positive", bytes))
		}
		o.maxPooled = bytes
	}
}

// WithObserver has observe called once for each operation that ends, on the
// goroutine that gets its result. It must be quick and safe for concurrent use.
// Several observers are called in turn.
func WithObserver(observe func(Observation)) Option {
	return func(o *nodeOptions) {
		if earlier := o.observer; earlier == nil {
			o.observer = observe
		} else if observe != nil {
			o.observer = func(seen Observation) { earlier(seen); observe(seen) }
		}
	}
}

// ConnOption changes how [Node.Listen] and [Node.Dial] connect. A nil one does nothing.
type ConnOption func(*connOptions)

type connOptions struct {
	tls       *tls.Config
	secret    []byte
	private   bool
	byAddress bool
	err       error
}

func newConnOptions(options []ConnOption) (connOptions, error) {
	var o connOptions
	applyAll(&o, options)
	return o, o.err
}

// WithTLS runs the handshake over TLS; set ClientAuth on the listener to check
// dialers too. That decides who becomes a peer. The fabric itself is not encrypted.
func WithTLS(config *tls.Config) ConnOption {
	return func(o *connOptions) {
		if o.tls = config; config == nil {
			o.err = invalid("the TLS configuration is nil")
		}
	}
}

// WithSecret admits only a peer that proves that it has the same secret, which
// is never sent. Use at least 16 random bytes: without TLS, whoever sees a
// handshake can test guesses against it.
func WithSecret(secret []byte) ConnOption {
	return func(o *connOptions) {
		if o.secret = slices.Clone(secret); len(secret) == 0 {
			o.err = invalid("the shared secret is empty")
		}
	}
}

// WithPrivateMessages hides the peer's messages from [Node.Recv], so that a
// library can share a node with its application.
func WithPrivateMessages() ConnOption {
	return func(o *connOptions) { o.private = true }
}
