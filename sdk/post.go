package sdk

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

type postKind uint8

const (
	postReceive postKind = iota
	postPacket
	postChunk
)

type postState uint8

const (
	postFree    postState = iota
	postWaiting           // for its turn, or after EAGAIN
	postFlying            // in a batch, or with the provider
)

// post is one call to the provider. It owns a context in the worker's slab.
type post struct {
	kind     postKind
	state    postState
	injected bool // it ends when the call returns
	orphan   bool // its link is down and cannot be closed
	dropped  bool // its connection has been
	oldKey   bool // it was posted under a registration that is about to be closed
	fenced   int  // the length of the read that it was, before that moved to another link
	context  ofi.Context
	link     *link
	place    list.Link[*post] // on the link's waiting or flying list
	since    time.Duration    // when it first met EAGAIN, or zero

	packet   *packet
	chunk    *chunk
	buffer   *memory.Buffer // of a receive
	endpoint *ofi.Endpoint  // of a receive
}

var errNoContext = errors.New("too many operations are stuck on this device")

// newPost needs Node.mu, as does all in this file.
func (d *device) newPost(kind postKind, l *link) (*post, error) {
	var p *post
	if last := len(d.free) - 1; last >= 0 {
		p, d.free = d.free[last], d.free[:last]
	} else if len(d.posts) < d.worker.Contexts() {
		p = &post{context: ofi.Context{Slot: uint32(len(d.posts))}}
		p.place.Value = p
		d.posts = append(d.posts, p)
	} else {
		return nil, errNoContext
	}
	p.kind, p.state, p.link = kind, postWaiting, l
	return p, nil
}

func (d *device) freePost(p *post) {
	p.place.Unlink()
	if p.orphan {
		d.orphans--
	}
	d.pending -= p.fenced
	p.context = p.context.Next()
	p.state, p.injected, p.orphan, p.oldKey, p.fenced, p.since = postFree, false, false, false, 0, 0
	p.dropped = false
	p.link, p.packet, p.chunk, p.buffer, p.endpoint = nil, nil, nil, nil, nil
	d.free = append(d.free, p)
}

// addReceives gives an endpoint its ring of receives. l is the link that owns
// the endpoint, or nil for the device's shared one. It needs the progress lock too.
func (d *device) addReceives(l *link, endpoint *ofi.Endpoint) ([]*post, error) {
	var posts []*post
	for range min(d.traits.Receives, d.worker.ReceiveDepth()) {
		p, err := d.newPost(postReceive, l)
		if err != nil {
			return posts, err
		}
		if p.buffer, err = d.receives.Get(); err != nil {
			d.freePost(p)
			return posts, err
		}
		p.endpoint = endpoint
		posts, d.refill = append(posts, p), append(d.refill, p)
	}
	return posts, nil
}

// finish ends a post other than a receive: with its completion, with the error
// that the provider refused it with, or because it will never be posted.
func (d *device) finish(p *post, err error) {
	l, pkt, ch, started := p.link, p.packet, p.chunk, p.state == postFlying
	dropped := p.dropped
	d.freePost(p)
	if err != nil {
		l.fault(err, dropped)
	}
	if ch != nil {
		ch.landed(l, started, err)
	} else if pkt != nil {
		if l.packets--; pkt.barrier && err == nil {
			l.barriersPassed++
		}
		d.node.releasePacket(pkt)
	}
}

// enlist adds a post to the worker's batch.
func (d *device) enlist(p *post, follows bool) {
	p.state = postFlying
	d.batch = append(d.batch, p)
	c := d.worker.Add()
	switch p.kind {
	case postReceive:
		c.Receive(p.endpoint, p.buffer.Local(d.worker, len(p.buffer.Data)), p.context)
	case postPacket:
		p.injected = c.Send(p.link.route, p.packet.buffer.Local(d.worker, len(p.packet.data)), p.context, !p.packet.barrier)
	case postChunk:
		p.chunk.describe(c, p)
	}
	c.Follows(follows)
}
