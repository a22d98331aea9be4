package sdk

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// maxChunk keeps messages and heartbeats from waiting long behind a transfer.
	maxChunk = 1 << 20
	// maxBounce is small enough to stay in the cache between its two copies.
	maxBounce = 256 << 10
	// minStripe is the least that is worth a device of its own.
	minStripe = 64 << 10
	// maxLinkBytes bounds what one peer has in flight on a device.
	maxLinkBytes = 16 << 20
	// maxHeldBytes bounds the same for all peers of an EFA device, lost ones
	// included: about 60 MiB of reads from dead peers stall it for minutes.
	maxHeldBytes = 44 << 20
	// maxLinkBounces bounds a link's chunks in bounce buffers, which go cold if they wait.
	maxLinkBounces = 8
	// probedRead is the size from which a read waits for liveness_probe.
	probedRead = 64 << 10
	// maxAttempts is how often a chunk is tried, beyond once for each link.
	maxAttempts = 3
	// scrapSize holds an atomic's three words, or the byte that is read back.
	scrapSize = 64
)

// startTransfer moves o.total bytes to or from the memory that grants open. It
// needs Node.mu, as does all in this file.
func (o *op) startTransfer(grants []wire.Grant) {
	p := o.peer
	if o.remote.bars(o) {
		return
	}
	if o.kind == OpWrite && len(o.remote.tainted) > 0 && o.tainted() {
		o.end(errTainted)
		return
	}
	if o.stage == unconfirmed && o.total > 0 && o.shrinkable() {
		o.open()
		return
	}
	o.grants = grants
	o.live++
	if o.extras.notify {
		o.quiesceEarlier()
	}
	if o.total > 0 && !o.ended && o.doubt == nil {
		p.transfers.PushBack(&o.turn)
	}
	o.holdEnded()
	p.pump()
}

// quiesceEarlier reads a byte over each link on which earlier writes may lag,
// so that the op's notification overtakes none that had returned.
func (o *op) quiesceEarlier() {
	for _, l := range o.peer.links {
		if o.remote.unquiesced&(1<<l.index) != 0 && l.state == linkUp && o.doubt == nil {
			ch := o.newChunk(chunkReadBack)
			ch.quiesces = o.remote.lagging
			ch.send(l)
		}
	}
}

// pump issues chunks for as long as a link has room. Operations take turns, so
// a small one does not wait for the whole of a large one.
func (p *Peer) pump() {
	for p.err == nil && p.reroutes.Len()+p.transfers.Len() > 0 {
		l := p.linkWithRoom()
		if l == nil {
			return
		}
		if p.turn = l.index + 1; p.turn == len(p.links) {
			p.turn = 0
		}
		if ch, ok := p.reroutes.Pop(); ok {
			ch.send(l)
			continue
		}
		o := p.transfers.Front().Value
		if o.remote.bars(o) {
			continue
		}
		if o.span.region == nil && o.kind != OpAtomic && l.chunks >= maxLinkBounces && l.bytes >= maxLinkBounces*maxBounce {
			return
		}
		if !o.issue(l) {
			return
		}
	}
}

// linkWithRoom returns the link for the next chunk, or nil.
func (p *Peer) linkWithRoom() *link {
	best := p.leastLoaded(p.turn)
	if best == nil || best.hasRoom() {
		return best
	}
	// Each paced link has a limit of its own, so one that carries more may still have room.
	for _, l := range p.links {
		if l.device.traits.Paced && l.state == linkUp && l.heard && !l.suspect && l.hasRoom() {
			return l
		}
	}
	return nil
}

// hasRoom lets a link take at most half of the room that the device has left,
// and always one chunk, so that stuck peers never keep a healthy one waiting.
func (l *link) hasRoom() bool {
	d := l.device
	room := maxLinkBytes
	if d.traits.Probes {
		room = min(room, maxHeldBytes-d.pending)
	}
	return l.chunks == 0 || l.chunks < d.maxInFlight-d.inFlight && l.bytes*l.siblings < room && (!d.traits.Paced || l.flow.Open(l.bytes))
}

// issue sends the next chunk of the op whose turn it is, unless it must wait.
func (o *op) issue(l *link) bool {
	p := o.peer
	if o.kind == OpAtomic {
		o.turn.Unlink()
		o.issueAtomic()
		return true
	}
	if probe := time.Duration(o.node.cfg.LivenessProbe); probe > 0 && !p.proven && o.kind != OpWrite && o.total >= probedRead && l.device.traits.Probes {
		if p.probing {
			return false
		}
		if p.probing = true; p.probeDue == 0 {
			p.probeDue = o.node.clock() + probe + maxTick
		}
		o.newChunk(chunkProbe).send(l)
		return true
	}

	ch := o.cut(l)
	if o.turn.Unlink(); o.issued < o.total {
		p.transfers.PushBack(&o.turn)
	}
	if o.span.region == nil {
		var err error
		if ch.bounce, err = o.node.bounces.of(len(ch.local)).Get(); err != nil {
			ch.fail(err)
			return true
		}
		if ch.kind == chunkWrite {
			copy(ch.bounce.Data, ch.local)
		}
	}
	if ch.kind == chunkWrite && o.extras.sum {
		ch.sum()
	}
	ch.send(l)
	return true
}

// cut makes the next chunk, for a link, and moves the cursor past it.
func (o *op) cut(l *link) *chunk {
	p := o.peer
	page := Page{Remote: o.offset, Len: o.total}
	for o.paged {
		if page = o.pages[o.page]; o.into < page.Len {
			break
		}
		o.page, o.into = o.page+1, 0
	}
	size := min(page.Len-o.into, p.chunkSize)
	if l.device.traits.Paced {
		size = min(size, l.flow.Chunk())
	}
	if len(p.links) > 1 {
		size = min(size, max((o.total+len(p.links)-1)/len(p.links), minStripe))
	}
	if o.span.region == nil {
		size = min(size, maxBounce)
	}
	kind := chunkRead
	if o.kind == OpWrite {
		kind = chunkWrite
	}
	ch := o.newChunk(kind)
	ch.local, ch.offset = o.span.data[page.Local+o.into:][:size], page.Remote+int64(o.into)
	o.into, o.issued = o.into+size, o.issued+size
	ch.after = o.total - o.issued + o.following
	return ch
}

// holdEnded follows the end of a chunk's post or checksum. The last one
// finishes the transfer.
func (o *op) holdEnded() {
	o.remote.answerSuspend()
	if !o.ended && o.live == 1 && o.issued == o.total && o.doubt == nil {
		o.transferred()
	}
	o.letGo()
}

// transferred follows the last byte.
func (o *op) transferred() {
	switch err := o.span.intact(); {
	case err != nil:
		o.end(err)
	case o.mustConfirm():
		o.confirm()
	case o.parent != nil:
		o.parent.partLanded(o)
	case o.failsChecksum():
	case o.extras.notify:
		o.notify()
	case o.kind == OpRecv:
		o.messageLanded()
	default:
		o.end(nil)
	}
}

// failsChecksum ends a transfer whose CRC is not the expected one, and reports whether it did.
func (o *op) failsChecksum() bool {
	if !o.extras.check || CRC(o.crc) == o.extras.expected {
		return false
	}
	o.whole = true
	o.end(fmt.Errorf("%w: the CRC-32C is %08x, not %08x", ErrChecksum, o.crc, uint32(o.extras.expected)))
	return true
}

func (o *op) notify() {
	o.request = wire.Request{Verb: wire.Notify, Window: o.remote.id, Args: [6]uint64{uint64(o.extras.notice)}}
	o.ask()
}
