// Package sdktest gives an application's tests real nodes, connected in one line:
//
//	a, b := sdktest.Pair(t)
//
// The nodes use tcp on loopback, and ignore WEFT_* variables. They are closed
// when the test ends, after the cleanups that it registers later. A test that
// has left a region or pool open, an operation under way or a large message
// unreceived then fails; one that has failed gets the nodes' logs.
package sdktest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// patience outlasts the pauses of a busy build machine.
const patience = 30 * time.Second

// Option changes how [Node] and [Pair] open their nodes. A nil one does nothing.
type Option func(*settings)

type settings struct {
	config  config.Config
	options []sdk.Option
}

// WithConfig opens the nodes with cfg. Where that leaves them unset, tcp is
// bound to loopback, and peer_timeout and progress_deadline are 30 seconds.
func WithConfig(cfg config.Config) Option {
	return func(s *settings) { s.config = cfg }
}

// WithOptions passes options to [sdk.Open].
func WithOptions(options ...sdk.Option) Option {
	return func(s *settings) { s.options = append(s.options, options...) }
}

// Side is one end of a [Pair].
type Side struct {
	// Node is this side's node.
	Node *sdk.Node
	// Peer is its connection to the other side.
	Peer *sdk.Peer
}

// Pair opens two nodes and connects them.
func Pair(t testing.TB, options ...Option) (a, b Side) {
	t.Helper()
	a.Node, b.Node = Node(t, options...), Node(t, options...)
	a.Peer, b.Peer = Connect(t, a.Node, b.Node)
	return a, b
}

// Node opens a node that lasts until the test ends. The test fails if it cannot
// be opened, as when libfabric is not installed.
func Node(t testing.TB, options ...Option) *sdk.Node {
	t.Helper()
	var s settings
	for _, apply := range options {
		if apply != nil {
			apply(&s)
		}
	}
	cfg := s.config
	if cfg.Bind == "" && len(cfg.Interfaces) == 0 && slices.Contains(cfg.WithDefaults().Providers, config.TCP) {
		cfg.Bind = "127.0.0.1"
	}
	cfg.PeerTimeout = cmp.Or(cfg.PeerTimeout, config.Duration(patience))
	cfg.ProgressDeadline = cmp.Or(cfg.ProgressDeadline, config.Duration(patience))

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	log := new(transcript)
	logger := sdk.WithLogger(slog.New(slog.NewTextHandler(log, nil)))
	node, err := sdk.Open(ctx, cfg, append([]sdk.Option{logger}, s.options...)...)
	if err != nil {
		t.Fatalf("sdktest: %v", err)
	}
	ledgerOf(t).add(node, log)
	return node
}

// Connect has a dial b on loopback, and returns each one's peer. The options
// apply to both sides.
func Connect(t testing.TB, a, b *sdk.Node, options ...sdk.ConnOption) (atA, atB *sdk.Peer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	listener, err := b.Listen("127.0.0.1:0", options...)
	if err == nil {
		defer listener.Close()
		atA, err = a.Dial(ctx, listener.Addr().String(), options...)
	}
	if err == nil {
		atB, err = listener.Accept(ctx)
	}
	if err != nil {
		t.Fatalf("sdktest: %v", err)
	}
	return atA, atB
}
