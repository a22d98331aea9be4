package window

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This is an attached peer's side of what lostwriter.go does.

// permit is what a window's owner lets this node do for now.
type permit struct {
	writes     wire.Writes
	suspended  bool // its grants are about to be replaced
	suspension owed
	barred     list.List[*access]
}

// Barred implements [rma.Client].
func (a *access) Barred() bool {
	r := a.remote
	if r.writes == wire.WritesAllowed && !r.suspended {
		return false
	}
	stores := a.Kind == op.Write || a.Kind == op.Atomic && a.change.Op != Load
	switch {
	case stores && r.writes == wire.WritesRefused:
		a.End(session.ErrLostWriter)
	case stores || r.suspended:
		a.paused = a.Pause()
		r.barred.PushBack(&a.wait)
	default:
		return false
	}
	return true
}

// ReceivePermit takes an Access frame.
func (rs *Remotes) ReceivePermit(window wire.WindowID, body []byte) error {
	var permit wire.Permit
	if err := permit.Parse(body); err != nil {
		return err
	}
	r := rs.byID[window]
	if r == nil {
		return nil // it is revoked already
	}
	if r.writes = permit.Writes; len(permit.Grants) > 0 {
		if len(permit.Grants) != len(r.target.Grants) {
			return errors.New("it described a window with the wrong number of links")
		}
		r.target.Grants, r.suspended = permit.Grants, false
	}
	for range r.barred.Len() {
		if a, ok := r.barred.Pop(); ok && a.paused {
			a.Resume()
		} else if ok {
			a.Start()
		}
	}
	rs.ReviewRoutes()
	return nil
}

// ServeSuspend stops using a window's keys.
func (rs *Remotes) ServeSuspend(id wire.RequestID, window wire.WindowID) {
	r := rs.byID[window]
	if r == nil || r.suspension.open {
		rs.AnswerStatus(id, wire.OK)
		return
	}
	r.suspended, r.suspension = true, owed{id, true}
	rs.Realize()
	r.answerSuspend()
}

// ChunkEnded implements [rma.Client].
func (a *access) ChunkEnded() {
	if a.remote.suspension.open {
		a.remote.answerSuspend()
	}
}

// answerSuspend tells the owner once no link that is up carries a chunk.
func (r *Remote) answerSuspend() {
	if !slices.ContainsFunc(r.accesses.Values(), (*access).InFlight) {
		r.suspension.answer(r.Peer.Session)
	}
}
