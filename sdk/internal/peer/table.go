package peer

import (
	"context"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/window"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Table is a node's peers. Its exported fields never change.
type Table struct {
	session.Common
	Transfers rma.Common
	Matcher   *message.Matcher
	Windows   *window.Table
	// Wrap makes a peer's Handle.
	Wrap func(*Peer) fmt.Stringer

	rounds   rounds      // the ticker's own
	released sched.Event // a peer that was ending

	mu          sync.RWMutex
	serial      uint64
	byID        map[wire.ConnID]*Peer
	living      list.List[*Peer] // oldest first
	ending      int              // ended, and not yet released
	awaited     list.List[*Peer] // released, but their control connection or ports may yet tell that they are gone
	uncleared   []*Peer          // released and gone, but some of their accesses may be on the way
	undelivered int              // that lost a message which Send had accepted, and that the application has not closed
	closing     closing
}

// closing is how far the node's Close has come.
type closing uint8

const (
	running closing = iota
	aborted
	cutShort // and a message that Send had accepted has been lost since
)

// Add makes a peer with a link on each of rails, which have yet to be opened. It returns it locked.
func (t *Table) Add(name string, spec Spec, rails []*rail.Rail) (*Peer, error) {
	p := &Peer{Spec: spec, table: t, ready: make(chan struct{}), done: make(chan struct{}), born: t.Clock.Now()}
	p.Name, p.place.Value, p.Handle = name, p, t.Wrap(p)
	links := make([]*rail.Link, len(rails))
	for i, r := range rails {
		links[i] = r.NewLink(p, &p.Owner, i)
		links[i].Foreign = spec.Kind == Foreign
		for _, other := range rails {
			if other == r {
				links[i].Siblings++
			}
		}
	}
	p.Init(&t.Common, p, links)
	var connected func()
	if p.Foreign() {
		connected = func() { t.Scheduler.Go(p.FindSockets) }
	}
	p.Mover.Init(&p.Session, &t.Transfers, connected)
	p.Mover.Serve(p.lender)
	p.Guest.Init(&p.Mover, t.Windows, p)
	p.Remotes.Mover = &p.Mover

	p.Lock()
	t.Table.Add(&p.Owner)
	t.mu.Lock()
	if t.byID == nil {
		t.byID = make(map[wire.ConnID]*Peer)
	}
	t.serial++
	p.Serial, t.byID[p.ID] = t.serial, p
	t.living.PushBack(&p.place)
	t.Peers.Add(1)
	t.mu.Unlock()
	p.Messages.Init(&p.Mover, t.Matcher, p.Serial, spec.Kind == Private, p.markUndelivered)
	p.SetTimer(p)
	if p.NeedTick(); t.Closing() { // whoever closes may have missed it
		p.End(op.ErrClosed)
		p.Unlock()
		return nil, op.ErrClosed
	}
	return p, nil
}

// Find returns the peer that has an id and has not ended, or nil.
func (t *Table) Find(id wire.ConnID) *Peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

// Living returns those that have not ended, oldest first.
func (t *Table) Living() []*Peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.living.Values()
}

// remove follows the end of a peer.
func (t *Table) remove(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, p.ID)
	p.place.Unlink()
	t.Peers.Add(-1)
	t.ending++
}

// AwaitReleased waits for ended peers to give up their links, for as long as they keep doing so.
func (t *Table) AwaitReleased() bool {
	for left, before := -1, 0; left != 0; before = left {
		if !t.released.Await(context.Background(), t.Scheduler, op.StuckLimit, func() bool {
			t.mu.RLock()
			defer t.mu.RUnlock()
			left = t.ending
			return left == 0 || left != before
		}) {
			return false
		}
	}
	return true
}

// Undelivered returns the number of peers that lost a message which Send had accepted, and that the
// application has not closed. It also reports whether one was lost since Abort.
func (t *Table) Undelivered() (peers int, sinceAbort bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.undelivered, t.closing == cutShort
}
