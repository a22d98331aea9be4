package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
	"github.com/weft-fabric/weft/sys"
)

type pieceKind uint8

const (
	pieceRead pieceKind = iota
	pieceWrite
	pieceReadBack // the last byte of a write that has completed
	pieceProbe    // a read of nothing, to see that the peer lives
	pieceAtomic
)

// piece is one post's worth of an operation. It is under Node.mu, as is all in
// this file.
type piece struct {
	pieceState
	place   list.Link[*piece] // on op.pieces
	reroute list.Link[*piece] // on Peer.reroutes
	job     checksum.Job[*piece]
}

type pieceState struct {
	op       *op
	kind     pieceKind
	local    []byte // of the op's span
	offset   int64  // in the remote memory
	after    int    // bytes of the op that follow it
	stage    *memory.Buffer
	scrap    *memory.Buffer
	atomic   worker.Atomic
	post     *post
	moving   bool // the fabric is not done with it
	summing  bool // nor is the CRC pool
	orphan   bool
	timed    bool // for its link's flow
	attempts int
	quiesces uint64 // of a read-back for earlier writes: Remote.lagging when it was made
}

func (o *op) newPiece(kind pieceKind) *piece {
	pc := o.node.sparePieces.Get()
	if pc == nil {
		pc = new(piece)
		pc.place.Value, pc.reroute.Value, pc.job.Value = pc, pc, pc
	}
	pc.op, pc.kind, pc.moving = o, kind, true
	o.pieces.PushBack(&pc.place)
	o.live++
	return pc
}

// bytes returns the memory that the fabric moves for the piece.
func (pc *piece) bytes() []byte {
	if pc.stage != nil {
		return pc.stage.Data[:len(pc.local)]
	}
	return pc.local
}

// send queues the piece on a link.
func (pc *piece) send(l *link) {
	d := l.device
	var err error
	if pc.kind >= pieceReadBack && pc.scrap == nil {
		pc.scrap, err = d.node.scraps.Get()
	}
	if err == nil {
		pc.post, err = d.newPost(postPiece, l)
	}
	if err != nil {
		pc.fail(err)
		return
	}
	pc.post.piece = pc
	l.waiting.PushBack(&pc.post.place)
	if l.pieces == 0 {
		l.landedAt = d.node.clock()
		l.peer.stir()
	}
	if pc.timed = d.traits.Paced && l.flow.Post(pc.kind == pieceRead, l.pieces == 0); pc.timed {
		l.flow.Start(now(), len(pc.local), l.bytes)
	}
	l.pieces, l.bytes, d.pending = l.pieces+1, l.bytes+len(pc.local), d.pending+len(pc.local)
	if d.inFlight++; d.inFlight == 1 {
		d.expects.Store(true)
	}
	l.schedule()
}

// describe fills in the call to the provider.
func (pc *piece) describe(c *worker.Command, p *post) {
	l, w := p.link, p.link.device.worker
	grant := pc.op.grants[l.index]
	remote := worker.Remote{Addr: grant.Base + uint64(pc.offset), Key: grant.Key}
	var local worker.Local
	switch {
	case pc.kind >= pieceReadBack:
		local = pc.scrap.Local(w, 0)
	case pc.stage != nil:
		local = pc.stage.Local(w, len(pc.local))
	default:
		local = pc.op.span.region.claim.Local(w, pc.local)
	}
	switch pc.kind {
	case pieceRead, pieceProbe:
		c.Read(l.route, local, remote, p.context)
	case pieceWrite:
		c.Write(l.route, local, remote, p.context)
	case pieceReadBack:
		remote.Addr += uint64(max(len(pc.local)-1, 0))
		c.Read(l.route, pc.scrap.Local(w, 1), remote, p.context)
	case pieceAtomic:
		c.Atomic(l.route, local, pc.scrap.Data, remote, pc.atomic, p.context)
	}
}

