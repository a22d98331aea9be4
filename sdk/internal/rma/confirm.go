package rma

import (
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A provider that moves bytes with the CPU cannot tell that they are no longer the right ones: the
// key was diverted, or the file has shrunk. Then a transfer counts only once its owner has confirmed it.
// One in a file also asks before it starts, since tcp does not survive a page that is missing.

// confirmStage is how far a transfer has come with its owner.
type confirmStage uint8

const (
	unconfirmed confirmStage = iota
	opening                  // it waits to start
	opened
	closing   // it has landed, and waits to count
	verifying // the same, with no Opening before it
	confirmed
)

// sent returns the stage that the owner will see, of a transfer that has ended with its question out.
func (s confirmStage) sent() confirmStage {
	if s == opening || s == closing {
		return s + 1
	}
	return s
}

// confirmations is what decides, in either direction, which transfers are confirmed.
type confirmations struct {
	asked     bool // the peer has diverted a key
	fileReads int  // of this node's, from their opening until they settle
	// files has the peer's reads that are open. If one meets a missing page, tcp drops its answer,
	// and takes the next for it. So every read beside them is confirmed too.
	files map[Source]openFile
}

type openFile struct {
	memory memory.Segment
	reads  int
}

// ReceiveVerify says whether the peer wants each read confirmed.
func (m *Mover) ReceiveVerify(asked bool) { m.confirmations.asked = asked }

// mustConfirm reports whether a transfer that has landed does not count yet.
func (t *Transfer) mustConfirm() bool {
	c := &t.Mover.confirmations
	return t.stage != confirmed && t.Kind != op.Atomic && (t.Target.Shrinkable || t.Kind != op.Write && (c.asked || c.fileReads > 0))
}

func (t *Transfer) confirmation(stage wire.Stage) wire.Request {
	from := t.Target.Source
	r := wire.Request{Verb: wire.Confirm, Window: from.Window, Args: [6]uint64{uint64(stage), uint64(from.Message)}}
	if t.Kind != op.Write {
		r.Args[2] = 1
	}
	return r
}

// open asks before a transfer of a file's bytes.
func (t *Transfer) open() {
	if t.Kind != op.Write {
		t.Mover.confirmations.fileReads++
	}
	t.stage = opening
	t.Ask(t.confirmation(wire.Opening))
}

// confirm asks after a transfer.
func (t *Transfer) confirm() {
	if t.stage == opened {
		t.stage = closing
		t.Ask(t.confirmation(wire.Closing))
	} else {
		t.stage = verifying
		t.Ask(t.confirmation(wire.Landed))
	}
}

func (t *Transfer) receiveConfirmation(err error) {
	switch {
	case err != nil:
		t.stage = confirmed
		t.End(err)
	case t.stage == opening:
		t.stage = opened
		t.Move()
	default:
		t.stage = confirmed
		t.transferred()
	}
}

// closeRead follows the settling of a transfer that has asked. An Opening that went out gets its Closing.
func (t *Transfer) closeRead() {
	if t.Kind == op.Write || t.Total == 0 || !t.Target.Shrinkable {
		return
	}
	if t.Mover.confirmations.fileReads--; t.stage == opened || t.stage == closing {
		t.Mover.AskUnwatched(t.confirmation(wire.Closing))
	}
}

// OfferFile reports whether the peer is to confirm its transfers in some memory. One that does not know
// how would take zeros for the bytes that a file has lost, and so those are left to be a crash.
func (m *Mover) OfferFile(s memory.Segment) (shrinkable bool) {
	if s.Kind() != memory.File || m.Traits.Hardware {
		return false
	}
	if shrinkable = m.Has(wire.Confirming); !shrinkable {
		s.Region().Unguard()
	}
	return shrinkable
}

// ServeConfirm answers the peer's question. find returns the memory that it is about, unless that is gone.
// ServeConfirm returns why that memory is no longer whole, or nil.
func (m *Mover) ServeConfirm(id wire.RequestID, r *wire.Request, find func(Source) (memory.Segment, bool)) (Source, error) {
	c, stage, from := &m.confirmations, wire.Stage(r.Args[0]), Source{r.Window, wire.MessageID(r.Args[1])}
	m.checkFiles()
	if file := c.files[from]; stage == wire.Closing && r.Args[2] != 0 {
		if file.reads--; file.reads > 0 {
			c.files[from] = file
		} else {
			delete(c.files, from)
		}
	}
	s, found := find(from)
	if !found {
		m.AnswerStatus(id, wire.NoWindow)
		return from, nil
	}
	err := s.Intact()
	if err == nil && stage == wire.Opening && r.Args[2] != 0 && s.Kind() == memory.File && m.Traits.Listens {
		if c.files == nil {
			c.files = make(map[Source]openFile)
		}
		c.files[from] = openFile{s, c.files[from].reads + 1}
	}
	m.AnswerError(id, err)
	return from, err
}

// checkFiles ends a peer whose connection may have lost an answer.
func (m *Mover) checkFiles() {
	for _, file := range m.confirmations.files {
		if err := file.memory.Intact(); err != nil {
			m.End(fmt.Errorf("%w: it was in the middle of a read: %w", op.ErrPeerLost, err))
			return
		}
	}
}
