package rma

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/flow"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A served transfer is cut into pieces, each a Put or a Get frame that the owner's node carries
// out. Pieces that wait together share packets. This is the side that asks; server.go answers.

// piece is one frame's worth of a served transfer. It holds that, unless it is a read which has ended.
type piece struct {
	transfer *Transfer
	stretch  *stretch // of a read that is staged
	local    int      // its offset in that, or else in the transfer's memory
	left     int      // bytes that the owner has yet to answer for
	after    int      // bytes of the whole that follow those
	writes   bool
	timed    bool // for the flow
}

// pieces is the served transfers toward one peer.
type pieces struct {
	turns list.List[*Transfer] // with pieces yet to issue
	// ring has the pieces from oldest to next, by their serials. Its length is a power of two.
	ring         []piece
	oldest, next wire.Serial
	loading      int // pieces that have no serial yet, since the copier is reading their bytes
	bytes        int // of all those, and of those that the copier is storing
	flow         flow.Window
}

func (p *pieces) at(serial wire.Serial) *piece { return &p.ring[serial&wire.Serial(len(p.ring)-1)] }

func (p *pieces) count() int { return int(p.next-p.oldest) + p.loading }

func (p *pieces) hasRoom(t *Transfer) bool {
	count := p.count()
	return count+p.bytes == 0 || count < wire.MaxServed && p.bytes <= wire.MaxServedBytes-wire.MaxBody && (t.unpaced() || p.flow.Open(p.bytes))
}

// add numbers the piece that has just been framed.
func (p *pieces) add(pc *piece) {
	if int(p.next-p.oldest) == len(p.ring) {
		old := *p
		p.ring = make([]piece, max(2*len(p.ring), 16))
		for serial := p.oldest; serial < p.next; serial++ {
			*p.at(serial) = *old.at(serial)
		}
	}
	t := pc.transfer
	if t.Affect(op.Partial); t.endSerial == 0 {
		t.firstSerial = p.next
	}
	*p.at(p.next) = *pc
	p.next++
	t.endSerial = p.next
}

// unanswered returns the piece with this serial, or nil.
func (p *pieces) unanswered(serial wire.Serial) *piece {
	if serial < p.oldest || serial >= p.next || p.at(serial).left == 0 {
		return nil
	}
	return p.at(serial)
}

// pumpFrames goes on with what waited for the links to take more packets.
func (m *Mover) pumpFrames() {
	m.pumpGets()
	m.pumpPieces()
}

// pumpPieces issues pieces for as long as there is room. They are framed no faster than the
// links take packets, so that their bytes are still in the cache then.
func (m *Mover) pumpPieces() {
	for p := &m.pieces; p.turns.Len() > 0 && p.hasRoom(p.turns.Front().Value) && !m.Backlogged() && !m.Doomed(); {
		if t := p.turns.Front().Value; !t.client.Barred() && !t.starves() {
			t.issuePiece()
		}
	}
}

func (t *Transfer) issuePiece() {
	m, writes, slow := t.Mover, t.Kind == op.Write, t.Local.Slow() && t.staging == nil
	p := &m.pieces
	most := wire.MaxBody
	if !t.unpaced() {
		most = min(most, p.flow.Chunk())
	}
	if writes && slow {
		most = min(most, m.LongestBody()-wire.PutPrefix)
	} else if writes {
		most = min(most, m.Room()-wire.PutPrefix)
	}
	page, st := t.advance(most)
	if t.turn.Unlink(); t.issued < t.Total {
		p.turns.PushBack(&t.turn)
	}
	pc := piece{transfer: t, local: page.Local, left: page.Len, after: t.Total - t.issued + t.Following, writes: writes}
	if pc.timed = p.flow.Post(false, p.bytes == 0); pc.timed {
		p.flow.Start(m.Common.Scheduler.Now(), page.Len, p.bytes)
	}
	p.bytes += page.Len
	t.Hold()
	switch local := t.memoryOf(st).Slice(page.Local, page.Len); {
	case !writes:
		pc.stretch = st
		word, flags := uint64(t.Target.Source.Window), wire.FrameFlags(0)
		if t.Kind == op.Recv {
			word, flags = uint64(t.Target.Source.Message), wire.OfMessage
		}
		wire.AppendGet(m.Reserve(wire.Get, flags, word, wire.GetSize)[:0], wire.Extent{Offset: page.Remote, Len: page.Len})
		p.add(&pc)
	case slow:
		p.loading++
		t.copies++
		m.copyLater(local, false, errand{buffer: memory.QuickHeap(page.Len), piece: pc, offset: page.Remote, sum: t.Sum})
	default:
		payload := m.put(&pc, page.Remote)
		if _ = local.Load(payload); t.Sum { // only slow memory fails
			t.CRC ^= checksum.Share(payload, pc.after)
		}
		st.partEnded()
	}
}

