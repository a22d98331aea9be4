package sdk

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

type chunkKind uint8

const (
	chunkRead chunkKind = iota
	chunkWrite
	chunkReadBack // the last byte of a write that has completed
	chunkProbe    // a read of nothing, to see that the peer lives
	chunkAtomic
)

// chunk is one post's worth of an operation. It is under Node.mu, as is all in
// this file.
type chunk struct {
	chunkState
	place   list.Link[*chunk] // on op.chunks
	reroute list.Link[*chunk] // on Peer.reroutes
	job     checksum.Job[*chunk]
}

type chunkState struct {
	op       *op
	kind     chunkKind
	local    []byte // of the op's span
	offset   int64  // in the remote memory
	after    int    // bytes of the op that follow it
	bounce   *memory.Buffer
	scrap    *memory.Buffer
	atomic   ofi.Atomic
	post     *post
	moving   bool // the fabric is not done with it
	summing  bool // nor is the CRC pool
	orphan   bool
	timed    bool // for its link's flow
	attempts int
	quiesces uint64 // of a read-back for earlier writes: Remote.lagging when it was made
}

func (o *op) newChunk(kind chunkKind) *chunk {
	ch := o.node.spareChunks.Get()
	if ch == nil {
		ch = new(chunk)
		ch.place.Value, ch.reroute.Value, ch.job.Value = ch, ch, ch
	}
	ch.op, ch.kind, ch.moving = o, kind, true
	o.chunks.PushBack(&ch.place)
	o.live++
	return ch
}

// bytes returns the memory that the fabric moves for the chunk.
func (ch *chunk) bytes() []byte {
	if ch.bounce != nil {
		return ch.bounce.Data[:len(ch.local)]
	}
	return ch.local
}

// send queues the chunk on a link.
func (ch *chunk) send(l *link) {
	d := l.device
	var err error
	if ch.kind >= chunkReadBack && ch.scrap == nil {
		ch.scrap, err = d.node.scraps.Get()
	}
	if err == nil {
		ch.post, err = d.newPost(postChunk, l)
	}
	if err != nil {
		ch.fail(err)
		return
	}
	ch.post.chunk = ch
	l.waiting.PushBack(&ch.post.place)
	if l.chunks == 0 {
		l.landedAt = d.node.clock()
		l.peer.needTick()
	}
	if ch.timed = d.traits.Paced && l.flow.Post(ch.kind == chunkRead, l.chunks == 0); ch.timed {
		l.flow.Start(now(), len(ch.local), l.bytes)
	}
	l.chunks, l.bytes, d.pending = l.chunks+1, l.bytes+len(ch.local), d.pending+len(ch.local)
	if d.inFlight++; d.inFlight == 1 {
		d.expects.Store(true)
	}
	l.schedule()
}

// describe fills in the call to the provider.
func (ch *chunk) describe(c *ofi.Command, p *post) {
	l, w := p.link, p.link.device.worker
	grant := ch.op.grants[l.index]
	remote := ofi.Remote{Addr: grant.Base + uint64(ch.offset), Key: grant.Key}
	var local ofi.Local
	switch {
	case ch.kind >= chunkReadBack:
		local = ch.scrap.Local(w, 0)
	case ch.bounce != nil:
		local = ch.bounce.Local(w, len(ch.local))
	default:
		local = ch.op.span.region.claim.Local(w, ch.local)
	}
	switch ch.kind {
	case chunkRead, chunkProbe:
		c.Read(l.route, local, remote, p.context)
	case chunkWrite:
		c.Write(l.route, local, remote, p.context)
	case chunkReadBack:
		remote.Addr += uint64(max(len(ch.local)-1, 0))
		c.Read(l.route, ch.scrap.Local(w, 1), remote, p.context)
	case chunkAtomic:
		c.Atomic(l.route, local, ch.scrap.Data, remote, ch.atomic, p.context)
	}
}

// landed acts on the end of the chunk's post. started says whether the provider had taken it.
func (ch *chunk) landed(l *link, started bool, err error) {
	o, d := ch.op, l.device
	p := o.peer
	if started && err != nil {
		ch.taint(l)
	}
	ch.post = nil
	l.chunks, l.bytes, d.pending = l.chunks-1, l.bytes-len(ch.local), d.pending-len(ch.local)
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
	if ch.timed && err == nil {
		l.flow.Landed(now())
	} else if ch.timed {
		l.flow.Abandon()
	}
	if ch.kind == chunkProbe || ch.kind == chunkRead && err == nil {
		// The device may give up sooner than liveness_probe does; the next probe gets only the rest.
		if p.proven, p.probing = p.proven || err == nil, false; p.proven || o.ended || p.isForeign {
			p.probeDue = 0
		}
	}
	switch {
	case ch.kind == chunkWrite && err == nil && l.state == linkUp && o.readsBack(d):
		// Also if the op has failed: until then these bytes could land over a later write's.
		ch.kind = chunkReadBack
		ch.send(l)
	case ch.orphan || o.ended || o.doubt != nil:
		ch.stop()
	case err != nil:
		ch.failed(started, err)
	case ch.kind == chunkWrite && o.readsBack(d):
		ch.fail(errors.New("its link went down"))
	default:
		if ch.kind == chunkWrite && d.traits.LateWrites {
			o.remote.unquiesced |= 1 << l.index
			o.remote.lagging++
		} else if ch.quiesces != 0 && ch.quiesces == o.remote.lagging {
			o.remote.unquiesced &^= 1 << l.index
		}
		d.bytes += uint64(len(ch.local))
		if o.remote != nil {
			p.traffic.count(o.kind, len(ch.local))
		}
		ch.arrived()
	}
	p.pump()
}

