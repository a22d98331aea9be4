package rma

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// GPU memory that the links cannot reach is staged: the transfer's bytes, in the order of its
// pages, are cut into stretches, and each is packed into a pinned buffer by one driver call. Chunks
// and pieces are cut from those buffers, so all that follows sees only host memory. The copies run on
// goroutines of their own, while other stretches are on the wire.

const (
	// maxStretches lets two be copied while two travel, the second to keep the link full.
	maxStretches = 4
	// A transfer is cut in stretchParts, so that its copies and its chunks overlap, but none below minStretch.
	stretchParts = 4
	minStretch   = 256 << 10
)

// staging is the state of a transfer that is staged.
type staging struct {
	transfer  *Transfer
	place     list.Link[*staging] // on stager.wanting
	stretches []*stretch          // that have a buffer, oldest first
	planned   int                 // the bytes that have had one
	pages     PageCursor
	starved   bool // it has no turn, since its next stretch is not ready
}

type stretchState uint8

const (
	loading stretchState = iota // from the GPU, before a write
	travelling
	storing // to the GPU, after a read
)

// stretch is the bytes from start to end of a transfer.
type stretch struct {
	staging    *staging
	buffer     *memory.Pinned
	start, end int
	copies     []gpu.Copy
	state      stretchState
	parts      int // the chunks and pieces that use it
}

// stager gives one peer's transfers their buffers, in turn and each in order, so that none holds a buffer
// that it cannot use until it has another.
type stager struct {
	holder   memory.Holder
	wanting  list.List[*staging]
	awaiting bool // a goroutine waits for the pool
}

// copies lists the driver's copies for the next size bytes. other returns the address of a part's other
// end, given how many bytes come before it.
func (c *PageCursor) copies(t *Transfer, size int, other func(part op.Page, at int) gpu.Pointer) (copies []gpu.Copy) {
	for at := 0; at < size; {
		part := c.Next(t, size-at)
		one := gpu.Copy{To: t.Local.Pointer().Add(part.Local), From: other(part, at), Len: part.Len}
		if t.Kind == op.Write {
			one.To, one.From = one.From, one.To
		}
		copies, at = gpu.Append(copies, one), at+part.Len
	}
	return copies
}

func (t *Transfer) beginStaging() {
	s := &staging{transfer: t, planned: t.issued, pages: t.pages, starved: true}
	t.staging, s.place.Value = s, s
	s.want()
	t.Mover.feed()
}

// want asks for the next stretch's buffer, if there is to be one now.
func (s *staging) want() {
	if t := s.transfer; s.planned < t.Total && len(s.stretches) < maxStretches && !s.place.Linked() && !t.Ended() && t.staging == s {
		t.Mover.stager.wanting.PushBack(&s.place)
	}
}

// nextStretch returns the size of the stretch or the leg that starts after so many bytes. A leg is not cut again.
func (t *Transfer) nextStretch(start int) int {
	if t.Target.lent {
		return t.Total - start
	}
	return min(max((t.Total+stretchParts-1)/stretchParts, minStretch), t.Total-start)
}

func (s *staging) nextSize() int { return s.transfer.nextStretch(s.planned) }

// feed hands out buffers until there is none to be had.
func (m *Mover) feed() {
	for g := &m.stager; g.wanting.Len() > 0; {
		s := g.wanting.Front().Value
		size := s.nextSize()
		buffer := s.transfer.Local.GPU().TakePinned(&g.holder, size)
		if buffer == nil {
			m.awaitBuffer()
			return
		}
		s.place.Unlink()
		s.plan(buffer, min(size, buffer.Len()))
		s.want()
	}
}

func (m *Mover) awaitBuffer() {
	g := &m.stager
	if g.awaiting {
		return
	}
	g.awaiting = true
	first := g.wanting.Front().Value
	on, size := first.transfer.Local.GPU(), first.nextSize()
	m.Common.Scheduler.Go(func() {
		err := on.AwaitPinned(&g.holder, size)
		m.Lock()
		defer m.UnlockAndPost()
		g.awaiting = false
		if first := g.wanting.Front(); err != nil && first != nil {
			first.Value.transfer.End(err)
		}
		m.feed()
		m.Pump()
	})
}

