package rma

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This is the owner's side of what relay.go does. The peer's keys lead only to lent buffers, and
// each copy between one and the GPU is checked, so a window is as safe from a lost peer as if it were served.

// lending is the pinned buffers that the peer has borrowed.
type lending struct {
	holder  memory.Holder
	buffers []*lentBuffer
	lastID  wire.LoanID
}

type lentBuffer struct {
	*memory.Pinned
	id       wire.LoanID
	exposure Exposure
	extents  []wire.Extent // for its next copy
	copier   copierState
	// abandoned says that its peer has ended and its keys are closed, so that it goes when no copy uses it.
	abandoned bool
}

var errNotLent = errors.New("it named a buffer that it has not borrowed, or that is being copied")

// request names the source in a Borrow, a Fill or a Drain.
func (s Source) request(verb wire.Verb, id wire.LoanID) wire.Request {
	return wire.Request{Verb: verb, Window: s.Window, Args: [6]uint64{uint64(s.Message), uint64(id)}}
}

// idleLoan returns the buffer that a word of the peer's names, or nil.
func (m *Mover) idleLoan(word uint64) *lentBuffer {
	for _, b := range m.lending.buffers {
		if uint64(b.id) == word && b.copier == absent {
			return b
		}
	}
	return nil
}

// ReceiveOfLoan acts on an Extents or a Return frame.
func (m *Mover) ReceiveOfLoan(f *wire.Frame) (err error) {
	switch b := m.idleLoan(f.Word); {
	case b == nil:
		return errNotLent
	case f.Type == wire.Extents:
		b.extents, err = wire.ParseExtents(b.extents, f.Body)
	default:
		m.lending.buffers = slices.DeleteFunc(m.lending.buffers, func(other *lentBuffer) bool { return other == b })
		b.takeBack()
	}
	return err
}

func (b *lentBuffer) takeBack() {
	b.exposure.Close()
	b.Release()
}

// ServeLoan acts on a Borrow, a Fill or a Drain.
func (m *Mover) ServeLoan(id wire.RequestID, r *wire.Request) error {
	var b *lentBuffer
	var extents []wire.Extent
	if r.Verb != wire.Borrow {
		if b = m.idleLoan(r.Args[1]); b == nil {
			return errNotLent
		}
		extents, b.extents = b.extents, b.extents[:0]
	}
	lender := m.server.find(Source{r.Window, wire.MessageID(r.Args[0])})
	if lender == nil {
		m.AnswerStatus(id, wire.NoWindow)
		return nil
	}
	lent, writable := lender.Lent()
	on := lent.GPU()
	if on == nil || r.Verb == wire.Drain && !writable || r.Verb == wire.Borrow && m.Traits.NoRead {
		m.AnswerStatus(id, wire.Denied)
	} else if err := on.GPUs.Bouncing(on.WhyBounced()); err != nil {
		lender.BeginCopy()
		lender.EndCopy(err)
		m.AnswerError(id, err)
	} else if b == nil {
		m.lend(id, lender, on)
	} else if copies, ok := b.copies(extents, lent, r.Verb); ok {
		m.copyLoan(id, lender, b, func() error { return on.Copy(copies) })
	} else {
		m.AnswerStatus(id, wire.Denied)
	}
	return nil
}

// lend never waits for a buffer: two nodes could wait for each other's.
func (m *Mover) lend(id wire.RequestID, lender Lender, on *memory.OnGPU) {
	links := LiveLinks(m.Session)
	lender.BeginCopy() // which keeps the devices open
	m.Common.Scheduler.Go(func() {
		var grants []wire.Grant
		pinned, err := on.TakeToLend(&m.lending.holder)
		b := &lentBuffer{Pinned: pinned}
		if err == nil {
			b.exposure = Exposure{Memory: b.Segment, Access: device.RemoteRead | device.RemoteWrite | device.RemoteMap}
			grants, err = b.exposure.Grant(nil, m.Session, links)
		}
		m.Lock()
		defer m.unlockAndServe()
		defer lender.EndCopy(nil)
		if err == nil && m.Err() == nil {
			m.lending.lastID++
			b.id, m.lending.buffers = m.lending.lastID, append(m.lending.buffers, b)
			m.Answer(id, &wire.Reply{Value: wire.Loan{ID: b.id, Size: uint32(b.Len())}.Word(), Grants: grants})
			return
		}
		if m.AnswerError(id, err); pinned != nil {
			b.takeBack()
		}
	})
}

// copies lists those between the buffer and extents of GPU memory, unless either is too short.
func (b *lentBuffer) copies(extents []wire.Extent, lent memory.Segment, verb wire.Verb) (copies []gpu.Copy, ok bool) {
	at := 0
	for _, e := range extents {
		if !e.Within(int64(lent.Len())) || e.Len > b.Len()-at {
			return nil, false
		}
		one := gpu.Copy{To: b.Pointer().Add(at), From: lent.Pointer().Add(int(e.Offset)), Len: e.Len}
		if verb == wire.Drain {
			one.To, one.From = one.From, one.To
		}
		copies, at = gpu.Append(copies, one), at+e.Len
	}
	return copies, true
}

// copyLoan has a goroutine for each buffer, so that the driver has the next copy before it ends one.
func (m *Mover) copyLoan(id wire.RequestID, lender Lender, b *lentBuffer, run func() error) {
	lender.BeginCopy()
	b.copier = starting
	m.Common.Scheduler.Go(func() {
		var err error
		m.Lock()
		defer m.unlockAndServe()
		if m.awaitLateCopies(); m.Err() == nil {
			m.copyUnlocked(&b.copier, func() { err = run() })
		}
		if b.copier = absent; b.abandoned {
			b.discard()
		}
		lender.EndCopy(err)
		m.AnswerError(id, err)
	})
}

func (b *lentBuffer) discard() {
	b.Forfeit()
	b.Release()
}

// TakeLoans returns what frees the buffers of a peer that has ended, and whose links are closed. None is used
// again, since a peer on this host may still have it mapped. The result must be called with no lock held.
func (m *Mover) TakeLoans(h memory.Hazard) func() {
	buffers := m.lending.buffers
	m.lending.buffers = nil
	for _, b := range buffers {
		var risk memory.Risk
		risk.Add(&m.Fate, h)
		b.Region().Endanger(risk, false)
	}
	return func() {
		for _, b := range buffers {
			b.exposure.Close()
			m.Lock()
			if b.abandoned = true; b.copier == absent {
				b.discard()
			}
			m.Unlock()
		}
	}
}
