package rma

import (
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errTainted = fmt.Errorf("%w: a write on a link that went down may yet store into these bytes of the window; "+
	`endpoint = "auto" has no such limit`, op.ErrQuarantined)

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
	// OnGPU says that it is a keyless window in GPU memory.
	OnGPU   bool
	sharing sharing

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
	if ch.post.Kind == rail.Write && !ch.orphan && l.IsDown() && l.Rail.Shared && l.Rail.OnDemand {
		target := ch.transfer.Target
		target.tainted = append(target.tainted, op.Page{Remote: ch.offset, Len: ch.post.Local.Len()})
	}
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
