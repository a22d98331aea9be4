//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk"
)

// maxBatch is the most operations that a step has under way. Each gets a
// stretch of the window and of the local buffers to itself.
const maxBatch = 64

func (c *client) place(size int) int { return c.random.IntN(windowSize - size + 1) }

// write has the owner look at once, since nil means that the bytes are there.
func (c *client) write(ctx context.Context) error {
	r := request{Verb: verbAudit, Other: c.draw()}
	data := c.noise.at(r.Other)
	offset, source := c.place(len(data)), c.span(c.place(len(data)), len(data))
	r.Offset = uint32(offset)
	copy(source.Bytes(), data)
	copy(c.shadow[offset:], data)
	var options []sdk.TransferOption
	if c.random.IntN(3) == 0 {
		r.Verb, options = verbNoticed, append(options, sdk.Notify(sdk.Notice(c.next)))
	}
	if c.random.IntN(4) == 0 {
		options = append(options, sdk.ExpectCRC(sdk.Checksum(data)))
	}
	if err := c.remote.Write(ctx, source, int64(offset), options...); err != nil {
		return c.blame(err)
	}
	if err := c.ask(ctx, r); err != nil {
		return err
	}
	return c.expect(ctx, excerpt{})
}

func (c *client) read(ctx context.Context) error {
	size := drawSize(c.random)
	return c.readAt(ctx, c.place(size), size)
}

func (c *client) readAt(ctx context.Context, offset, size int) error {
	target, want := c.span(c.place(size), size), c.shadow[offset:][:size]
	copy(target.Bytes(), poison)
	var options []sdk.TransferOption
	if c.random.IntN(4) == 0 {
		options = append(options, sdk.ExpectCRC(sdk.Checksum(want)))
	}
	if err := c.remote.Read(ctx, target, int64(offset), options...); err != nil {
		return c.blame(err)
	}
	return compare("read", target.Bytes(), want)
}

// scatter returns stretches that overlap neither here nor in the window.
func (c *client) scatter(size func() int) []sdk.Page {
	pages := make([]sdk.Page, 1+c.random.IntN(maxBatch))
	room := windowSize / len(pages)
	for i, j := range c.random.Perm(len(pages)) {
		n := min(size(), room)
		pages[i] = sdk.Page{Local: i * room, Remote: int64(j*room + c.random.IntN(room-n+1)), Len: n}
	}
	return pages
}

func (c *client) scatterSmall() []sdk.Page {
	return c.scatter(func() int { return drawSize(c.random) })
}

func (c *client) shadowOf(p sdk.Page) []byte { return c.shadow[p.Remote:][:p.Len] }

func (c *client) fill(b []byte) { copy(b, c.noise.at(c.noise.draw(c.random, len(b)))) }

func (c *client) pages(ctx context.Context) error {
	pages, local := c.scatterSmall(), c.span(0, windowSize)
	for _, p := range pages {
		c.fill(c.shadowOf(p))
		copy(local.Bytes()[p.Local:], c.shadowOf(p))
	}
	if err := c.remote.WritePages(ctx, local, pages); err != nil {
		return c.blame(err)
	}
	for _, p := range pages {
		copy(local.Bytes()[p.Local:][:p.Len], poison)
	}
	if err := c.remote.ReadPages(ctx, local, pages); err != nil {
		return c.blame(err)
	}
	for _, p := range pages {
		if err := compare("page", local.Bytes()[p.Local:][:p.Len], c.shadowOf(p)); err != nil {
			return err
		}
	}
	return nil
}

// complete runs ops, whose ids are their indexes, and returns the result of each.
// It calls meanwhile once they are submitted.
func (c *client) complete(ctx context.Context, ops []sdk.Op, meanwhile func() error) ([]error, error) {
	if _, err := c.queue.Submit(ctx, ops...); err != nil {
		return nil, err
	}
	if meanwhile != nil {
		if err := meanwhile(); err != nil {
			return nil, err
		}
	}
	results, seen := make([]error, len(ops)), make([]bool, len(ops))
	var completions [maxBatch]sdk.Completion
	for left := len(ops); left > 0; {
		n, err := c.queue.Wait(ctx, completions[:])
		if err != nil {
			return nil, err
		}
		for _, done := range completions[:n] {
			if int(done.ID) >= len(ops) || seen[done.ID] {
				return nil, fmt.Errorf("operation %d ended twice", done.ID)
			}
			results[done.ID], seen[done.ID] = done.Err, true
		}
		left -= n
	}
	return results, nil
}

func (c *client) batch(ctx context.Context) error {
	pages := c.scatterSmall()
	ops, spans := make([]sdk.Op, len(pages)), make([]sdk.Span, len(pages))
	for i, p := range pages {
		if spans[i] = c.span(p.Local, p.Len); c.random.IntN(2) == 0 {
			c.fill(c.shadowOf(p))
			copy(spans[i].Bytes(), c.shadowOf(p))
			ops[i] = c.remote.WriteOp(sdk.OpID(i), spans[i], p.Remote)
		} else {
			copy(spans[i].Bytes(), poison)
			ops[i] = c.remote.ReadOp(sdk.OpID(i), spans[i], p.Remote)
		}
	}
	results, err := c.complete(ctx, ops, nil)
	if err != nil {
		return err
	}
	// What succeeded must be right even if the rest failed.
	for i, p := range pages {
		if results[i] != nil {
			err = results[i]
		} else if wrong := compare("batch", spans[i].Bytes(), c.shadowOf(p)); wrong != nil {
			return wrong
		}
	}
	return c.blame(err)
}