func (s *staging) plan(buffer *memory.Pinned, size int) {
	st := &stretch{staging: s, buffer: buffer, start: s.planned, end: s.planned + size, state: travelling}
	st.copies = s.pages.copies(s.transfer, size, func(_ op.Page, at int) gpu.Pointer { return buffer.Pointer().Add(at) })
	s.stretches, s.planned = append(s.stretches, st), st.end
	if s.transfer.Kind == op.Write {
		s.copy(st, loading)
	} else {
		s.resume()
	}
}

// copy loads or stores a stretch.
func (s *staging) copy(st *stretch, state stretchState) {
	t, on := s.transfer, s.transfer.Local.GPU()
	st.state = state
	t.Aside(func() error { return on.Copy(st.copies) }, func() {
		if st.state = travelling; state == storing || t.Ended() {
			s.release(st)
		} else {
			s.resume()
		}
		t.holdEnded()
	})
}

func (s *staging) resume() {
	if t := s.transfer; s.starved && t.doubt == nil {
		s.starved = false
		t.Resume()
	}
}

// current returns the stretch that the next chunk is cut from, or nil if that is not ready.
func (s *staging) current() *stretch {
	for _, st := range s.stretches {
		if issued := s.transfer.issued; st.start <= issued && issued < st.end && st.state == travelling {
			return st
		}
	}
	return nil
}

// starves gives up the turn of a transfer whose next stretch is not ready, and reports whether it did.
func (t *Transfer) starves() bool {
	if t.staging == nil || t.staging.current() != nil {
		return false
	}
	t.staging.starved = true
	t.turn.Unlink()
	return true
}

// advance joins the pages that are neighbours at the peer, as those of a leg are: here they are packed already.
func (s *staging) advance(most int) (op.Page, *stretch) {
	t, st := s.transfer, s.current()
	most = min(most, st.end-t.issued)
	part := t.pages.Next(t, most)
	for ahead := t.pages; part.Len < most; t.pages = ahead {
		next := ahead.Next(t, most-part.Len)
		if next.Remote != part.Remote+int64(part.Len) {
			break
		}
		part.Len += next.Len
	}
	part.Local = t.issued - st.start
	t.issued += part.Len
	st.parts++
	return part, st
}

// memoryOf returns the memory that a part's local offset counts in.
func (t *Transfer) memoryOf(in *stretch) memory.Segment {
	if in != nil {
		return in.buffer.Segment
	}
	return t.Local
}

// partEnded follows the last use of a part's memory. It does nothing for a part that is in no stretch.
func (st *stretch) partEnded() {
	if st == nil {
		return
	}
	s, t := st.staging, st.staging.transfer
	failed := t.Ended() || t.doubt != nil || t.staging != s
	switch st.parts--; {
	case st.parts > 0 || !failed && t.issued < st.end:
	case failed || t.Kind == op.Write:
		s.release(st)
	default:
		s.copy(st, storing)
	}
}

func (s *staging) release(st *stretch) {
	s.stretches = slices.DeleteFunc(s.stretches, func(other *stretch) bool { return other == st })
	st.buffer.Release()
	s.want()
	// Its caller may not go on to pump, so the next is fed by a goroutine that does.
	if m := s.transfer.Mover; m.stager.wanting.Len() > 0 {
		m.awaitBuffer()
	}
}

// abandonStaging leaves a read that starts again to the copier.
func (t *Transfer) abandonStaging() {
	if s := t.staging; s != nil {
		t.staging = nil
		s.stop()
	}
}

// stop gives back the buffers that neither a part nor a copy has.
func (s *staging) stop() {
	s.place.Unlink()
	s.starved = false
	for _, st := range slices.Clone(s.stretches) {
		if st.state == travelling && st.parts == 0 {
			s.release(st)
		}
	}
}
