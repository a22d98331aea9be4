//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk"
)

// ask numbers a request and sends it.
func (c *client) ask(ctx context.Context, r request) error {
	r.Number = c.next
	c.next++
	span := c.span(0, requestSize+int(r.Payload.Len))
	r.appendTo(span.Bytes()[:0], c.noise)
	return c.peer.SendSpan(ctx, c.lane.requests(), span)
}

func (c *client) expect(ctx context.Context, want excerpt) error {
	m, err := c.peer.RecvSpan(ctx, c.lane.replies(), c.span(0, maxPayload))
	if err != nil {
		return err
	}
	return compare("reply", m.Data, c.noise.at(want))
}

func (c *client) draw() excerpt { return c.noise.draw(c.random, drawSize(c.random)) }

func (c *client) echo(ctx context.Context) error {
	r := request{Verb: verbEcho, Payload: c.draw(), Other: c.draw()}
	if err := c.ask(ctx, r); err != nil {
		return err
	}
	return c.expect(ctx, r.Other)
}

func (c *client) burst(ctx context.Context) error {
	for range c.random.IntN(192) {
		r := request{Verb: verbNote, Number: c.next, Payload: c.draw()}
		c.next++
		if err := c.peer.Send(ctx, c.lane.requests(), r.appendTo(c.plain[:0], c.noise)); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) truncate(ctx context.Context) error {
	r := request{Verb: verbEcho, Other: c.noise.draw(c.random, 1+c.drawLarge())}
	if err := c.ask(ctx, r); err != nil {
		return err
	}
	room := c.span(0, c.random.IntN(int(r.Other.Len)))
	m, err := c.peer.RecvSpan(ctx, c.lane.replies(), room)
	if _, truncated := errors.AsType[*sdk.TruncatedError](err); err != nil && !truncated {
		return err
	}
	if err == nil || m.N != int(r.Other.Len) {
		return fmt.Errorf("%d bytes into %d gave a length of %d, and truncated = %t", r.Other.Len, room.Len(), m.N, err != nil)
	}
	return compare("truncated reply", m.Data, c.noise.at(r.Other)[:room.Len()])
}

// cancelSend relies on the server: it would see a number twice if a failed Send
// arrived, and poison if the buffer were read late.
func (c *client) cancelSend(ctx context.Context) error {
	r := request{Verb: verbNote, Number: c.next, Payload: c.noise.draw(c.random, c.drawLarge())}
	brief, cancel := hasty(ctx, c.random)
	defer cancel()
	if c.random.IntN(2) == 0 {
		r.Verb = verbStray
		message := r.appendTo(c.region.Bytes()[:0], c.noise)
		if err := c.peer.SendSpan(brief, c.lane.requests(), c.region.Span(0, len(message))); !c.cancelled(err) {
			return err
		}
		return c.region.Settle(ctx)
	}
	message := r.appendTo(nil, c.noise)
	if err := c.peer.Send(brief, c.lane.requests(), message); err == nil {
		c.next++
	} else if !c.cancelled(err) {
		return err
	}
	return c.spend(message)
}

func (c *client) cancelRecv(ctx context.Context) error {
	r := request{Verb: verbEcho, Other: c.noise.draw(c.random, c.drawLarge())}
	if err := c.ask(ctx, r); err != nil {
		return err
	}
	brief, cancel := hasty(ctx, c.random)
	defer cancel()
	buffer, inRegion := sdk.Bytes(make([]byte, r.Other.Len)), c.random.IntN(2) == 0
	if inRegion {
		buffer = c.region.Span(0, int(r.Other.Len))
	}
	m, err := c.peer.RecvSpan(brief, c.lane.replies(), buffer)
	switch {
	case err == nil:
		return compare("reply", m.Data, c.noise.at(r.Other))
	case !c.cancelled(err):
		return err
	case !inRegion:
		if err := c.spend(buffer.Bytes()); err != nil {
			return err
		}
	}
	// Without Settle: a receive into the same bytes must wait by itself.
	if err := c.expect(ctx, r.Other); err != nil {
		return err
	}
	return c.region.Settle(ctx)
}
