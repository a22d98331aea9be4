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
	c, lateCopies := &m.copier, &m.common.lateCopies
	for m.Lock(); len(c.waiting.copies) > 0; m.Lock() {
		if !lateCopies.Wait(m.Common.Scheduler, 0) { // a lost peer's bytes must not land over these
			m.Unlock()
			lateCopies.Wait(m.Common.Scheduler, sched.Forever)
			continue
		}
		batch := c.waiting
		c.waiting, c.spare, c.state = c.spare, copyBatch{}, copying
		m.Unlock()
		memory.CopyAll(batch.copies)
		for i := range batch.errands {
			if e := &batch.errands[i]; e.sum {
				e.share = checksum.Share(e.buffer.Data, e.piece.after)
			}
		}
		if m.Lock(); c.state == late {
			lateCopies.Done()
		}
		c.state = starting
		c.spare = m.finishCopies(batch)
		m.pumpFrames()
		m.UnlockAndPost()
	}
	c.state = absent
	m.Unlock()
}

// dropCopies fails those that have not begun, for a peer that has ended.
func (m *Mover) dropCopies() {
	c := &m.copier
	if c.state == copying {
		c.state = late
		m.common.lateCopies.Add()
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
