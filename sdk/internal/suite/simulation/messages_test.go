package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/sdk"
)

// job is work between two nodes. It starts goroutines, and leaves audits.
type job struct {
	name  string
	start func(route)
}

var jobs = []job{
	{"messages", func(r route) { converse(r, receiveInTurn) }},
	{"queued receives", func(r route) { converse(r, receiveQueued) }},
	{"flood", passFlood},
	{"transfers", transfer},
	{"queued transfers", transferQueued},
	{"series", transferSeries},
	{"atomics", count},
	{"revoke", revoke},
}

// letter is a message, which starts with its number.
type letter struct {
	data     []byte
	outcome  outcome // of sending it
	received bool
}

// conversation is the messages on one tag. The last is empty.
type conversation struct {
	tag     sdk.Tag
	letters []*letter
}

func converse(r route, receive func(route, *conversation)) {
	r.tags += 1 << 8
	c := &conversation{tag: r.tags}
	r.spawn(r.from, func() { send(r, c) })
	r.spawn(r.to, func() {
		if r.Chance(0.5) {
			r.to.process.Sleep(r.soon())
		}
		receive(r.back(), c)
	})
	r.audits = append(r.audits, func() {
		for i, l := range c.letters {
			r.require(l.outcome != notDone || !l.received, "message %d arrived, though its Send failed", i)
			hole := slices.ContainsFunc(c.letters[i:], func(later *letter) bool { return later.received })
			r.require(l.outcome != done || l.received || r.doomed() && !hole, "message %d was accepted, and never arrived", i)
		}
	})
}

func send(r route, c *conversation) {
	for i := range 1 + r.IntN(8) {
		l := &letter{data: bytes.Clone(r.payload(r.size()))}
		binary.LittleEndian.PutUint16(l.data, uint16(i))
		c.letters = append(c.letters, l)
		b := r.buffer(l.data)
		ctx, cancel := r.fickle()
		l.outcome = r.judge(ctx, "send", r.peer.SendSpan(ctx, c.tag, b.Span))
		cancel()
		r.reuse("send", b, l.outcome)
	}
	r.judge(r.ctx, "send", r.peer.Send(r.ctx, c.tag, nil))
}

// accept checks a message, and returns its number. That of the last is above all others.
func (c *conversation) accept(r route, m sdk.Message) int {
	r.require(m.From == r.peer && m.Tag == c.tag, "a receive for %v and tag %d got %v and tag %d", r.peer, c.tag, m.From, m.Tag)
	if m.N == 0 {
		return len(c.letters)
	}
	i := int(binary.LittleEndian.Uint16(m.Data))
	r.require(i < len(c.letters) && bytes.Equal(m.Data, c.letters[i].data), "message %d has the wrong bytes", i)
	r.require(!c.letters[i].received, "message %d arrived twice", i)
	c.letters[i].received = true
	return i
}

// inbox returns a buffer for any message. It is plain where a receive into a region could fail with its rail.
func (r route) inbox() buffer {
	if r.strandsReads() {
		return plain(noise[:maxSize])
	}
	return r.buffer(noise[:maxSize])
}

// patient is fickle, except after failures in a row.
func (r route) patient(failures int) (context.Context, context.CancelFunc) {
	if failures >= 2 {
		return r.ctx, func() {}
	}
	return r.fickle()
}

// receiveInTurn makes one receive at a time, in each of the ways that there are.
func receiveInTurn(r route, c *conversation) {
	for last, failures := -1, 0; ; {
		ctx, cancel := r.patient(failures)
		mask := sdk.Mask(^sdk.Tag(pick(r.World, 0, 0xff)))
		var m sdk.Message
		var b buffer
		var err error
		switch way := r.IntN(3); {
		case way == 0:
			m, err = r.peer.RecvPooled(ctx, c.tag, mask)
		case way == 1 && !r.Trouble.fatal(): // a receive from anyone outlasts its sender
			b = r.inbox()
			m, err = r.from.RecvSpan(ctx, c.tag, b.Span, mask)
		default:
			b = r.inbox()
			m, err = r.peer.RecvSpan(ctx, c.tag, b.Span, mask)
		}
		o := r.judge(ctx, "receive", err)
		if failures++; o == done {
			next := c.accept(r, m)
			r.require(next > last, "message %d came after %d", next, last)
			last, failures = next, 0
			m.Release()
		}
		over := o == done && m.N == 0 || o != done && ctx.Err() == nil
		cancel()
		if r.reuse("receive", b, o); over {
			return
		}
	}
}

