package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// copier moves the bytes of slow memory to and from the heap, in batches, on a goroutine that holds no lock.
type copier struct {
	waiting, spare copyBatch
	state          copierState
	run            func() // kept, so that starting it allocates nothing
}

// copierState is the life of a copier's goroutine.
type copierState uint8

const (
	absent copierState = iota
	starting
	copying
	late // it is copying for a peer that has ended
)

// copyBatch has an errand for each copy.
type copyBatch struct {
	copies  []memory.Copy
	errands []errand
}

// errand is what a copy is for: a piece of this node's transfer, or else a request of the peer's.
type errand struct {
	buffer  *memory.HeapBuffer
	piece   piece
	offset  int64 // of a piece that is yet to be sent, in the remote memory
	sum     bool
	share   uint32
	request request
}

// copyLater has copied called for a copy between local and the errand's buffer.
func (m *Mover) copyLater(local memory.Segment, stores bool, e errand) {
	c := &m.copier
	c.waiting.copies = append(c.waiting.copies, memory.Copy{Segment: local, Heap: e.buffer.Data, Stores: stores})
	if c.waiting.errands = append(c.waiting.errands, e); c.state == absent {
		c.state = starting
		m.Common.Scheduler.Go(c.run)
	}
}

func (m *Mover) runCopies() {
	c := &m.copier
	for m.Lock(); len(c.waiting.copies) > 0; m.Lock() {
		m.awaitLateCopies()
		batch := c.waiting
		c.waiting, c.spare = c.spare, copyBatch{}
		m.copyUnlocked(&c.state, func() {
			memory.CopyAll(batch.copies)
			for i := range batch.errands {
				if e := &batch.errands[i]; e.sum {
					e.share = checksum.Share(e.buffer.Data, e.piece.after)
				}
			}
		})
		c.spare = m.finishCopies(batch)
		m.pumpFrames()
		m.unlockAndServe()
	}
	c.state = absent
	m.Unlock()
}

// unlockAndServe is UnlockAndPost for a goroutine of the node's own. A rail's background goroutine stands by for
// a while when another posts, since that one usually comes back to poll. This one does not.
func (m *Mover) unlockAndServe() {
	rails := m.Rails
	m.UnlockAndPost()
	m.Common.Driver.Wake(rails)
}

// awaitLateCopies keeps a lost peer's bytes from landing over those of the next copy. It may let go of the lock meanwhile.
func (m *Mover) awaitLateCopies() {
	for !m.common.lateCopies.Wait(m.Common.Scheduler, 0) {
		m.Unlock()
		m.common.lateCopies.Wait(m.Common.Scheduler, sched.Forever)
		m.Lock()
	}
}

// copyUnlocked lets go of the lock for a copy.
func (m *Mover) copyUnlocked(state *copierState, run func()) {
	*state = copying
	m.Unlock()
	run()
	if m.Lock(); *state == late {
		m.common.lateCopies.Done()
	}
	*state = starting
}

func (m *Mover) markLate(state *copierState) {
	if *state == copying {
		*state = late
		m.common.lateCopies.Add()
	}
}

// dropCopies fails those that have not begun, for a peer that has ended.
func (m *Mover) dropCopies() {
	c := &m.copier
	m.markLate(&c.state)
	for _, b := range m.lending.buffers {
		m.markLate(&b.copier)
	}
	for i := range c.waiting.copies {
		c.waiting.copies[i].Err = m.Err()
	}
	c.waiting = m.finishCopies(c.waiting)
}

// finishCopies returns the batch empty.
func (m *Mover) finishCopies(batch copyBatch) copyBatch {
	for i := range batch.errands {
		e := &batch.errands[i]
		if e.piece.transfer != nil {
			m.pieceCopied(e, &batch.copies[i])
		} else {
			m.requestCopied(&e.request, &batch.copies[i])
		}
		e.buffer.Recycle()
	}
	clear(batch.copies)
	clear(batch.errands)
	return copyBatch{batch.copies[:0], batch.errands[:0]}
}