// landed acts on the end of the piece's post. started says whether the provider had taken it.
func (pc *piece) landed(l *link, started bool, err error) {
	o, d := pc.op, l.device
	p := o.peer
	if started && err != nil {
		pc.haunt(l)
	}
	pc.post = nil
	l.pieces, l.bytes, d.pending = l.pieces-1, l.bytes-len(pc.local), d.pending-len(pc.local)
	if l.state != linkDown {
		if d.inFlight--; d.inFlight == 0 {
			d.expects.Store(false)
		}
	}
	if started {
		l.landedAt = d.node.clock()
	}
	if err == nil && !d.traits.Hardware {
		l.hear(l.landedAt) // a device would serve it even if its process were stopped
	}
	if err == nil && p.isForeign && !l.connected {
		l.connected = true
		go p.findSockets()
	}
	if pc.timed && err == nil {
		l.flow.Landed(now())
	} else if pc.timed {
		l.flow.Abandon()
	}
	if pc.kind == pieceProbe || pc.kind == pieceRead && err == nil {
		// The device may give up sooner than liveness_probe does; the next probe gets only the rest.
		if p.proven, p.probing = p.proven || err == nil, false; p.proven || o.ended || p.isForeign {
			p.probeDue = 0
		}
	}
	switch {
	case pc.kind == pieceWrite && err == nil && l.state == linkUp && o.readsBack(d):
		// Also if the op has failed: until then these bytes could land over a later write's.
		pc.kind = pieceReadBack
		pc.send(l)
	case pc.orphan || o.ended || o.doubt != nil:
		pc.stop()
	case err != nil:
		pc.failed(started, err)
	case pc.kind == pieceWrite && o.readsBack(d):
		pc.fail(errors.New("its link went down"))
	default:
		if pc.kind == pieceWrite && d.traits.LateWrites {
			o.remote.unquiesced |= 1 << l.index
			o.remote.lagging++
		} else if pc.quiesces != 0 && pc.quiesces == o.remote.lagging {
			o.remote.unquiesced &^= 1 << l.index
		}
		d.bytes += uint64(len(pc.local))
		if o.remote != nil {
			p.traffic.count(o.kind, len(pc.local))
		}
		pc.arrived()
	}
	p.pump()
}

// readsBack reports whether a write on d must be read back before it counts.
// Whatever quiesce_writes says, a notification or a flush never overtakes one.
func (o *op) readsBack(d *device) bool {
	quiesce, notifies := o.node.cfg.QuiesceWrites, o.extras.notify || o.parent != nil && o.parent.extras.notify
	return d.traits.LateWrites && (quiesce == nil || *quiesce || notifies || o.remote.info.Persistent)
}

func (pc *piece) arrived() {
	o := pc.op
	switch pc.kind {
	case pieceRead:
		if pc.stage != nil {
			copy(pc.local, pc.stage.Data)
		}
		if o.extras.sum {
			pc.sum()
		}
	case pieceAtomic:
		o.value = pc.atomic.Result(pc.scrap.Data)
	}
	pc.stop()
}

// repeatable reports whether a piece may be sent again. A write or atomic that
// has started may not: the original could land late, over newer data.
func (pc *piece) repeatable(started bool) bool {
	p := pc.op.peer
	pc.attempts++
	if p.isForeign || pc.attempts > maxAttempts+len(p.links) {
		return false
	}
	return pc.kind == pieceRead || pc.kind == pieceProbe || pc.kind == pieceWrite && !started
}

func (pc *piece) failed(started bool, err error) {
	o := pc.op
	switch {
	case !pc.repeatable(started):
		pc.fail(err)
	case pc.kind == pieceProbe:
		pc.stop() // the next turn sends another
	default:
		o.node.stats.Reroutes++
		o.peer.reroutes.PushBack(&pc.reroute)
	}
}

// fail gives up the piece, and with it the operation.
func (pc *piece) fail(err error) {
	pc.op.suspect(err)
	pc.stop()
}

