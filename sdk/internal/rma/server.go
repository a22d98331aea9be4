package rma

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Lender is a window or a large message, as the peer's Put and Get frames reach it. It is called under the peer's lock.
type Lender interface {
	// Lent returns its memory, and whether the peer may store there.
	Lent() (s memory.Segment, writable bool)
	// BeginCopy keeps the memory the lender's while it is copied under no lock. EndCopy follows, with the outcome.
	BeginCopy()
	EndCopy(err error)
}

// request is a Put or a Get of the peer's.
type request struct {
	serial wire.Serial
	source Source
	wire.Extent
	lender Lender // while it is copied
}

// server carries out the peer's served transfers.
type server struct {
	find func(Source) Lender // nil for what is gone, or is not the peer's to reach
	next wire.Serial
	// The requests that are not answered yet, and their bytes.
	owed, owedBytes int
	// gets, from first on, wait for the links to take more packets.
	gets  []request
	first int
	run   storedRun
}

// storedRun is the last Stored frame, which counts further Puts until its packet leaves.
type storedRun struct {
	body       []byte
	position   sequence.Number
	first, end wire.Serial
}

// Serve says how to find what the peer's Put and Get frames name.
func (m *Mover) Serve(find func(Source) Lender) { m.server.find = find }

// ReceiveFrame acts on a Put or a Get, or on the answer to one.
func (m *Mover) ReceiveFrame(f *wire.Frame) (err error) {
	if f.Type != wire.Put && f.Type != wire.Get {
		return m.receiveServed(f)
	}
	s := &m.server
	r, payload := request{serial: s.next, source: Source{Window: wire.WindowID(f.Word)}}, []byte(nil)
	if f.Type == wire.Put {
		r.Extent, payload, err = wire.ParsePut(f.Body)
	} else if r.Extent, err = wire.ParseGet(f.Body); f.Flags&wire.OfMessage != 0 {
		r.source = Source{Message: wire.MessageID(f.Word)}
	}
	if err != nil {
		return err
	}
	if s.next, s.owed, s.owedBytes = s.next+1, s.owed+1, s.owedBytes+r.Len; s.owed > wire.MaxServed || s.owedBytes > wire.MaxServedBytes {
		return errors.New("it has more reads and writes unanswered than are allowed")
	}
	switch {
	case f.Type == wire.Put:
		m.servePut(&r, payload)
	case len(s.gets) == 0 && !m.Backlogged():
		m.serveGet(&r)
	default:
		s.gets = append(s.gets, r)
	}
	return nil
}

// reach returns the memory of a request, or refuses that.
func (m *Mover) reach(r *request, stores bool) (local memory.Segment, ok bool) {
	if r.lender = m.server.find(r.source); r.lender == nil {
		m.refuse(r, &wire.Reply{Status: wire.NoWindow})
		return local, false
	}
	lent, writable := r.lender.Lent()
	if stores && !writable || !r.Within(int64(lent.Len())) {
		m.refuse(r, &wire.Reply{Status: wire.Denied})
		return local, false
	}
	return lent.Slice(int(r.Offset), r.Len), true
}

func (m *Mover) servePut(r *request, payload []byte) {
	switch local, ok := m.reach(r, true); {
	case !ok:
	case local.Slow() || m.stallsPeer(local):
		r.lender.BeginCopy()
		m.copyLater(local, true, errand{buffer: memory.CopyToHeap(payload), request: *r})
	default:
		_ = local.Store(payload) // only slow memory fails
		m.answerPut(r)
	}
}

func (m *Mover) serveGet(r *request) {
	switch local, ok := m.reach(r, false); {
	case !ok:
	case local.Slow() || m.stallsPeer(local):
		r.lender.BeginCopy()
		m.copyLater(local, false, errand{buffer: memory.QuickHeap(r.Len), request: *r})
	default:
		m.answerGet(r, local)
	}
}

// pumpGets serves those that have waited.
func (m *Mover) pumpGets() {
	s := &m.server
	for ; s.first < len(s.gets) && !m.Backlogged() && !m.Doomed(); s.first++ {
		r := s.gets[s.first]
		m.serveGet(&r)
	}
	if s.first > len(s.gets)/2 {
		s.gets, s.first = s.gets[:copy(s.gets, s.gets[s.first:])], 0
	}
}

func (m *Mover) requestCopied(r *request, c *memory.Copy) {
	r.lender.EndCopy(c.Err) // so that a message is withdrawn before its receive fails, and no other takes it
	switch {
	case c.Err != nil:
		m.refuse(r, &wire.Reply{Status: wire.Failed, Text: c.Err.Error()})
	case c.Stores:
		m.answerPut(r)
	default:
		m.answerGet(r, memory.OnHeap(c.Heap))
	}
}

func (s *server) answered(r *request) { s.owed, s.owedBytes = s.owed-1, s.owedBytes-r.Len }

func (m *Mover) refuse(r *request, reply *wire.Reply) {
	var body [wire.MaxControlBody]byte
	m.server.answered(r)
	m.Frame(wire.Refused, 0, uint64(r.serial), reply.Append(body[:0]))
}

func (m *Mover) answerPut(r *request) {
	m.server.answered(r)
	run := &m.server.run
	if run.body == nil || r.serial != run.end || m.Emitted(run.position) || m.Doomed() {
		run.body, run.first = m.Reserve(wire.Stored, 0, uint64(r.serial), wire.CountSize), r.serial
		run.position = m.Position()
	}
	run.end = r.serial + 1
	wire.AppendCount(run.body[:0], uint64(run.end-run.first))
}

// answerGet sends memory that is not slow.
func (m *Mover) answerGet(r *request, data memory.Segment) {
	m.server.answered(r)
	for at := 0; at < r.Len; {
		size := min(r.Len-at, m.Room())
		_ = data.Slice(at, size).Load(m.Reserve(wire.Got, 0, uint64(r.serial), size))
		at += size
	}
}
