package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// request is a question that the peer has yet to answer. It outlives a
// cancelled op, since the answer still comes. All here needs Node.mu.
type request struct {
	verb   wire.Verb // zero if the slot is free
	window wire.WindowID
	secret wire.Secret
	op     *op
}

// ask sends the op's request, or queues it if too many are unanswered.
func (o *op) ask() {
	p := o.peer
	var id wire.RequestID
	if last := len(p.freeRequests) - 1; last >= 0 {
		id, p.freeRequests = p.freeRequests[last], p.freeRequests[:last]
	} else if id = wire.RequestID(len(p.requests)); id < wire.MaxRequests {
		p.requests = append(p.requests, request{})
	} else {
		p.unasked.PushBack(&o.turn)
		return
	}
	r := &o.request
	p.requests[id] = request{verb: r.Verb, window: r.Window, secret: wire.Secret{r.Args[0], r.Args[1]}, op: o}
	o.slot = int(id) + 1
	var body [wire.MaxControlBody]byte
	p.frame(wire.Ask, 0, uint64(id), r.Append(body[:0]))
}

// askUnwatched sends a request of the node's own, whose answer no caller waits for.
func (p *Peer) askUnwatched(r wire.Request) {
	o := p.node.newOp(&Op{kind: opRevoke, node: p.node, peer: p})
	o.request = r
	o.begin(&prepared{})
}

func (p *Peer) receiveAnswer(id wire.RequestID, body []byte) error {
	var reply wire.Reply
	if err := reply.Parse(body); err != nil {
		return err
	}
	if id >= wire.RequestID(len(p.requests)) || p.requests[id].verb == 0 {
		return errors.New("it answered a request that was not made")
	}
	r := p.requests[id]
	if r.verb == wire.Attach && reply.Status == wire.OK {
		if err := p.receiveAttachment(&r, &reply); err != nil {
			return err
		}
	}
	if r.verb == wire.Revoke {
		p.undivert(r.window)
	}
	if w := p.node.windows[r.window]; r.verb == wire.Revoke && w != nil {
		w.receiveDrained(p)
	} else if r.verb == wire.Suspend && w != nil {
		delete(w.unsuspended, p)
	}
	p.requests[id], p.freeRequests = request{}, append(p.freeRequests, id)
	if o := r.op; o != nil {
		switch o.slot = 0; {
		case o.doubt != nil:
			o.end(o.doubt)
		case r.verb == wire.Confirm:
			o.receiveConfirmation(replyError(&reply))
		default:
			o.value, o.posted = reply.Value, o.posted || reply.Status == wire.Failed
			o.end(replyError(&reply))
		}
	}
	if next, ok := p.unasked.Pop(); ok {
		next.ask()
	}
	return nil
}

func replyError(reply *wire.Reply) error {
	switch reply.Status {
	case wire.OK:
		return nil
	case wire.NoWindow:
		return ErrRevoked
	case wire.Denied:
		return fmt.Errorf("%w: the window's owner refused it", ErrOutOfRange)
	case wire.Quarantined:
		return errLostWriter
	case wire.Full:
		return fmt.Errorf("the window holds %d different notices that nobody has taken, and takes no more", maxNotices)
	}
	return fmt.Errorf("the window's owner reports %q", reply.Text)
}

// serve acts on a peer's request. It answers now, or leaves that to a goroutine.
func (p *Peer) serve(id wire.RequestID, body []byte) error {
	var r wire.Request
	if err := r.Parse(body); err != nil {
		return err
	}
	if p.serving++; p.serving > wire.MaxRequests {
		return errors.New("it has more requests unanswered than are allowed")
	}
	w := p.node.windows[r.Window]
	_, attached := p.attached[w]
	switch {
	case r.Verb == wire.Echo:
		p.forget(wire.ConnID(r.Args[0]))
		p.answer(id, &wire.Reply{})
	case r.Verb == wire.Revoke:
		p.serveRevoke(id, r.Window, wire.Reason(r.Args[0]))
	case r.Verb == wire.Suspend:
		p.serveSuspend(id, r.Window)
	case r.Verb == wire.Confirm:
		p.answer(id, p.serveConfirm(&r))
	case r.Verb == wire.Attach && w != nil && !w.revoking && w.secret.Equal(wire.Secret{r.Args[0], r.Args[1]}):
		w.serveAttach(p, id)
	case r.Verb == wire.Attach || !attached:
		p.answer(id, &wire.Reply{Status: wire.NoWindow})
	default:
		w.serve(p, id, &r)
	}
	return nil
}

// serve acts on a request of an attached peer's.
func (w *Window) serve(p *Peer, id wire.RequestID, r *wire.Request) {
	switch err := w.region.claim.Intact(); {
	case err != nil:
		p.answer(id, failedReply(err))
	case r.Verb == wire.Notify:
		p.answer(id, &wire.Reply{Status: w.serveNotify(Notice(r.Args[0]))})
	case r.Verb == wire.Flush:
		w.serveFlush(p, id, int64(r.Args[0]), int64(r.Args[1]))
	default:
		reply := w.serveAtomic(r)
		p.answer(id, &reply)
	}
}

func (p *Peer) answer(id wire.RequestID, reply *wire.Reply) {
	p.serving--
	var body [wire.MaxControlBody]byte
	p.frame(wire.Answer, 0, uint64(id), reply.Append(body[:0]))
}

func failedReply(err error) *wire.Reply { return &wire.Reply{Status: wire.Failed, Text: err.Error()} }
