package window

import (
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A guest has grants only for the links that served the window when it attached. It gets more when a
// link comes back, or when all those on the devices that the window is held to have failed.

// grants is what the owner knows of an attachment's, under the guest's lock.
type grants struct {
	keyed    bool         // it has any
	granted  wire.LinkSet // the links that it is sure to have one for
	widening bool         // more are on their way
}

// noteGrants follows an answer to Attach. A guest that has the window already keeps the grants that it had.
func (a *attachment) noteGrants(grants []wire.Grant) {
	if !a.keyed {
		a.keyed, a.granted = len(grants) > 0, wire.AllLinks
	}
	a.granted &= wire.Granted(grants)
	a.review()
}

func (a *attachment) replaceGrants(grants []wire.Grant) {
	a.granted = wire.Granted(grants)
	a.tellPermit(grants)
	a.review()
}

// linksToKeep never leaves out a link that stands, since writes on it may have yet to be read back.
func (a *attachment) linksToKeep() wire.LinkSet {
	return a.guest.linksFor(a.window) | a.granted&rma.LiveLinks(a.guest.Session)
}

// linksFor returns the links over which the guest is to reach a window.
func (g *Guest) linksFor(w *Window) wire.LinkSet {
	links := rma.LinksFor(g.Session, w.Memory)
	// A word's atomics are atomic only among themselves, so all of a node's go through one device.
	if w.Memory.Placement() != nil {
		if home := g.atomicsLink(); home != nil && home.Standing() {
			links |= 1 << home.Index
		}
	}
	return links
}

func (g *Guest) atomicsLink() *rail.Link {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	if i := g.table.atomicsFor(g); i < wire.AtomicsNone {
		return g.Links[i]
	}
	return nil
}

// ReviewGrants follows a change in the guest's links.
func (g *Guest) ReviewGrants() {
	if len(g.Links) > 1 {
		for _, a := range g.attachments() {
			a.review()
		}
	}
}

// lacksGrants reports whether the guest should have more than it has.
func (a *attachment) lacksGrants() bool {
	g := a.guest
	return g.Has(wire.Placing) && !g.Doomed() && !a.recalled && a.keyed && g.linksFor(a.window)&^a.granted != 0
}

func (a *attachment) review() {
	w, t := a.window, a.window.table
	if a.widening || len(a.guest.Links) == 1 || !a.lacksGrants() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.widening = w.state == open; a.widening {
		w.busy.Go(t.Scheduler, a.widen)
	}
}

// widen sends the grants. The caller holds no lock.
func (a *attachment) widen() {
	w, t := a.window, a.window.table
	// Grants end a suspension, so they must not cross a replacement of the keys.
	t.Scheduler.Lock(&w.rekeying)
	defer w.rekeying.Unlock()
	t.Scheduler.Lock(&w.keys)
	defer w.keys.Unlock()
	var links wire.LinkSet
	a.with(func(*Guest) { links = a.linksToKeep() })
	grants, err := w.exposure.Grant(nil, a.guest.Session, links)
	a.with(func(g *Guest) {
		a.widening = false
		switch {
		case err == nil:
			a.replaceGrants(grants)
		case a.granted&rma.LiveLinks(g.Session) == 0:
			a.recall(wire.Withdrawn) // its next Attach is told why
		}
	})
}
