// Package engine puts a node together, and is where package sdk's calls come in: it opens and
// closes the node, keeps its time, starts operations on its peers, and lends its memory.
//
// Node.mu is a leaf, for its queues alone. Everything else is under the locks of the packages below.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/progress"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/window"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

// Options say how a node is made.
type Options struct {
	Logger    *slog.Logger
	Credit    credit.Amount
	MaxPooled int
	// Observe, unless nil, is given the result of each operation, on the goroutine that gets that.
	Observe func(kind op.Kind, bytes int, took time.Duration, err error)
	// Scheduler and Transports, unless nil, stand in for Go's runtime and the host's providers.
	Scheduler  sched.Scheduler
	Transports []*connect.Transport
	// Opened, unless nil, is given the node, which package sdk hides.
	Opened func(*Node)
	// Err is the fault of an option.
	Err error
}

// Node is one process's presence on the fabric.
type Node struct {
	connect.Node
	GPUs  *memory.GPUs
	timed bool // its operations are

	registry  memory.Registry
	regions   atomic.Int64
	endLife   context.CancelFunc
	ticking   sched.Group
	closeOnce sched.Once
	closeErr  error

	mu     sync.Mutex
	queues list.List[*Queue]
}

// Init opens a node for a valid configuration. wrap makes what the application knows a peer by.
// If it fails, the node must still be closed.
func (n *Node) Init(cfg config.Config, o *Options, wrap func(*peer.Peer) fmt.Stringer) error {
	s := o.Scheduler
	if s == nil {
		s = sched.Runtime()
	}
	timeout, sums := time.Duration(cfg.PeerTimeout), rma.NewChecksums()
	n.Rails = progress.New(s, sums)
	sums.Processors = n.Rails.Processors
	ops := &op.Table{
		Scheduler: s, Clock: sched.NewClock(s, sched.PeriodFor(timeout)), Driver: n.Rails, Quarantine: memory.NewQuarantine(s),
		Log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), PeerTimeout: timeout,
	}
	ops.Life, n.endLife = context.WithCancel(context.Background())
	n.Table = &peer.Table{
		Transfers: rma.Common{Checksums: sums, LivenessProbe: time.Duration(cfg.LivenessProbe), QuiesceWrites: cfg.QuiesceWrites == nil || *cfg.QuiesceWrites},
		Matcher:   message.NewMatcher(ops, o.Credit, o.MaxPooled), Windows: &window.Table{Table: ops, Rails: n.Rails.Rails}, Wrap: wrap,
	}
	n.Common.Table, n.Packets = ops, n.registry.NewPool(wire.MaxPacket, 16, nil)
	n.Config, n.Incarnation, n.Credit, n.Registry, n.timed = cfg, wire.Incarnation(s.Random()), o.Credit, &n.registry, o.Observe != nil
	n.Opened = func(r *rail.Rail) {
		if o.Scheduler != nil {
			sums.SetLimit(0) // its goroutines would not be the scheduler's, so those who poll do it all
		} else {
			sums.SetLimit(cmp.Or(cfg.CRCPoolThreads, 2*(r.Index+1)))
		}
	}
	if n.Node.Init(); o.Opened != nil {
		o.Opened(n)
	}
	if err := n.initGPUs(); err != nil {
		return err
	}

	transports, rejected, err := o.Transports, []provider.Rejection(nil), error(nil)
	if transports == nil {
		if n.logsLibrary() {
			ofi.CaptureLog()
		}
		transports, rejected, err = connect.Discover(cfg)
	}
	if err == nil {
		err = n.Use(transports, rejected)
	}
	if err == nil {
		n.ticking.Go(s, n.keepTime)
	}
	return err
}

func (n *Node) keepTime() {
	for trimAt := message.SpareLife; n.Clock.Tick(n.Life); {
		n.Rails.Refresh()
		next := n.Tick()
		n.ReviewDeferred()
		trims := n.Clock.Now() >= trimAt
		for r := range n.Rails.Rails() {
			if r.Tidy() {
				next = 0
			}
			if trims {
				r.Trim()
			}
		}
		if trims {
			trimAt = n.Clock.Now() + message.SpareLife
			if free := n.Packets.Trim(1); free != nil { // one slab stays, for heartbeats
				n.Scheduler.Go(free)
			}
		}
		if n.Clock.Rewind(next); n.NeedsTick() {
			n.Clock.Hasten()
		}
		n.drainLibraryLog()
	}
}

func (n *Node) logsLibrary() bool { return n.Log.Enabled(context.Background(), slog.LevelDebug) }

func (n *Node) drainLibraryLog() {
	if n.logsLibrary() {
		ofi.DrainLog(context.Background(), n.Log)
	}
}
