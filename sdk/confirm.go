package sdk

import (
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A provider that moves bytes with the CPU cannot tell that they are no longer the right ones: the
// key was diverted, or the file has shrunk. Then a transfer counts only once its owner has confirmed it.
// One in a file also asks before it starts, since tcp does not survive a page that is missing.
// All here needs Node.mu.

// confirmStage is how far a transfer has come with its owner.
type confirmStage uint8

const (
	unconfirmed confirmStage = iota
	opening                  // it waits to start
	opened
	closing // it has landed, and waits to count
	confirmed
)

// confirmations is what decides, in either direction, which transfers are confirmed.
type confirmations struct {
	asked     bool // the peer has diverted a key
	fileReads int  // of this node's, from their opening until they settle
	// files has the peer's reads that are open. If one meets a missing page, tcp drops its answer,
	// and takes the next for it. So every read beside them is confirmed too.
	files map[source]openFile
}

// source names what a transfer reaches at its owner: a window, or else a large message.
type source struct {
	window  wire.WindowID
	message wire.MessageID
}

type openFile struct {
	claim *memory.Claim
	reads int
}

func (o *op) shrinkable() bool {
	return o.remote != nil && o.remote.info.Shrinkable || o.message != nil && o.message.shrinkable
}

// mustConfirm reports whether a transfer that has landed does not count yet.
func (o *op) mustConfirm() bool {
	c := &o.peer.confirmations
	return o.stage != confirmed && (o.shrinkable() || o.kind != OpWrite && (c.asked || c.fileReads > 0))
}

func (o *op) confirmation(stage wire.Stage) wire.Request {
	r := wire.Request{Verb: wire.Confirm, Args: [6]uint64{uint64(stage)}}
	if o.remote != nil {
		r.Window = o.remote.id
	} else {
		r.Args[1] = uint64(o.message.announcement.ID)
	}
	if o.kind != OpWrite {
		r.Args[2] = 1
	}
	return r
}

// open asks before a transfer of a file's bytes.
func (o *op) open() {
	if o.kind != OpWrite {
		o.peer.confirmations.fileReads++
	}
	o.stage, o.request = opening, o.confirmation(wire.Opening)
	o.ask()
}

// confirm asks after a transfer.
func (o *op) confirm() {
	stage := wire.Landed
	if o.stage == opened {
		stage = wire.Closing
	}
	o.stage, o.request = closing, o.confirmation(stage)
	o.ask()
}

func (o *op) receiveConfirmation(err error) {
	switch {
	case err != nil:
		o.stage = confirmed
		o.end(err)
	case o.stage == closing:
		o.stage = confirmed
		o.transferred()
	case o.message != nil:
		o.stage = opened
		o.startTransfer(o.message.announcement.Grants)
	default:
		o.stage = opened
		o.startTransfer(o.remote.grants)
	}
}

// closeRead follows the settling of an op that has asked. An Opening that went out gets its Closing.
func (o *op) closeRead() {
	if o.kind == OpWrite || o.total == 0 || !o.shrinkable() {
		return
	}
	o.peer.confirmations.fileReads--
	if sent := o.slot != 0; o.stage == opened || o.stage == opening && sent || o.stage == closing && !sent {
		o.peer.askUnwatched(o.confirmation(wire.Closing))
	}
}

// offerFile reports whether the peer is to confirm its transfers in a region. One that does not know
// how would take zeros for the bytes that a file has lost, and so those are left to be a crash.
func (p *Peer) offerFile(r *Region) (shrinkable bool) {
	if !r.claim.InFile() || p.transport.traits.Hardware {
		return false
	}
	if shrinkable = p.terms.Features.Has(wire.Confirming); !shrinkable {
		r.claim.Unguard()
	}
	return shrinkable
}

func (p *Peer) serveConfirm(r *wire.Request) *wire.Reply {
	c, stage, from := &p.confirmations, wire.Stage(r.Args[0]), source{r.Window, wire.MessageID(r.Args[1])}
	p.checkFiles()
	if file := c.files[from]; stage == wire.Closing && r.Args[2] != 0 {
		if file.reads--; file.reads > 0 {
			c.files[from] = file
		} else {
			delete(c.files, from)
		}
	}

	var span Span
	w, rs := p.node.windows[from.window], p.rendezvous[from.message]
	switch _, attached := p.attached[w]; {
	case rs != nil && rs.op != nil:
		span = rs.op.span
	case rs != nil:
	case !attached || w.diverted:
		return &wire.Reply{Status: wire.NoWindow}
	default:
		span = w.region.All()
	}
	if err := span.intact(); err != nil {
		if rs != nil {
			rs.op.end(err) // which withdraws it
		}
		return failedReply(err)
	}
	if stage == wire.Opening && r.Args[2] != 0 && span.inFile() && p.transport.traits.Listens {
		if c.files == nil {
			c.files = make(map[source]openFile)
		}
		c.files[from] = openFile{span.region.claim, c.files[from].reads + 1}
	}
	return &wire.Reply{}
}

// checkFiles ends a peer whose connection may have lost an answer.
func (p *Peer) checkFiles() {
	for _, file := range p.confirmations.files {
		if err := file.claim.Intact(); err != nil {
			p.end(fmt.Errorf("%w: it was in the middle of a read: %w", ErrPeerLost, err))
			return
		}
	}
}