// readsBack reports whether a write on d must be read back before it counts.
// Whatever quiesce_writes says, a notification or a flush never overtakes one.
func (o *op) readsBack(d *device) bool {
	quiesce, notifies := o.node.cfg.QuiesceWrites, o.extras.notify || o.parent != nil && o.parent.extras.notify
	return d.traits.LateWrites && (quiesce == nil || *quiesce || notifies || o.remote.info.Persistent)
}

func (ch *chunk) arrived() {
	o := ch.op
	switch ch.kind {
	case chunkRead:
		if ch.bounce != nil {
			copy(ch.local, ch.bounce.Data)
		}
		if o.extras.sum {
			ch.sum()
		}
	case chunkAtomic:
		o.value = ch.atomic.Result(ch.scrap.Data)
	}
	ch.stop()
}

// repeatable reports whether a chunk may be sent again. A write or atomic that
// has started may not: the original could land late, over newer data.
func (ch *chunk) repeatable(started bool) bool {
	p := ch.op.peer
	ch.attempts++
	if p.isForeign || ch.attempts > maxAttempts+len(p.links) {
		return false
	}
	return ch.kind == chunkRead || ch.kind == chunkProbe || ch.kind == chunkWrite && !started
}

func (ch *chunk) failed(started bool, err error) {
	o := ch.op
	switch {
	case !ch.repeatable(started):
		ch.fail(err)
	case ch.kind == chunkProbe:
		ch.stop() // the next turn sends another
	default:
		o.node.stats.Reroutes++
		o.peer.reroutes.PushBack(&ch.reroute)
	}
}

// fail gives up the chunk, and with it the operation.
func (ch *chunk) fail(err error) {
	ch.op.suspect(err)
	ch.stop()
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
		o.dropChunks()
		o.request = wire.Request{Verb: wire.Echo}
		o.ask()
	}
}

// orphaned handles a chunk that is in flight on a link which went down and
// cannot be closed. The provider may end it much later, or never.
func (ch *chunk) orphaned(cause error) {
	o, p := ch.op, ch.op.peer
	ch.taint(ch.post.link)
	ch.orphan = true
	o.orphans++
	o.orphanedAt, o.posted = o.node.clock(), true
	switch {
	case o.ended:
	case ch.kind == chunkProbe:
		p.probing, p.probeDue = false, 0
	case ch.kind == chunkRead && ch.bounce != nil && ch.repeatable(true):
		// A late original lands in its own bounce buffer, where it does no harm.
		again := o.newChunk(chunkRead)
		again.local, again.offset, again.after, again.attempts = ch.local, ch.offset, ch.after, ch.attempts
		var err error
		if again.bounce, err = o.node.bounces.of(len(ch.local)).Get(); err != nil {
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

// wanted reports whether a chunk that the provider has put off must still be posted.
func (ch *chunk) wanted() bool { return !ch.op.ended || ch.kind == chunkReadBack }

// dropChunks takes back the chunks that the provider does not have, except
// those that read back what it has had.
func (o *op) dropChunks() {
	for _, ch := range o.chunks.Values() {
		switch {
		case ch.op != o: // dropped meanwhile
		case ch.reroute.Linked():
			ch.reroute.Unlink()
			ch.stop()
		case ch.post == nil:
		case ch.post.state == postWaiting && ch.kind != chunkReadBack:
			ch.post.link.device.finish(ch.post, errDropped)
		default:
			o.posted = true
		}
	}
}

// crcSlack is how many checksums are left to the polling goroutine, between its
// steps, on a host with no core to spare: there a thread of the pool would only
// take the core of that goroutine or of the peer.
const crcSlack = 16

func (ch *chunk) sum() {
	ch.summing = true
	ch.op.live++
	ch.job.Data, ch.job.Following = ch.bytes(), ch.after
	if ch.op.span.inFile() {
		ch.job.Guard = ch.op.span.region.claim
	}
	slack := 0
	if processors.Load() <= 2 {
		slack = crcSlack
	}
	ch.op.node.crc.Add(&ch.job, slack)
}

// summed takes a chunk's share of the CRC, on a goroutine of the pool.
func (n *Node) summed(ch *chunk, share uint32) {
	n.mu.Lock()
	defer n.unlockLater()
	o := ch.op
	o.crc ^= share
	ch.summing, ch.job.Data, ch.job.Guard = false, nil, nil
	ch.recycle()
	o.holdEnded()
}

// stop marks the fabric as done with the chunk.
func (ch *chunk) stop() {
	o, orphan := ch.op, ch.orphan
	ch.moving = false
	ch.recycle()
	if orphan {
		o.orphans--
		o.review()
		return
	}
	o.holdEnded()
}

func (ch *chunk) recycle() {
	if ch.moving || ch.summing {
		return
	}
	n := ch.op.node
	if ch.bounce != nil {
		n.bounces.of(len(ch.bounce.Data)).Put(ch.bounce)
	}
	if ch.scrap != nil {
		n.scraps.Put(ch.scrap)
	}
	ch.place.Unlink()
	ch.chunkState = chunkState{}
	n.spareChunks.Put(ch)
}