// receiveQueued keeps several receives posted, each with a context of its own. They must end in
// the order of their messages, whichever of them are cancelled.
func receiveQueued(r route, c *conversation) {
	const depth = 3
	queue := r.from.NewQueue(depth)
	defer queue.Close()
	type receive struct {
		ctx    context.Context
		cancel context.CancelFunc
		buffer buffer
	}
	over, ending := context.WithCancel(r.ctx)
	defer ending()
	var posted []receive
	completions, ended := make([]sdk.Completion, depth), make(map[sdk.OpID]bool)
	for last, lastID, failures := -1, sdk.OpID(0), 0; over.Err() == nil || len(ended) < len(posted); {
		for over.Err() == nil && len(posted)-len(ended) < depth {
			ctx, cancel := r.patient(failures / depth)
			ctx, stop := context.WithCancel(ctx)
			next := receive{ctx, func() { stop(); cancel() }, r.inbox()}
			n, err := queue.Submit(ctx, r.peer.RecvOp(sdk.OpID(len(posted)), c.tag, next.buffer.Span))
			if r.judge(ctx, "submit", err); n == 1 {
				posted = append(posted, next)
			} else if ctx.Err() == nil {
				ending()
			}
		}
		if over.Err() != nil {
			for _, p := range posted {
				p.cancel()
			}
		}
		if len(ended) == len(posted) {
			continue
		}
		n, err := queue.Wait(r.ctx, completions)
		if r.judge(r.ctx, "wait", err) != done {
			return
		}
		for _, end := range completions[:n] {
			r.require(int(end.ID) < len(posted) && !ended[end.ID], "receive %d ended twice", end.ID)
			ended[end.ID] = true
			p := posted[end.ID]
			o := r.judge(p.ctx, "queued receive", end.Err)
			if failures++; o == done {
				next := c.accept(r, end.Message)
				r.require(next > last && end.ID >= lastID, "receive %d got message %d, after %d got %d", end.ID, next, lastID, last)
				last, lastID, failures = next, end.ID, 0
			}
			if o == done && end.N == 0 || o != done && p.ctx.Err() == nil {
				ending()
			}
			r.reuse("queued receive", p.buffer, o)
		}
	}
}

// passFlood has receives that are posted together wait for messages behind others, which nobody receives.
func passFlood(r route) {
	const count = 3
	r.tags += 2 << 8
	flood, wanted := r.tags-1<<8, r.tags
	// drive submits ops, and waits for those whose id is not zero.
	drive := func(r route, ops []sdk.Op) {
		queue := r.from.NewQueue(len(ops))
		defer queue.Close()
		_, err := queue.Submit(r.ctx, ops...)
		var end [1]sdk.Completion
		for left := count; r.judge(r.ctx, "queue", err) == done && left > 0; {
			if _, err = queue.Wait(r.ctx, end[:]); err == nil && end[0].ID != 0 && r.judge(r.ctx, "pass a flood", end[0].Err) == done {
				r.require(end[0].N == int(end[0].ID), "operation %d moved %d bytes", end[0].ID, end[0].N)
			}
			if end[0].ID != 0 {
				left--
			}
		}
	}
	var floods, sends, receives []sdk.Op
	for size := 1; size <= count; size++ {
		floods = append(floods, r.peer.SendOp(0, flood, sdk.Bytes(nil)))
		sends = append(sends, r.peer.SendOp(sdk.OpID(size), wanted, sdk.Bytes(r.payload(size))))
		receives = append(receives, r.back().peer.RecvOp(sdk.OpID(size), wanted, sdk.Bytes(make([]byte, count))))
	}
	r.spawn(r.from, func() { drive(r, append(floods, sends...)) })
	r.spawn(r.to, func() {
		r.to.process.Sleep(r.soon())
		drive(r.back(), receives)
	})
}
