package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This is an attached peer's side of what lostwriter.go does. All here needs Node.mu.

var errLostWriter = fmt.Errorf("%w: the window's owner has lost a writer whose bytes may yet land, and cannot stop them on this endpoint; "+
	`on tcp and verbs, endpoint = "auto" has no such limit`, ErrQuarantined)

// permit is what a window's owner lets this node do for now.
type permit struct {
	writes    wire.Writes
	suspended bool // its grants are about to be replaced
	// suspension is the owner's request for that, while unanswered says so.
	suspension wire.RequestID
	unanswered bool
	barred     list.List[*op]
}

// bars reports whether an operation may not go on, and then has it wait or fail.
func (r *Remote) bars(o *op) bool {
	if r == nil || r.writes == wire.WritesAllowed && !r.suspended {
		return false
	}
	stores := o.kind == OpWrite || o.kind == OpAtomic && changeOf(&o.request.Args).op != AtomicLoad
	switch {
	case stores && r.writes == wire.WritesRefused:
		o.end(errLostWriter)
	case stores || r.suspended:
		o.turn.Unlink()
		r.barred.PushBack(&o.turn)
	default:
		return false
	}
	return true
}

func (p *Peer) receivePermit(window wire.WindowID, body []byte) error {
	var permit wire.Permit
	if err := permit.Parse(body); err != nil {
		return err
	}
	r := p.remotes[window]
	if r == nil {
		return nil // it is revoked already
	}
	if r.writes = permit.Writes; len(permit.Grants) > 0 {
		if len(permit.Grants) != len(r.grants) {
			return errors.New("it described a window with the wrong number of links")
		}
		copy(r.grants, permit.Grants) // operations under way share the slice
		r.suspended = false
	}
	for range r.barred.Len() {
		if o, ok := r.barred.Pop(); ok && (o.grants == nil || o.kind == OpAtomic) {
			o.start()
		} else if ok {
			p.transfers.PushBack(&o.turn)
		}
	}
	p.pump()
	return nil
}

func (p *Peer) serveSuspend(id wire.RequestID, window wire.WindowID) {
	r := p.remotes[window]
	if r == nil || r.unanswered {
		p.answer(id, &wire.Reply{})
		return
	}
	r.suspended, r.unanswered, r.suspension = true, true, id
	r.answerSuspend()
}

// answerSuspend tells the owner, if it asked, once no link that is up carries a chunk.
func (r *Remote) answerSuspend() {
	if r == nil || !r.unanswered {
		return
	}
	for o := r.ops.Front(); o != nil; o = o.Next() {
		for ch := o.Value.chunks.Front(); ch != nil; ch = ch.Next() {
			if ch.Value.moving && !ch.Value.orphan {
				return
			}
		}
	}
	r.unanswered = false
	r.peer.answer(r.suspension, &wire.Reply{})
}
