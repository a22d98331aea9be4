package peer

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Receive implements [rail.Peer].
func (p *Peer) Receive(l *rail.Link, h *wire.Header, body []byte) bool {
	if h.Conn != p.ID || p.Err() != nil || p.Foreign() {
		return false
	}
	if err := p.receive(l, h, body); err != nil {
		p.End(fmt.Errorf("%w: it broke the protocol: %w", op.ErrPeerLost, err))
	}
	return true
}

func (p *Peer) receive(l *rail.Link, h *wire.Header, body []byte) error {
	if h.Kind == wire.Welcome {
		return p.receiveWelcome(body)
	}
	if p.Terms.Conn == 0 {
		return nil // it overtook the welcome, and will be sent again
	}
	first := !l.Heard
	if first && l.Reopened() && l.State() != rail.Up {
		return nil // it is of an earlier life, or will be sent again
	}
	if p.ReceiveHeader(l, h); first {
		if l.Reopened() {
			p.readmit(l)
		}
		p.linksChanged()
	}
	switch p.Messages.Refund(h.Freed); h.Kind {
	case wire.Bye:
		p.receiveBye(h)
	case wire.Data:
		return p.ReceiveData(l, h.Seq, body)
	}
	return nil
}

// ReceiveRun implements [session.Life].
func (p *Peer) ReceiveRun(frames []byte) []byte { return p.Messages.ServeRun(frames) }

// ReceiveFrame implements [session.Life].
func (p *Peer) ReceiveFrame(f *wire.Frame) error {
	switch f.Type {
	case wire.Put, wire.Get, wire.Stored, wire.Got, wire.Refused:
		return p.Mover.ReceiveFrame(f)
	case wire.Extents, wire.Return:
		return p.Mover.ReceiveOfLoan(f)
	case wire.Widen:
		return p.ReceiveWiden(f.Word)
	case wire.Ask:
		return p.serve(wire.RequestID(f.Word), f.Body)
	case wire.Answer:
		return p.ReceiveAnswer(wire.RequestID(f.Word), f.Body, p.noteAnswer)
	case wire.Access:
		return p.Remotes.ReceivePermit(wire.WindowID(f.Word), f.Body)
	case wire.Detach:
		return p.Guest.ReceiveDetach(wire.WindowID(f.Word), f.Body)
	case wire.Moved:
		return p.Mover.ReceiveReport(f.Word, f.Body)
	case wire.Verify:
		p.Mover.ReceiveVerify(f.Word != 0)
	case wire.Origin:
		if f.Word>>16 >= uint64(len(p.Links)) {
			return errors.New("it described a link that does not exist")
		}
		p.Links[f.Word>>16].ClaimOrigin(uint16(f.Word))
	case wire.LinkDown:
		if f.Word >= uint64(len(p.Links)) {
			return errors.New("it gave up a link that does not exist")
		}
		p.Links[f.Word].Fail(errors.New("the peer gave it up"))
	case wire.Reopen:
		return p.receiveReopen(f.Word, f.Body)
	default:
		return p.Messages.ReceiveFrame(f)
	}
	return nil
}

func (p *Peer) noteAnswer(asked session.Asked, reply *wire.Reply) error {
	switch {
	case asked.Verb == wire.Attach && reply.Status == wire.OK:
		return p.Remotes.NoteAttachment(asked, reply)
	case asked.Verb == wire.Revoke || asked.Verb == wire.Suspend:
		p.Guest.NoteAnswer(asked.Verb, asked.Window)
	}
	return nil
}

// serve acts on a request of the peer's.
func (p *Peer) serve(id wire.RequestID, body []byte) error {
	r := &p.request
	if err := p.ReceiveRequest(r, body); err != nil {
		return err
	}
	switch r.Verb {
	case wire.Echo:
		p.serveEcho(id, wire.ConnID(r.Args[0]))
	case wire.Revoke:
		p.Remotes.ServeRevoke(id, r.Window, wire.Reason(r.Args[0]))
	case wire.Suspend:
		p.Remotes.ServeSuspend(id, r.Window)
	case wire.Confirm:
		p.Guest.ServeConfirm(id, r.Window)
	case wire.Borrow, wire.Fill, wire.Drain:
		return p.Mover.ServeLoan(id, r)
	default:
		p.Guest.Serve(id, r)
	}
	return nil
}

// lender returns the memory of this node's that a served transfer of the peer's names, or nil.
func (p *Peer) lender(source rma.Source) rma.Lender {
	if source.Message != 0 {
		return p.Messages.Lender(source.Message)
	}
	return p.Guest.Lender(source.Window)
}

// serveEcho first ends another connection to the peer's node, if that names one which it has given up.
func (p *Peer) serveEcho(id wire.RequestID, givenUp wire.ConnID) {
	old, node := p.table.Find(givenUp), p.Terms.Incarnation
	if old == nil || old == p {
		p.AnswerStatus(id, wire.OK)
		return
	}
	old.Hand(func() {
		if old.Terms.Incarnation == node {
			old.End(errExpelled)
		}
		p.Hand(func() { p.AnswerStatus(id, wire.OK) })
	})
}
