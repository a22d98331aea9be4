package window

import (
	"context"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A guest that touches a window with its own processor does so behind a gate, which the owner can close
// at any time, and which shows who is inside. So a paused guest holds a window only while it is inside a
// write. A reader finds the gate closed when it resumes, and discards what it read.

// barEvery paces the looks at a guest that is inside a write.
const barEvery = 5 * time.Millisecond

// writing closes the guest's gate, and reports whether it is inside a write. It needs the guest's lock.
func (a *attachment) writing() bool {
	mapper := a.guest.Links[0].Mapper()
	return mapper != nil && mapper.Bar(a.key).Writes()
}

func (a *attachment) gated() bool { return a.guest.Traits.HostLocal }

// bar takes a window that is being revoked from the gated guests that do not answer.
func (w *Window) bar() {
	s := w.table.Scheduler
	gone := func() bool { return !slices.ContainsFunc(w.attachments(), (*attachment).gated) }
	w.changed.Await(context.Background(), s, answerGrace, func() bool {
		return w.everyGuest(func(g *Guest) bool { return !g.Traits.HostLocal || g.diversions.paused })
	})
	for pause := time.Duration(0); !w.changed.Await(context.Background(), s, pause, gone); pause = barEvery {
		for _, a := range w.attachments() {
			a.with(func(g *Guest) {
				if a.gated() && !a.keyless && !a.writing() {
					g.diversions.paused = true
					a.detach(memory.Harmless)
				}
			})
		}
	}
}

// keyOf returns the key that a gate is for.
func keyOf(grants []wire.Grant) device.Key { return device.Key(grants[0].Key) }
