package rma

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
)

// maxAttempts is how often a chunk is tried, beyond once for each link.
const maxAttempts = 3

// chunk is one post's worth of a transfer.
type chunk struct {
	chunkState
	post    rail.Post
	place   list.Link[*chunk] // on Transfer.chunks or Series.chunks
	reroute list.Link[*chunk] // on Mover.reroutes
	job     checksum.Job[*chunk]
}

type chunkState struct {
	transfer *Transfer // nil while it is of a series, and stands for the operation id
	series   *Series
	id       op.ID
	offset   int64          // in the remote memory
	after    int            // bytes of the whole that follow it
	bounce   *memory.Buffer // that is being summed
	stretch  *stretch       // that its memory is in, if its transfer is staged
	quiesces uint64         // of a read-back for earlier writes: Target.lagging when it was made
	attempts int32
	moving   bool // the fabric is not done with it
	summing  bool // nor is the pool of checksums
	orphan   bool
	measured bool // for its link's rate
}

func verbOf(kind op.Kind) rail.Kind {
	if kind == op.Write {
		return rail.Write
	}
	return rail.Read
}

func (m *Mover) newChunk(kind rail.Kind) *chunk {
	ch := m.spare.Get()
	if ch == nil {
		ch = new(chunk)
		ch.place.Value, ch.reroute.Value, ch.job.Value, ch.post.Sender = ch, ch, ch, ch
	}
	ch.post.Kind, ch.moving = kind, true
	return ch
}

func (m *Mover) freeChunk(ch *chunk) {
	ch.place.Unlink()
	ch.chunkState, ch.post.Local = chunkState{}, memory.Segment{}
	m.spare.Put(ch)
}

func (t *Transfer) newChunk(kind rail.Kind) *chunk {
	ch := t.Mover.newChunk(kind)
	t.add(ch)
	return ch
}

func (t *Transfer) add(ch *chunk) {
	ch.transfer = t
	t.chunks.PushBack(&ch.place)
	t.Hold()
}

// send queues a transfer's chunk on a link.
func (ch *chunk) send(l *rail.Link) {
	ch.measure(l)
	ch.submit(l, ch.transfer.Target)
}

func (ch *chunk) submit(l *rail.Link, target *Target) {
	grant := &target.Grants[l.Index]
	ch.post.Address, ch.post.Key = device.Address(grant.Base+uint64(ch.offset)), device.Key(grant.Key)
	l.Submit(&ch.post)
	l.Schedule()
}

// readBack follows a write, under its key, whatever grants have come since.
func (ch *chunk) readBack(l *rail.Link) {
	ch.post.Kind = rail.ReadBack
	l.Submit(&ch.post)
	l.Schedule()
}

// Landed implements [rail.Sender].
func (ch *chunk) Landed(l *rail.Link, started bool, bounce *memory.Buffer, err error) {
	if s := ch.series; s != nil && err == nil && s.landed(ch, l) {
		s.mover.Pump()
		return
	}
	t, kind := ch.realize(), ch.post.Kind
	m, wanted := t.Mover, !ch.orphan && !t.Ended() && t.doubt == nil
	if ch.orphan {
		ch.clearOrphan(l)
	}
	if ch.measured {
		ch.weigh(l, err)
	}
	if started {
		t.Affect(op.Partial)
	}
	if err == nil {
		m.hear(l)
	} else if started {
		ch.taint(l)
		ch.awaitStrays()
	}
	if kind == rail.Probe || kind == rail.Read && err == nil && m.probe.state != proven {
		m.probeEnded(err == nil, t.Ended())
	}
	if wanted && err == nil {
		ch.take(bounce)
	} else if bounce != nil {
		bounce.Release()
	}
	switch readsBack := kind == rail.Write && err == nil && t.readsBack(l); {
	case readsBack && l.State() == rail.Up:
		// Also if the op has failed: until then these bytes could land over a later write's.
		ch.readBack(l)
	case !wanted:
		ch.stop()
	case err != nil:
		ch.failed(started, err)
	case readsBack:
		ch.awaitStrays()
		ch.fail(errors.New("its link went down"))
	default:
		m.count(ch, l, t.Target, t.Kind)
		ch.stop()
	}
	m.Pump()
}

// hear follows a chunk that the peer's side carried out.
func (m *Mover) hear(l *rail.Link) {
	if !l.Rail.Hardware && !l.Rail.HostLocal { // on those it would land even if its process were stopped
		m.Hear(l, l.LandedAt)
	}
	if m.connected != nil {
		m.connected()
		m.connected = nil
	}
}

// probeEnded keeps the time running after a failure: the device may give up sooner than
// liveness_probe does, and the next probe gets only the rest.
func (m *Mover) probeEnded(answered, unwanted bool) {
	if answered || m.probe.state == proven {
		m.probe = probe{state: proven}
	} else if m.probe.state = unproven; unwanted || m.Foreign() {
		m.probe.due = 0
	}
}

