package session

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// MaxNotices bounds the different values that a window keeps untaken.
const MaxNotices = 1 << 20

// ErrLostWriter is what the status Quarantined stands for.
var ErrLostWriter = fmt.Errorf("%w: the window's owner has lost a writer whose bytes may yet land, and cannot stop them on this endpoint; "+
	`on tcp and verbs, endpoint = "auto" has no such limit`, op.ErrQuarantined)

// Asker waits for an answer.
type Asker interface{ Answered(reply *wire.Reply) }

// Request is a question for the peer. Its asker embeds it.
type Request struct {
	wire.Request
	// Asker is nil for a question of the node's own, which no caller waits for.
	Asker Asker
	slot  int // its id plus one, once it is sent
	turn  list.Link[*Request]
}

// Sent reports whether the question has gone out, and is unanswered.
func (r *Request) Sent() bool { return r.slot != 0 }

// Queued reports whether it waits for others to be answered.
func (r *Request) Queued() bool { return r.turn.Linked() }

// Asked is a question that the peer has yet to answer. It outlives a cancelled asker, since the answer still comes.
type Asked struct {
	Verb   wire.Verb // zero if the slot is free
	Window wire.WindowID
	Secret wire.Secret
	// Request is nil once it is cancelled.
	Request *Request
}

type requests struct {
	asked     []Asked
	free      []wire.RequestID
	unasked   list.List[*Request]
	unwatched int // of those two, the ones with no asker
	serving   int // the peer's that are not answered yet
	reply     wire.Reply
}

// Ask sends a request, or queues it if too many are unanswered.
func (s *Session) Ask(r *Request) {
	var id wire.RequestID
	if last := len(s.free) - 1; last >= 0 {
		id, s.free = s.free[last], s.free[:last]
	} else if id = wire.RequestID(len(s.asked)); id < wire.MaxRequests {
		s.asked = append(s.asked, Asked{})
	} else {
		r.turn.Value = r
		s.unasked.PushBack(&r.turn)
		return
	}
	s.asked[id], r.slot = Asked{r.Verb, r.Window, wire.Secret{r.Args[0], r.Args[1]}, r}, int(id)+1
	var body [wire.MaxControlBody]byte
	s.Frame(wire.Ask, 0, uint64(id), r.Append(body[:0]))
}

// AskUnwatched sends a request of the node's own.
func (s *Session) AskUnwatched(r wire.Request) {
	if s.Err() == nil {
		s.unwatched++
		s.Ask(&Request{Request: r})
	}
}

// Cancel has the answer to a request go to nobody, and reports whether that had been sent.
func (s *Session) Cancel(r *Request) (sent bool) {
	r.turn.Unlink()
	if sent = r.Sent(); sent {
		s.asked[r.slot-1].Request, r.slot = nil, 0
	}
	return sent
}

// Settled reports whether neither side waits for an answer that no operation stands for.
func (s *Session) Settled() bool { return s.unwatched+s.serving == 0 }

// ReceiveAnswer shows an answer to note, and then gives it to its asker.
func (s *Session) ReceiveAnswer(id wire.RequestID, body []byte, note func(Asked, *wire.Reply) error) error {
	reply := &s.reply
	*reply = wire.Reply{}
	if err := reply.Parse(body); err != nil {
		return err
	}
	if id >= wire.RequestID(len(s.asked)) || s.asked[id].Verb == 0 {
		return errors.New("it answered a request that was not made")
	}
	if err := note(s.asked[id], reply); err != nil {
		return err
	}
	r := s.asked[id].Request
	s.asked[id], s.free = Asked{}, append(s.free, id)
	if next, ok := s.unasked.Pop(); ok {
		s.Ask(next)
	}
	if r == nil {
		return nil
	}
	if r.slot = 0; r.Asker == nil {
		s.unwatched--
	} else {
		r.Asker.Answered(reply)
	}
	return nil
}

// ReplyError returns what an answer means to its caller.
func ReplyError(reply *wire.Reply) error {
	switch reply.Status {
	case wire.OK:
		return nil
	case wire.NoWindow:
		return op.ErrRevoked
	case wire.Denied:
		return fmt.Errorf("%w: the window's owner refused it", op.ErrOutOfRange)
	case wire.Quarantined:
		return ErrLostWriter
	case wire.Full:
		return fmt.Errorf("the window holds %d different notices that nobody has taken, and takes no more", MaxNotices)
	}
	return fmt.Errorf("the window's owner reports %q", reply.Text)
}

// ReceiveRequest parses one of the peer's, which must then be answered, now or later.
func (s *Session) ReceiveRequest(r *wire.Request, body []byte) error {
	if err := r.Parse(body); err != nil {
		return err
	}
	if s.serving++; s.serving > wire.MaxRequests {
		return errors.New("it has more requests unanswered than are allowed")
	}
	return nil
}

// Answer ends a request of the peer's.
func (s *Session) Answer(id wire.RequestID, reply *wire.Reply) {
	s.serving--
	var body [wire.MaxControlBody]byte
	s.Frame(wire.Answer, 0, uint64(id), reply.Append(body[:0]))
}

// AnswerStatus is Answer with nothing but a status.
func (s *Session) AnswerStatus(id wire.RequestID, status wire.Status) {
	s.Answer(id, &wire.Reply{Status: status})
}

// AnswerError is Answer with OK for nil, and otherwise with the error's text.
func (s *Session) AnswerError(id wire.RequestID, err error) {
	if err == nil {
		s.AnswerStatus(id, wire.OK)
	} else {
		s.Answer(id, &wire.Reply{Status: wire.Failed, Text: err.Error()})
	}
}
