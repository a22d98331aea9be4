package rma

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// Client is the operation that embeds a Transfer.
type Client interface {
	op.Behaviour
	// Barred reports whether it may not go on now. It has then paused the transfer, or ended.
	Barred() bool
	// ChunkEnded follows the end of each chunk's post, and Transferred that of the last.
	ChunkEnded()
	Transferred()
}

// Plan is what a transfer is to do, beside its Op's Kind, Local and Total.
type Plan struct {
	Target *Target
	// Pages, unless nil, stand in for Offset.
	Offset int64
	Pages  []op.Page
	// Sum asks for the CRC, of a whole in which Following more bytes come after this one's.
	Sum       bool
	Following int
	// Notifies says that a notice will follow, which must overtake no write.
	Notifies bool
	// After, unless nil, is work on a GPU that comes first. The transfer takes it over.
	After *memory.Barrier
}

// cursor is how far a transfer has come.
type cursor struct {
	issued     int
	pages      PageCursor
	path       path
	doubt      error // reported if the peer turns out to be alive
	atomic     device.Atomic
	atomicLink uint8
	// Its pieces have serials from firstSerial up to endSerial, and the copier has so many copies.
	firstSerial, endSerial wire.Serial
	copies                 int
	// staging is set if its memory is a GPU's, and goes through bounce buffers. stopWaiting ends the wait for After.
	staging     *staging
	stopWaiting context.CancelFunc
}

// Transfer is an operation that moves bytes by RMA.
type Transfer struct {
	op.Op
	Plan
	cursor
	Mover *Mover

	client  Client
	request session.Request
	words   device.AtomicWords
	turn    list.Link[*Transfer]
	chunks  list.List[*chunk]
}

// Init readies one that has just been allocated.
func (t *Transfer) Init(c Client) {
	t.Op.Init(c)
	t.client, t.turn.Value, t.request.Asker = c, t, t
}

// Reset clears it for reuse.
func (t *Transfer) Reset() { t.Plan, t.cursor = Plan{}, cursor{} }

// Move starts to move the bytes.
func (t *Transfer) Move() {
	switch {
	case t.After != nil:
		t.awaitBarrier()
	case t.client.Barred():
	case t.Kind == op.Write && len(t.Target.tainted) > 0 && t.tainted():
		t.End(t.Mover.taintError())
	case t.moveAtOnce():
	case t.mayMap():
		t.moveMapped()
	default:
		m := t.Mover
		t.Hold()
		if t.Notifies {
			t.quiesceEarlier()
		}
		if t.Total > 0 && !t.Ended() && t.doubt == nil {
			t.path = t.choosePath()
			t.takePath()
		}
		t.holdEnded()
		m.Pump()
	}
}

// moveAtOnce posts a small transfer as one chunk, with no turn taken, if nothing waits and its
// peer's one link has room. It reports whether it did.
func (t *Transfer) moveAtOnce() bool {
	m := t.Mover
	l := m.Links[0]
	if len(m.Links) > 1 || m.transfers.Len()+m.reroutes.Len() > 0 || t.Pages != nil || t.Sum || t.Notifies || l.Rail.Paced || t.Local.Slow() ||
		!l.Usable() || !l.HasRoom() || !m.isOneChunk(l, t.Kind, t.Total) || !knows(l.Rail, t.Local.Region()) || t.choosePath() != byRMA {
		return false
	}
	ch := t.newChunk(verbOf(t.Kind))
	ch.post.Local, ch.offset, t.issued = t.Local.Slice(0, t.Total), t.Offset, t.Total
	ch.send(l)
	return true
}

// isOneChunk reports whether a transfer on a link that is not paced needs no cutting, and no probe.
func (m *Mover) isOneChunk(l *rail.Link, kind op.Kind, size int) bool {
	return size > 0 && size < probedRead && size <= m.chunkSize && (kind == op.Write || l.Rail.LargestRead(size) == size)
}

// MoveAtomic starts a device's atomic on the word at Offset, over the one link that may carry it.
// What it finds will be the Op's Value.
func (t *Transfer) MoveAtomic(link uint8, a device.Atomic, operand, expected uint64) {
	t.atomic, t.atomicLink = a, link
	t.words.Prepare(operand, expected)
	t.Resume()
	t.Mover.Pump()
}

// Pause takes it out of turn, and reports whether it had one.
func (t *Transfer) Pause() bool {
	linked := t.turn.Linked()
	t.turn.Unlink()
	return linked
}