// suspect fails an op with an error from the provider, once the peer has shown
// that it lives. If it does not, ErrPeerLost is the better answer.
func (o *op) suspect(err error) {
	switch {
	case o.ended || o.doubt != nil:
	case o.peer.isForeign:
		if errors.Is(err, sys.FI_ECANCELED) {
			err = fmt.Errorf("%w; the peer may be gone, or the key, range or rights of this or a concurrent operation wrong", err)
		}
		o.end(err)
	default:
		o.doubt = err
		o.turn.Unlink()
		o.dropPieces()
		o.request = wire.Request{Verb: wire.Echo}
		o.ask()
	}
}

// orphaned handles a piece that is in flight on a link which went down and
// cannot be closed. The provider may end it much later, or never.
func (pc *piece) orphaned(cause error) {
	o, p := pc.op, pc.op.peer
	pc.haunt(pc.post.link)
	pc.orphan = true
	o.orphans++
	o.orphanedAt, o.posted = o.node.clock(), true
	switch {
	case o.ended:
	case pc.kind == pieceProbe:
		p.probing, p.probeDue = false, 0
	case pc.kind == pieceRead && pc.stage != nil && pc.repeatable(true):
		// A late original lands in its own staging buffer, where it does no harm.
		again := o.newPiece(pieceRead)
		again.local, again.offset, again.after, again.attempts = pc.local, pc.offset, pc.after, pc.attempts
		var err error
		if again.stage, err = o.node.staging.of(len(pc.local)).Get(); err != nil {
			again.fail(err)
		} else {
			p.reroutes.PushBack(&again.reroute)
		}
	case !p.isForeign:
		o.suspect(cause)
	case p.lossCause != nil:
		o.end(p.lossCause)
	}
	o.holdEnded()
	p.pump()
}

// wanted reports whether a piece that the provider has put off must still be posted.
func (pc *piece) wanted() bool { return !pc.op.ended || pc.kind == pieceReadBack }

// dropPieces takes back the pieces that the provider does not have, except
// those that read back what it has had.
func (o *op) dropPieces() {
	for _, pc := range o.pieces.Values() {
		switch {
		case pc.op != o: // dropped meanwhile
		case pc.reroute.Linked():
			pc.reroute.Unlink()
			pc.stop()
		case pc.post == nil:
		case pc.post.state == postWaiting && pc.kind != pieceReadBack:
			pc.post.link.device.finish(pc.post, errDropped)
		default:
			o.posted = true
		}
	}
}

// crcSlack is how many checksums are left to the polling goroutine, between its
// steps, on a host with no core to spare: there a thread of the pool would only
// take the core of that goroutine or of the peer.
const crcSlack = 16

func (pc *piece) sum() {
	pc.summing = true
	pc.op.live++
	pc.job.Data, pc.job.Following = pc.bytes(), pc.after
	if pc.op.span.inFile() {
		pc.job.Guard = pc.op.span.region.claim
	}
	slack := 0
	if processors.Load() <= 2 {
		slack = crcSlack
	}
	pc.op.node.crc.Add(&pc.job, slack)
}

// summed takes a piece's share of the CRC, on a goroutine of the pool.
func (n *Node) summed(pc *piece, share uint32) {
	n.mu.Lock()
	defer n.unlockLater()
	o := pc.op
	o.crc ^= share
	pc.summing, pc.job.Data, pc.job.Guard = false, nil, nil
	pc.recycle()
	o.holdEnded()
}

// stop marks the fabric as done with the piece.
func (pc *piece) stop() {
	o, orphan := pc.op, pc.orphan
	pc.moving = false
	pc.recycle()
	if orphan {
		o.orphans--
		o.review()
		return
	}
	o.holdEnded()
}

func (pc *piece) recycle() {
	if pc.moving || pc.summing {
		return
	}
	n := pc.op.node
	if pc.stage != nil {
		n.staging.of(len(pc.stage.Data)).Put(pc.stage)
	}
	if pc.scrap != nil {
		n.scraps.Put(pc.scrap)
	}
	pc.place.Unlink()
	pc.pieceState = pieceState{}
	n.sparePieces.Put(pc)
}