// atomic keeps to a few words, so that one applied twice or not at all soon shows.
func (c *client) atomic(ctx context.Context) (err error) {
	offset, operand := 8*c.random.IntN(4), c.random.Uint64()
	word, want := c.remote.Word64(int64(offset)), binary.NativeEndian.Uint64(c.shadow[offset:])
	var old, next uint64
	switch c.random.IntN(4) {
	case 0:
		next = want + operand
		old, err = word.Add(ctx, operand)
	case 1:
		next = want ^ operand
		old, err = word.Xor(ctx, operand)
	case 2:
		next = operand
		old, err = word.Swap(ctx, operand)
	default:
		next = operand
		old, err = word.CompareAndSwap(ctx, want, operand)
	}
	if err != nil {
		return c.blame(err)
	}
	if old != want {
		return fmt.Errorf("wrong word: an atomic found %#x, not %#x", old, want)
	}
	binary.NativeEndian.PutUint64(c.shadow[offset:], next)
	return nil
}

// reconcile checks what was read from the target of a write of data, given that
// write's result, and updates the shadow.
func (c *client) reconcile(offset int64, got, data []byte, result error) (err error) {
	before := c.shadow[offset:][:len(data)]
	switch {
	case result == nil:
		err = compare("window after a write", got, data)
	case errors.Is(result, sdk.ErrOutcomeUnknown):
		err = compareEither("window after an interrupted write", got, before, data)
	default:
		err = compare("window after a write that never started", got, before)
	}
	copy(before, got)
	return err
}

func (c *client) cancelWrite(ctx context.Context) error {
	data := c.noise.at(c.noise.draw(c.random, c.drawLarge()))
	offset, source := int64(c.place(len(data))), c.region.Span(0, len(data))
	copy(source.Bytes(), data)
	brief, cancel := hasty(ctx, c.random)
	defer cancel()
	result := c.remote.Write(brief, source, offset)
	if result != nil && !c.cancelled(result) {
		return c.blame(result)
	}
	if err := c.region.Settle(ctx); err != nil {
		return err
	}
	copy(source.Bytes(), poison)
	got := c.plain[:len(data)]
	if err := c.remote.Read(ctx, sdk.Bytes(got), offset); err != nil {
		return c.blame(err)
	}
	return c.reconcile(offset, got, data, result)
}

func (c *client) cancelRead(ctx context.Context) error {
	target := make([]byte, c.drawLarge())
	offset := c.place(len(target))
	brief, cancel := hasty(ctx, c.random)
	defer cancel()
	err := c.remote.Read(brief, sdk.Bytes(target), int64(offset))
	if err == nil {
		return compare("read", target, c.shadow[offset:][:len(target)])
	}
	if !c.cancelled(err) {
		return c.blame(err)
	}
	return c.spend(target)
}

// closeRegion closes memory of the client's own while a read is landing in it.
func (c *client) closeRegion(ctx context.Context) error {
	target := make([]byte, 1+c.drawLarge())
	region, err := c.node.Register(target)
	if err != nil {
		return err
	}
	results, err := c.complete(ctx, []sdk.Op{c.remote.ReadOp(0, region.All(), 0)}, region.Close)
	if err != nil {
		return errors.Join(err, region.Close())
	}
	if results[0] == nil {
		return compare("read", target, c.shadow[:len(target)])
	}
	if !errors.Is(results[0], sdk.ErrClosed) {
		return c.blame(results[0])
	}
	return c.spend(target)
}

// revoke has the owner revoke the window under a batch of writes.
func (c *client) revoke(ctx context.Context) error {
	if err := c.ask(ctx, request{Verb: verbMove}); err != nil {
		return err
	}
	pages := c.scatter(c.drawLarge)
	ops, spans := make([]sdk.Op, len(pages)), make([]sdk.Span, len(pages))
	for i, p := range pages {
		spans[i] = c.span(p.Local, p.Len)
		c.fill(spans[i].Bytes())
		ops[i] = c.remote.WriteOp(sdk.OpID(i), spans[i], p.Remote)
	}
	results, err := c.complete(ctx, ops, nil)
	if err != nil {
		return err
	}
	stale := c.token
	if err := c.attach(ctx); err != nil {
		return err
	}
	moved := make([]byte, windowSize)
	if err := c.remote.Read(ctx, sdk.Bytes(moved), 0); err != nil {
		return c.blame(err)
	}
	for i, p := range pages {
		if results[i] != nil && !errors.Is(results[i], sdk.ErrRevoked) {
			return results[i]
		}
		if err := c.reconcile(p.Remote, moved[p.Remote:][:p.Len], spans[i].Bytes(), results[i]); err != nil {
			return err
		}
	}
	if _, err = c.peer.Attach(ctx, stale); err == nil {
		return errors.New("a revoked token still attaches")
	} else if !errors.Is(err, sdk.ErrRevoked) {
		return err
	}
	return nil
}
