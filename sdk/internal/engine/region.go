package engine

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

var errStillInUse = fmt.Errorf("%w: a lost peer's operations on it cannot be stopped, so it stays allocated until they end or the node closes", op.ErrQuarantined)

// Region is one of the application's.
type Region struct {
	*memory.Region
	Node *Node

	pool      *Pool // that lent it, if any
	closeOnce sched.Once
	closeErr  error
}

// Alloc returns a region of size zeroed bytes.
func (n *Node) Alloc(size int) (*Region, error) { return n.AllocOn(size, nil, -1) }

// AllocOn is Alloc for one that is held to devices, and is on a NUMA node unless that is negative.
func (n *Node) AllocOn(size int, p *memory.Placement, node int) (*Region, error) {
	if size < 0 {
		return nil, op.Invalid("the size is negative")
	}
	return n.newRegion(func() (*memory.Claim, error) { return n.registry.AllocOn(size, p, node) })
}

// Register makes a region of the application's own memory.
func (n *Node) Register(data []byte) (*Region, error) { return n.RegisterOn(data, nil) }

// RegisterOn is Register for one that is held to devices.
func (n *Node) RegisterOn(data []byte, p *memory.Placement) (*Region, error) {
	r, err := n.newRegion(func() (*memory.Claim, error) { return n.registry.RegisterOn(data, p) })
	if errors.Is(err, memory.ErrUnreadable) {
		err = op.Invalid(err.Error())
	}
	return r, err
}

// MapFile returns a region that is the first size bytes of a file.
func (n *Node) MapFile(file *os.File, size int) (*Region, error) {
	if size <= 0 || file == nil {
		return nil, op.Invalid("it takes a file and a positive size")
	}
	r, err := n.newRegion(func() (*memory.Claim, error) { return n.registry.MapFile(file, size) })
	if errors.Is(err, memory.ErrShort) {
		err = fmt.Errorf("%w: %w", op.ErrOutOfRange, err)
	}
	return r, err
}

func (n *Node) newRegion(claim func() (*memory.Claim, error)) (*Region, error) {
	if n.Closing() {
		return nil, op.ErrClosed
	}
	c, err := claim()
	if err != nil {
		return nil, err
	}
	n.regions.Add(1)
	return &Region{Region: n.Quarantine.NewRegion(c), Node: n}, nil
}

// Regions returns the number that are open. A pool counts as one.
func (n *Node) Regions() int { return int(n.regions.Load()) }

// Settle waits until the fabric is done with the region's operations that have failed.
func (r *Region) Settle(ctx context.Context) error {
	held := false
	if !r.Node.AwaitRegion(ctx, r.Region, sched.Forever, func(busy, lost int) bool { held = lost > 0; return busy == 0 }) {
		return ctx.Err()
	}
	if held || r.StillRead() {
		return errStillInUse
	}
	return nil
}

// Close revokes the region's windows, fails its operations, waits until the fabric is done with it, and frees it.
func (r *Region) Close() error {
	r.closeOnce.Do(r.Node.Scheduler, func() { r.closeErr = r.close() })
	return r.closeErr
}

func (r *Region) close() error {
	n := r.Node
	r.BeginClose()
	if leases := r.Leases(); leases > 0 {
		windows := n.Windows.In(r.Region)
		if leases > len(windows) { // which saves a look at every peer
			n.EndWhere(func(o *op.Op) bool { return o.Local.Region() == r.Region }, op.ErrRegionClosed)
		}
		for _, w := range windows {
			w.BeginRevoke()
		}
		n.AwaitRegion(context.Background(), r.Region, n.Patience()+2*op.StuckLimit, func(_, lost int) bool { return r.Leases() <= lost })
	}
	n.regions.Add(-1)
	if r.Free(r.pool.put) {
		return nil
	}
	r.pool.replace()
	return errStillInUse
}
