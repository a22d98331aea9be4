package memory

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// ErrGPUsClosed is the error for GPU memory whose node has closed.
var ErrGPUsClosed = errors.New("the node has closed")

// GPUSettings is what a node's GPUs are given.
type GPUSettings struct {
	// Load returns the driver. It is not called until a GPU is used.
	Load func() (gpu.Driver, error)
	// Near returns the devices that may reach a GPU's memory themselves and those nearest to it, or why there are none.
	Near func(gpu.Info) ([]*Domain, *Placement, error)
	// HostLocal reports whether the node prefers peers on this host, to whom it can give handles.
	HostLocal func() bool
	// MayBounce lets the memory move through bounce buffers, of which BounceBytes may be pinned.
	MayBounce   bool
	BounceBytes int

	Registry   *Registry
	Quarantine *Quarantine
	Scheduler  sched.Scheduler
	Log        *slog.Logger
}

// GPUs is the GPUs that a node has opened, and its pinned buffers. It is safe for concurrent
// use. Its methods may block in the driver, so none is called under a lock unless it says so.
type GPUs struct {
	GPUSettings
	pinned pinnedPool
	// unflushed says that some card is.
	unflushed atomic.Bool

	mu       sync.Mutex
	cards    []*card // by ordinal
	closed   bool
	reported map[string]bool // the reasons for bouncing that are logged
}

// card is an open GPU. It stays so while its node does, or anything that was made on it.
type card struct {
	gpu.GPU
	users  atomic.Int64
	direct int // its blocks that devices reach; under GPUs.mu
}

func (c *card) release() {
	if c.users.Add(-1) == 0 {
		_ = c.Close() // only a context that is lost refuses
	}
}

// NewGPUs opens none yet.
func NewGPUs(s GPUSettings) *GPUs {
	g := &GPUs{GPUSettings: s, reported: make(map[string]bool)}
	g.pinned.init(g)
	return g
}

// open returns a GPU, to be released.
func (g *GPUs) open(ordinal int) (*card, error) {
	driver, err := g.Load()
	if err != nil {
		return nil, err
	}
	// The driver counts its users, and the first may take a second, for which nobody else should wait.
	opened, err := driver.Open(ordinal)
	if err != nil {
		return nil, err
	}
	c := &card{GPU: opened}
	c.users.Store(1)
	defer c.release()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, ErrGPUsClosed
	}
	if g.cards == nil {
		g.cards = make([]*card, len(driver.GPUs()))
	}
	if g.cards[ordinal] == nil {
		g.cards[ordinal] = c
		c.users.Add(1)
	}
	g.cards[ordinal].users.Add(1)
	return g.cards[ordinal], nil
}

// Bouncing notes that memory is to go through bounce buffers. It logs each reason once, and fails if that is forbidden.
func (g *GPUs) Bouncing(reason string) error {
	if !g.MayBounce {
		return fmt.Errorf("%w: gpu_bounce is false, and there is no direct path to the GPU: %s", errors.ErrUnsupported, reason)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.reported[reason] {
		g.reported[reason] = true
		g.Scheduler.Go(func() { g.Log.Warn("GPU memory goes through bounce buffers", "reason", reason) })
	}
	return nil
}

// countDirect follows a change in the number of a GPU's blocks that devices reach.
func (g *GPUs) countDirect(c *card, change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.direct += change
	g.unflushed.Store(slices.ContainsFunc(g.cards, (*card).unflushed))
}

// unflushed reports whether a NIC can write to the GPU, which does not see that unasked. It needs GPUs.mu.
func (c *card) unflushed() bool { return c != nil && c.direct > 0 && c.Info().Ordering == gpu.Flushed }

// hold returns some of the open GPUs, each to be released.
func (g *GPUs) hold(wanted func(*card) bool) (cards []*card) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.cards {
		if c != nil && wanted(c) {
			c.users.Add(1)
			cards = append(cards, c)
		}
	}
	return cards
}

// InUse reports whether the node has opened a GPU. It may be called under a peer's lock.
func (g *GPUs) InUse() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cards != nil
}

// FlushWrites lets kernels see what devices have written to GPUs. It comes before the
// application learns of anything that could tell it of such a write, and costs a load where there can be none.
func (g *GPUs) FlushWrites() error {
	if !g.unflushed.Load() {
		return nil
	}
	return g.flushWrites()
}

func (g *GPUs) flushWrites() (err error) {
	for _, c := range g.hold((*card).unflushed) {
		err = errors.Join(err, c.FlushWrites())
		c.release()
	}
	return err
}

// Close frees the pinned buffers, now or as they come back. Regions stay good to close.
func (g *GPUs) Close() {
	g.pinned.close()
	g.mu.Lock()
	cards := g.cards
	g.cards, g.closed = nil, true
	g.unflushed.Store(false)
	g.mu.Unlock()
	for _, c := range cards {
		if c != nil {
			c.release()
		}
	}
}