// Resume gives it a turn. Pump afterwards.
func (t *Transfer) Resume() {
	switch m := t.Mover; t.path {
	case byOwner:
		m.pieces.turns.PushBack(&t.turn)
	case byLoan:
		m.borrower.turns.PushBack(&t.turn)
	default:
		m.transfers.PushBack(&t.turn)
	}
}

// Waiting reports whether some of it has yet to leave.
func (t *Transfer) Waiting() bool {
	return t.turn.Linked() || t.request.Queued() || t.Deferred() || t.stopWaiting != nil || t.staging != nil && t.staging.starved
}

// InFlight reports whether a link that is up carries a chunk of it.
func (t *Transfer) InFlight() bool {
	return slices.ContainsFunc(t.chunks.Values(), func(ch *chunk) bool { return ch.moving && !ch.orphan })
}

// Ask sends a request, whose answer ends the operation.
func (t *Transfer) Ask(r wire.Request) {
	t.request.Request = r
	t.Mover.Ask(&t.request)
}

// Answered implements [session.Asker].
func (t *Transfer) Answered(reply *wire.Reply) {
	switch err := session.ReplyError(reply); {
	case t.doubt != nil:
		t.End(t.doubt)
	case t.request.Verb == wire.Confirm:
		t.receiveConfirmation(err)
	case t.request.Verb == wire.Share:
		t.receiveHandle(reply)
	default:
		if t.Value = reply.Value; reply.Status == wire.Failed {
			t.Affect(op.Partial)
		}
		t.End(err)
	}
}

// Stop implements [op.Behaviour].
func (t *Transfer) Stop(err error) {
	if t.turn.Unlink(); t.Mover == nil {
		return
	}
	if t.Mover.Cancel(&t.request) && t.doubt == nil {
		t.Affect(op.Partial)
	}
	if t.dropPieces(); t.chunks.Len() > 0 {
		t.dropChunks()
	}
	if t.path == byLoan {
		t.stopLegs(err)
	}
	if t.Local.Kind() == memory.GPU {
		t.stopOnGPU()
	}
}

// Extents implements [op.Behaviour].
func (t *Transfer) Extents(extents []memory.Segment) []memory.Segment {
	if t.copies > 0 {
		return append(extents, t.Local)
	}
	for e := t.chunks.Front(); e != nil; e = e.Next() {
		extents = append(extents, e.Value.post.Local)
	}
	return extents
}

// Covers implements [op.Behaviour].
func (t *Transfer) Covers(other memory.Segment) bool {
	return t.Local.Overlaps(other) && (t.Pages == nil ||
		slices.ContainsFunc(t.Pages, func(page op.Page) bool { return t.Local.Slice(page.Local, page.Len).Overlaps(other) }))
}

// quiesceEarlier reads a byte over each link on which earlier writes may lag,
// so that the notice overtakes none that had returned.
func (t *Transfer) quiesceEarlier() {
	for _, l := range t.Mover.Links {
		if t.Target.unquiesced.Has(l.Index) && t.reaches(l) {
			ch := t.newChunk(rail.ReadBack)
			ch.quiesces = t.Target.lagging
			ch.send(l)
		}
	}
}

// issue sends the next chunk of the transfer whose turn it is, unless it must wait.
func (t *Transfer) issue(l *rail.Link, among wire.LinkSet) bool {
	m := t.Mover
	if t.Kind == op.Atomic {
		t.issueAtomic()
		return true
	}
	if limit := m.common.LivenessProbe; limit > 0 && m.probe.state != proven && t.Kind != op.Write && t.Total >= probedRead && l.Rail.Probes {
		if m.probe.state == probing {
			return false
		}
		if m.probe.state = probing; m.probe.due == 0 {
			m.probe.due = m.Common.Clock.Now() + limit + sched.MaxPeriod
		}
		t.newChunk(rail.Probe).send(l)
		return true
	}
	if t.starves() {
		return true
	}
	ch := t.cut(l, among)
	if t.turn.Unlink(); t.issued < t.Total && t.Target.lent {
		m.transfers.PushFront(&t.turn) // legs that took turns would all end together, and leave the link idle for their copies
	} else if t.issued < t.Total {
		m.transfers.PushBack(&t.turn)
	}
	if t.Sum && t.Kind == op.Write && !t.railBounces() {
		ch.sum(nil)
	}
	ch.send(l)
	return true
}