// take uses the bytes that have moved, and sees the bounce buffer released if there is one.
func (ch *chunk) take(bounce *memory.Buffer) {
	t := ch.transfer
	if kind := ch.post.Kind; kind == rail.Atomic {
		t.Value = t.words.Result()
	} else if kind == rail.Read && bounce != nil {
		_ = ch.post.Local.Store(bounce.Data) // a file remembers a fault, which fails the transfer at its end
	}
	if t.Sum && (ch.post.Kind == rail.Read || bounce != nil) {
		ch.sum(bounce)
	} else if bounce != nil {
		bounce.Release()
	}
}

// count notes a chunk that has done its work.
func (m *Mover) count(ch *chunk, l *rail.Link, target *Target, kind op.Kind) {
	if ch.post.Kind == rail.Write && m.writesLag(l) {
		target.unquiesced |= 1 << l.Index
		target.lagging++
	} else if ch.quiesces != 0 && ch.quiesces == target.lagging {
		target.unquiesced &^= 1 << l.Index
	}
	if size := uint64(ch.post.Local.Len()); kind == op.Write {
		m.moved.written += size
	} else if kind == op.Read {
		m.moved.read += size
	}
}

// writesLag reports whether what follows a completed write on l, on any link, can overtake its bytes.
func (m *Mover) writesLag(l *rail.Link) bool {
	return l.Rail.LateWrites || l.Rail.WritesPerLink && len(m.Links) > 1
}

// readsBack reports whether a write on l must be read back before it counts.
// Whatever quiesce_writes says, a flush never overtakes one.
func (m *Mover) readsBack(l *rail.Link, target *Target) bool {
	return m.writesLag(l) && (m.common.QuiesceWrites || target.Persistent)
}

// readsBack sees to it that a notice does not either.
func (t *Transfer) readsBack(l *rail.Link) bool {
	return t.Mover.readsBack(l, t.Target) || t.Notifies && t.Mover.writesLag(l)
}

// repeatable reports whether a chunk may be sent again. A write or atomic that
// has started may not: the original could land late, over newer data.
func (ch *chunk) repeatable(started bool) bool {
	m, kind := ch.transfer.Mover, ch.post.Kind
	if ch.attempts++; m.Foreign() || int(ch.attempts) > maxAttempts+len(m.Links) {
		return false
	}
	return kind == rail.Read || kind == rail.Probe || kind == rail.Write && !started
}

func (ch *chunk) failed(started bool, err error) {
	switch m := ch.transfer.Mover; {
	case errors.Is(err, device.ErrKeyClosed) || errors.Is(err, device.ErrBadPage) || !ch.repeatable(started):
		ch.fail(err)
	case ch.post.Kind == rail.Probe:
		ch.stop() // the next turn sends another
	default:
		m.Counts.Of[op.Reroutes]++
		m.reroutes.PushBack(&ch.reroute)
	}
}

// fail gives up the chunk, and with it the transfer.
func (ch *chunk) fail(err error) {
	ch.transfer.suspect(err)
	ch.stop()
}

// Orphaned implements [rail.Chunk].
func (ch *chunk) Orphaned(cause error) {
	t := ch.realize()
	m := t.Mover
	ch.addTaint()
	ch.awaitStrays()
	if ch.orphan = true; ch.stretch != nil {
		ch.stretch.buffer.Forfeit()
	}
	t.Orphan()
	switch _, doom := m.Doom(); {
	case t.Ended():
	case ch.post.Kind == rail.Probe:
		m.probeEnded(false, true)
	case ch.post.Kind == rail.Read && t.railBounces() && t.doubt == nil && ch.repeatable(true):
		// A late original lands in its own bounce buffer, where it does no harm.
		again := t.newChunk(rail.Read)
		again.post.Local, again.offset, again.after, again.attempts = ch.post.Local, ch.offset, ch.after, ch.attempts
		m.reroutes.PushBack(&again.reroute)
	case !m.Foreign():
		t.suspect(cause)
	case doom != nil:
		t.End(doom)
	}
	t.holdEnded()
	m.Pump()
}

// Wanted implements [rail.Chunk].
func (ch *chunk) Wanted() bool {
	return ch.series != nil || !ch.transfer.Ended() || ch.post.Kind == rail.ReadBack
}

// Overdue implements [rail.Chunk]. A message is accepted already, so its read waits for as long as the peer lives.
func (ch *chunk) Overdue(err error) {
	if t := ch.realize(); t.Kind != op.Recv {
		t.End(err)
	}
}

// stop marks the fabric as done with the chunk.
func (ch *chunk) stop() {
	t, orphan := ch.transfer, ch.orphan
	ch.moving = false
	if ch.recycle(); orphan {
		t.OrphanEnded()
	} else {
		t.holdEnded()
	}
}

func (ch *chunk) recycle() {
	if !ch.moving && !ch.summing {
		m := ch.transfer.Mover
		ch.place.Unlink()
		ch.stretch.partEnded()
		m.freeChunk(ch)
	}
}
