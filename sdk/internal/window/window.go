// Package window owns both sides of a window. Its owner exposes it, admits guests, counts their
// notices, serves their flushes and atomics, and revokes it. A peer attaches it as a Remote, and accesses that.
//
// A Guest, a Remote and their accesses are under their peer's lock. What a window's guests share is
// under the Table's lock, and its notices under their own; both are leaves.
package window

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Table is a node's windows.
type Table struct {
	*op.Table
	// Rails yields those that are open.
	Rails func() iter.Seq[*rail.Rail]
	// OneProvider says that every peer reaches the node on the same one.
	OneProvider bool

	mu       sync.Mutex
	lastID   wire.WindowID
	windows  map[wire.WindowID]*Window
	byRegion map[*memory.Region]*list.List[*Window] // until they are revoked
	atomics  atomicHome
}

// state is a window's life.
type state uint8

const (
	open state = iota
	revoking
	diverted // and its keys may lead to blank memory
)

// Window is a part of a region that is open to the peers who have its token. Its exported fields never change.
type Window struct {
	ID       wire.WindowID
	Secret   wire.Secret
	Memory   memory.Segment
	Writable bool

	table   *Table
	busy    sched.Group   // goroutines that use the memory for a peer
	changed sched.Event   // its guests have
	revoked chan struct{} // closed once err is final
	err     error
	freed   chan struct{}
	notices noticeBoard

	rekeying sync.Mutex // taken before keys
	keys     sync.Mutex // only ever tried under a peer's lock
	exposure rma.Exposure

	// Under the table's lock.
	state   state
	place   list.Link[*Window] // among its region's
	guests  list.List[*attachment]
	exports exports
	risk    memory.Risk
	guard
}

// exports counts the programs that are not Weft, and have a key.
type exports struct {
	count  int
	fenced bool // closing the key stops their access at once
}

// Expose opens a window. It holds a lease on the region until it is revoked.
func (t *Table) Expose(s memory.Segment, writable bool) (*Window, error) {
	w := &Window{Secret: wire.NewSecret(), Memory: s, Writable: writable, table: t, revoked: make(chan struct{}), freed: make(chan struct{})}
	if w.exposure = (rma.Exposure{Memory: s, Access: device.RemoteRead | device.RemoteMap}); writable {
		w.exposure.Access |= device.RemoteWrite
	}
	if !t.add(w) {
		return nil, op.ErrClosed
	}
	// Registering now shows a fault to the owner, who can mend it.
	var err error
	t.Scheduler.Lock(&w.keys)
	w.exposure.Prepare(func(yield func(*rail.Rail) bool) {
		for r := range t.Rails() {
			if s.Placement().Has(r.Domain) && !yield(r) {
				return
			}
		}
	})
	for r := range t.Rails() {
		if !s.Postable(r.Capabilities) || !s.Placement().Has(r.Domain) {
			continue
		}
		if _, fault := w.exposure.On(r); fault != nil && !errors.Is(fault, device.ErrFailed) {
			err = fault
			break
		}
	}
	w.keys.Unlock()
	if w.busy.Done(); err != nil {
		return nil, errors.Join(err, w.Revoke(context.Background()))
	}
	return w, nil
}

func (t *Table) add(w *Window) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	region := w.Memory.Region()
	if t.Closing() || !region.Lease() {
		return false
	}
	if t.windows == nil {
		t.windows, t.byRegion = make(map[wire.WindowID]*Window), make(map[*memory.Region]*list.List[*Window])
	}
	if t.byRegion[region] == nil {
		t.byRegion[region] = new(list.List[*Window])
	}
	t.lastID++
	w.ID, w.place.Value, t.windows[t.lastID] = t.lastID, w, w
	t.byRegion[region].PushBack(&w.place)
	w.busy.Add()
	return true
}

// Len returns the number of windows.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.windows)
}

func (t *Table) find(id wire.WindowID) *Window {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.windows[id]
}

// In returns the windows of a region. Each holds one lease on it.
func (t *Table) In(region *memory.Region) []*Window {
	t.mu.Lock()
	defer t.mu.Unlock()
	if all := t.byRegion[region]; all != nil {
		return all.Values()
	}
	return nil
}

// FailWaits ends all waits for notices, for a node that closes.
func (t *Table) FailWaits(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.windows {
		w.notices.fail(err)
	}
}

func (w *Window) describe() wire.Attachment {
	return wire.Attachment{Length: int64(w.Memory.Len()), Writable: w.Writable, Persistent: w.Memory.Region().Persistent(), Skew: w.Memory.Skew()}
}

// attachments returns those that stand now.
func (w *Window) attachments() []*attachment {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	return w.guests.Values()
}

// Export opens the window on a rail to a program that is not Weft, until done is called.
func (w *Window) Export(r *rail.Rail) (grant wire.Grant, done func(), err error) {
	t := w.table
	t.mu.Lock()
	if w.state != open {
		t.mu.Unlock()
		return grant, nil, op.ErrRevoked
	}
	w.exports = exports{w.exports.count + 1, r.Hardware && !r.NoWrite && !r.NoRead}
	w.busy.Add()
	t.mu.Unlock()
	defer w.busy.Done()
	done = sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		w.exports.count--
	})

	t.Scheduler.Lock(&w.keys)
	defer w.keys.Unlock()
	if grant, err = w.exposure.On(r); err != nil {
		done()
		return grant, nil, err
	}
	return grant, done, nil
}