func (t *Transfer) issueAtomic() {
	t.turn.Unlink()
	l, ch := t.Mover.Links[t.atomicLink], t.newChunk(rail.Atomic)
	ch.offset, ch.post.Atomic, ch.post.Words = t.Offset, t.atomic, &t.words
	if t.reaches(l) {
		ch.send(l)
	} else {
		ch.fail(fmt.Errorf("the link over %s, which carries the window's atomics, is down", l.Rail.Info.Name))
	}
}

// cut makes the next chunk, for a link, and moves the cursor past it.
func (t *Transfer) cut(l *rail.Link, among wire.LinkSet) *chunk {
	m := t.Mover
	size := m.chunkSize
	if l.Rail.Paced {
		if size = min(size, l.Flow.Chunk()); m.Common.Driver.Processors() == 1 {
			size = min(size, maxBriefChunk)
		}
	}
	if len(m.Links) > 1 {
		size = min(size, t.stripe(l, among))
	}
	if t.railBounces() {
		size = min(size, rail.MaxBounce)
	}
	if t.Kind != op.Write {
		size = l.Rail.LargestRead(size)
	}
	ch := t.newChunk(verbOf(t.Kind))
	page, st := t.advance(size)
	ch.post.Local, ch.offset, ch.stretch = t.memoryOf(st).Slice(page.Local, page.Len), page.Remote, st
	ch.after = t.Total - t.issued + t.Following
	return ch
}

// advance moves the cursor past the next part of a page, of up to most bytes, and returns that. If the
// transfer is staged, the part lies in a stretch, which it holds until partEnded.
func (t *Transfer) advance(most int) (part op.Page, in *stretch) {
	if t.staging != nil {
		return t.staging.advance(most)
	}
	part = t.pages.Next(t, most)
	t.issued += part.Len
	return part, nil
}

// PageCursor is a place in a transfer's pages.
type PageCursor struct{ page, into int }

// Next returns the next part of a page, of at most limit bytes, and moves past it.
func (c *PageCursor) Next(t *Transfer, limit int) op.Page {
	page := op.Page{Remote: t.Offset, Len: t.Total}
	for t.Pages != nil {
		if page = t.Pages[c.page]; c.into < page.Len {
			break
		}
		c.page, c.into = c.page+1, 0
	}
	part := op.Page{Local: page.Local + c.into, Remote: page.Remote + int64(c.into), Len: min(page.Len-c.into, limit)}
	c.into += part.Len
	return part
}

// holdEnded follows the end of a chunk's post or checksum. The last one finishes the transfer.
func (t *Transfer) holdEnded() {
	t.client.ChunkEnded()
	last := !t.Ended() && t.Holds() == 1 && t.issued == t.Total && t.doubt == nil
	if t.LetGo(); last {
		t.transferred()
	}
}

// transferred follows the last byte.
func (t *Transfer) transferred() {
	if err := t.intact(); err != nil {
		t.End(err)
	} else if t.mustConfirm() {
		t.confirm()
	} else {
		t.client.Transferred()
	}
}

// intact fails a transfer whose file has shrunk under a device. The copier has checked each piece of a served one.
func (t *Transfer) intact() error {
	if t.path == byOwner {
		return nil
	}
	return t.Local.Intact()
}

// suspect fails a transfer with an error from the device, once the peer has shown
// that it lives. If it does not, ErrPeerLost is the better answer.
func (t *Transfer) suspect(err error) {
	var short rail.Shortage
	switch {
	case t.Ended() || t.doubt != nil:
	case errors.Is(err, device.ErrKeyClosed):
		t.End(op.ErrRevoked) // its owner did not wait for this node's answer
	case t.Mover.Foreign() && errors.Is(err, sys.FI_ECANCELED):
		t.End(fmt.Errorf("%w; the peer may be gone, or the key, range or rights of this or a concurrent operation wrong", err))
	case t.Mover.Foreign() || errors.As(err, &short):
		t.End(err)
	default:
		t.doubt = err
		t.turn.Unlink()
		t.dropChunks()
		t.Ask(wire.Request{Verb: wire.Echo})
	}
}

// dropChunks takes back the chunks that the device does not have, except
// those that read back what it has had.
func (t *Transfer) dropChunks() {
	for _, ch := range t.chunks.Values() {
		switch state := ch.post.State(); {
		case ch.transfer != t: // dropped meanwhile
		case ch.reroute.Linked():
			ch.reroute.Unlink()
			ch.stop()
		case state == rail.Idle:
		case state == rail.Waiting && ch.post.Kind != rail.ReadBack:
			ch.post.Drop()
		default:
			t.Affect(op.Partial)
		}
	}
}
