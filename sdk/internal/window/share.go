package window

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// serveShare gives a guest the handle of a window in GPU memory. That opens the whole allocation, to read
// and write, so it goes only over a device whose peers are processes of this user on this host.
func (g *Guest) serveShare(a *attachment, id wire.RequestID) {
	w := a.window
	if !g.Traits.HostLocal {
		g.AnswerStatus(id, wire.Denied)
		return
	}
	w.busy.Go(g.table.Scheduler, func() {
		handle, offset, err := w.Memory.Share()
		g.Lock()
		defer g.UnlockAndPost()
		switch {
		case !a.stands():
			g.AnswerStatus(id, wire.NoWindow)
		case err != nil:
			g.AnswerError(id, err)
		default:
			a.shared = true
			g.Answer(id, &wire.Reply{Value: uint64(offset), Grants: wire.HandleGrants(handle)})
		}
	})
}

// handleHazard returns what a guest can still do by its handle as its attachment ends. Nothing can
// take that away from one that has neither given the window up nor gone.
func (a *attachment) handleHazard() memory.Hazard {
	if g := a.guest; a.shared && !a.draining.Linked() && !g.Fate.Gone() {
		g.keepsHandle = true
		return memory.Active
	}
	return memory.Harmless
}

// KeepsHandle reports whether a peer that has ended may have GPU memory of this node's mapped for as long as it lives.
func (g *Guest) KeepsHandle() bool { return g.keepsHandle }

// receiveHandle ends an Attach once the window's GPU memory is mapped here, or cannot be.
func (a *attaching) receiveHandle(reply *wire.Reply) {
	r, err := a.remote, a.remote.revoked // whose owner may have freed the memory since it answered
	if err == nil {
		err = r.target.TakeHandle(reply)
	}
	if err != nil || !r.target.Imported() {
		a.End(err)
		return
	}
	r.remapping++
	a.Hold()
	r.Peer.MapHandle(&r.target, func() {
		r.remapping--
		a.End(nil)
		a.LetGo()
		r.release()
	})
}

// unmap closes the window's GPU memory here, before its owner hears that it may free that.
func (r *Remote) unmap() {
	rs, imported := r.Peer, r.target.TakeImport()
	r.remapping++
	rs.Common.Scheduler.Go(func() {
		imported.Close()
		rs.Lock()
		defer rs.UnlockAndPost()
		if r.remapping--; rs.Err() == nil {
			r.release()
		}
	})
}