// put frames a piece of a write, and returns the place for its bytes.
func (m *Mover) put(pc *piece, offset int64) []byte {
	body := m.Reserve(wire.Put, 0, uint64(pc.transfer.Target.Source.Window), wire.PutPrefix+pc.left)
	m.pieces.add(pc)
	return body[len(wire.AppendPut(body[:0], offset)):]
}

// pieceCopied follows the loading of a write's bytes, or the storing of a read's.
func (m *Mover) pieceCopied(e *errand, c *memory.Copy) {
	p, t := &m.pieces, e.piece.transfer
	t.copies--
	if t.CRC ^= e.share; c.Err != nil {
		t.End(c.Err)
	}
	if !c.Stores {
		if p.loading--; !t.Ended() {
			copy(m.put(&e.piece, e.offset), c.Heap)
			return
		}
		if e.piece.timed {
			p.flow.Abandon()
		}
	}
	p.bytes -= len(c.Heap)
	t.holdEnded()
}

var errNotAsked = errors.New("it answered for bytes that it was not asked to move")

// receiveServed acts on a Stored, Got or Refused frame.
func (m *Mover) receiveServed(f *wire.Frame) (err error) {
	switch serial := wire.Serial(f.Word); f.Type {
	case wire.Stored:
		err = m.receiveStored(serial, f.Body)
	case wire.Got:
		err = m.receiveGot(serial, f.Body)
	default:
		err = m.receiveRefusal(serial, f.Body)
	}
	m.pumpPieces()
	return err
}

func (m *Mover) receiveStored(serial wire.Serial, body []byte) error {
	count, err := wire.ParseCount(body)
	for ; count > 0 && m.Err() == nil; count, serial = count-1, serial+1 {
		pc := m.pieces.unanswered(serial)
		if pc == nil || !pc.writes {
			return errNotAsked
		}
		m.moved.written += uint64(pc.left)
		m.Inlet.Rail.CountServed(pc.left)
		m.finishPiece(pc, nil)
	}
	return err
}

// receiveGot takes the next bytes of a piece, which may come in several frames.
func (m *Mover) receiveGot(serial wire.Serial, data []byte) error {
	p, size := &m.pieces, len(data)
	pc := p.unanswered(serial)
	if pc == nil || pc.writes || size == 0 || size > pc.left {
		return errNotAsked
	}
	if t := pc.transfer; t != nil {
		local, after := t.memoryOf(pc.stretch).Slice(pc.local, size), pc.after+pc.left-size
		if local.Slow() {
			t.Hold()
			t.copies++
			p.bytes += size
			m.copyLater(local, true, errand{buffer: memory.CopyToHeap(data), piece: piece{transfer: t, after: after}, sum: t.Sum})
		} else if _ = local.Store(data); t.Sum { // only slow memory fails
			t.CRC ^= checksum.Share(data, after)
		}
		if m.Inlet.Rail.CountServed(size); t.Kind == op.Read {
			m.moved.read += uint64(size)
		}
	}
	if size == pc.left {
		m.finishPiece(pc, nil)
	} else {
		pc.local, pc.left, p.bytes = pc.local+size, pc.left-size, p.bytes-size
	}
	return nil
}

func (m *Mover) receiveRefusal(serial wire.Serial, body []byte) error {
	reply, err := wire.ParseRefusal(body)
	pc := m.pieces.unanswered(serial)
	if err == nil && pc == nil {
		err = errNotAsked
	}
	if err == nil {
		m.finishPiece(pc, session.ReplyError(&reply))
	}
	return err
}

// finishPiece forgets a piece, and fails its transfer if there is an error.
func (m *Mover) finishPiece(pc *piece, err error) {
	p, t, st := &m.pieces, pc.transfer, pc.stretch
	if pc.timed && err == nil {
		p.flow.Landed(m.Common.Scheduler.Now())
	} else if pc.timed {
		p.flow.Abandon()
	}
	p.bytes -= pc.left
	for *pc = (piece{}); p.oldest < p.next && p.at(p.oldest).left == 0; {
		p.oldest++
	}
	if t == nil {
		return
	}
	if err != nil {
		t.End(err)
	}
	st.partEnded()
	t.holdEnded()
}

// dropPieces lets go of those of a read that has ended, whose bytes are thrown away when they come.
// A write's stay, since until they are answered they could land over a later one's.
func (t *Transfer) dropPieces() {
	p := &t.Mover.pieces
	for serial := max(t.firstSerial, p.oldest); t.Kind != op.Write && serial < t.endSerial; serial++ {
		if pc := p.at(serial); pc.transfer == t {
			pc.transfer = nil
			pc.stretch.partEnded()
			t.LetGo()
		}
	}
}

// DropServed gives up the served transfers, in both directions, of a peer whose operations have all ended.
func (m *Mover) DropServed() {
	for p := &m.pieces; p.oldest < p.next; {
		m.finishPiece(p.at(p.oldest), m.Err())
	}
	m.pieces.ring, m.server.gets, m.server.first = nil, nil, 0
	m.dropLegs()
	m.dropCopies()
}
