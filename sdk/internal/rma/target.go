package rma

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var (
	errTainted = fmt.Errorf("%w: a write on a link that went down may yet store into these bytes of the window; "+
		`endpoint = "auto" has no such limit`, op.ErrQuarantined)
	errRetried = fmt.Errorf("%w: a device still retries a write to these bytes of the window, on a link that went down; "+
		"write again once it has given up", op.ErrQuarantined)
)

// Source names what a transfer reaches at its owner: a window, or else a large message.
type Source struct {
	Window  wire.WindowID
	Message wire.MessageID
}

// Target is memory of the peer's, as transfers see it.
type Target struct {
	Source Source
	// Grants has one for each link, which is [wire.NoGrant] if that does not reach it.
	Grants []wire.Grant
	// These are as in a [wire.Attachment].
	Persistent, Keyless, ServesWrites bool
	// OnGPU says that it is keyless GPU memory.
	OnGPU   bool
	sharing sharing
	// lent says that it is a loan, and strayed that a write to it has failed in flight.
	lent, strayed bool

	// unquiesced has the links that carried a write which was not read back.
	unquiesced wire.LinkSet
	lagging    uint64 // counts those writes
	// tainted has the stretches that a write on a dead link may yet store into.
	tainted []op.Page
}

// Quiet reports whether no write that has ended can still land.
func (t *Target) Quiet() bool { return len(t.tainted) == 0 && t.unquiesced == 0 }

// taint notes a write that was in flight when a link on tcp's shared endpoint went
// down. The kernel delivers its bytes when the route comes back, even from a
// closed socket, and the owner cannot close its end.
func (ch *chunk) taint(l *rail.Link) {
	if ch.stray(); !ch.orphan && l.IsDown() && l.Rail.Shared && l.Rail.OnDemand {
		ch.addTaint()
	}
}

func (ch *chunk) stray() {
	if t := ch.transfer; t.Kind == op.Write {
		t.Target.strayed = true
	}
}

func (ch *chunk) addTaint() {
	ch.stray()
	if target := ch.transfer.Target; ch.post.Kind == rail.Write {
		target.tainted = append(target.tainted, ch.remote())
	}
}

func (ch *chunk) remote() op.Page { return op.Page{Remote: ch.offset, Len: ch.post.Local.Len()} }

// clearOrphan follows the end of an orphan. A device delivers a write that it still has if the cable
// comes back, so each taints its stretch. Except on tcp, that is over now.
func (ch *chunk) clearOrphan(l *rail.Link) {
	target := ch.transfer.Target
	if i := slices.Index(target.tainted, ch.remote()); i >= 0 && ch.post.Kind == rail.Write && !l.Rail.OnDemand {
		target.tainted = slices.Delete(target.tainted, i, i+1)
	}
}

// strayGrace is far longer than a packet lasts in a fabric, or a device takes to store one.
const strayGrace = 100 * time.Millisecond

// awaitStrays keeps a write that is failing from settling for a while, and so later ones to its window from starting.
// A device that breaks ends its posts at once, while their last packets could still land behind a repeat over another link.
func (ch *chunk) awaitStrays() {
	t := ch.transfer
	m := t.Mover
	if t.Kind != op.Write || ch.orphan || !m.Traits.Hardware || len(m.Links) == 1 || m.Foreign() || m.Doomed() {
		return
	}
	t.Hold()
	m.Common.Scheduler.Go(func() {
		sched.Sleep(m.Common.Life, m.Common.Scheduler, strayGrace)
		m.Lock()
		defer m.UnlockAndPost()
		t.LetGo()
	})
}

// taintError says why a write is refused.
func (m *Mover) taintError() error {
	if m.Traits.OnDemand {
		return errTainted
	}
	return errRetried
}

// tainted reports whether a write could be overwritten after it has returned.
func (t *Transfer) tainted() bool {
	pages := t.Pages
	if pages == nil {
		pages = []op.Page{{Remote: t.Offset, Len: t.Total}}
	}
	for _, old := range t.Target.tainted {
		for _, page := range pages {
			if max(old.Remote, page.Remote) < min(old.Remote+int64(old.Len), page.Remote+int64(page.Len)) {
				return true
			}
		}
	}
	return false
}
