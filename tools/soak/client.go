//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weft-fabric/weft/sdk"
)

// client is the active end of a lane. Each of its steps leaves nothing in flight.
type client struct {
	*member
	peer   *sdk.Peer
	lane   laneID
	random *rand.Rand
	next   uint32 // the number of the next request

	token  sdk.Token
	remote *sdk.Remote
	shadow []byte // what the window holds

	queue  *sdk.Queue
	region *sdk.Region
	plain  []byte
	// spent belonged to an operation that was cancelled. It is poisoned, and must stay so.
	spent []byte
}

// steps lists what a client does, and how often.
var steps = []struct {
	name   string
	weight int
	run    func(*client, context.Context) error
}{
	{"echo", 40, (*client).echo},
	{"burst", 80, (*client).burst},
	{"truncate", 4, (*client).truncate},
	{"cancel a send", 12, (*client).cancelSend},
	{"cancel a receive", 12, (*client).cancelRecv},
	{"write", 30, (*client).write},
	{"read", 30, (*client).read},
	{"pages", 8, (*client).pages},
	{"batch", 60, (*client).batch},
	{"atomic", 50, (*client).atomic},
	{"cancel a write", 8, (*client).cancelWrite},
	{"cancel a read", 8, (*client).cancelRead},
	{"close a region", 4, (*client).closeRegion},
	{"revoke", 2, (*client).revoke},
}

// runLane takes count random steps, or fewer if listed ends.
func runLane(listed context.Context, m *member, peer *sdk.Peer, lane laneID, seed uint64, count int) (err error) {
	c := &client{
		member: m, peer: peer, lane: lane, random: rand.New(rand.NewPCG(seed, uint64(lane))),
		shadow: make([]byte, windowSize), plain: make([]byte, windowSize),
	}
	if c.region, err = m.node.Alloc(windowSize); err != nil {
		return err
	}
	c.queue = m.node.NewQueue(maxBatch)
	defer func() {
		// These faults must not hide behind a lost connection.
		if err := errors.Join(c.queue.Close(), m.release(c.region), c.checkSpent()); err != nil {
			m.fail(err)
		}
	}()
	if err := c.take("open", (*client).open); err != nil {
		return err
	}
	total := 0
	for _, step := range steps {
		total += step.weight
	}
	for ; count > 0 && listed.Err() == nil; count-- {
		i := 0
		for n := c.random.IntN(total); n >= steps[i].weight; i++ {
			n -= steps[i].weight
		}
		if err := c.take(steps[i].name, steps[i].run); err != nil {
			return err
		}
	}
	return c.take("last look", func(c *client, ctx context.Context) error {
		if err := c.echo(ctx); err != nil { // shows that no message is missing
			return err
		}
		return c.readAt(ctx, 0, windowSize)
	})
}

func (c *client) take(name string, step func(*client, context.Context) error) error {
	ctx, cancel := bounded()
	defer cancel()
	if err := step(c, ctx); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c *client) open(ctx context.Context) error {
	if err := c.peer.Send(ctx, openTag, []byte{byte(c.lane)}); err != nil {
		return err
	}
	return c.attach(ctx)
}

// attach opens the window whose token is the next reply.
func (c *client) attach(ctx context.Context) error {
	m, err := c.peer.RecvPooled(ctx, c.lane.replies())
	if err != nil {
		return err
	}
	defer m.Release()
	if err := c.token.UnmarshalBinary(m.Data); err != nil {
		return err
	}
	c.remote, err = c.peer.Attach(ctx, c.token)
	return c.blame(err)
}

// blame turns a revocation that the client did not ask for into the end of the
// connection, which is the server's only other reason to close a window.
func (c *client) blame(err error) error {
	if errors.Is(err, sdk.ErrRevoked) {
		c.expectDone(c.peer, err)
		return c.peer.Err()
	}
	return err
}

// span returns part of the region or of the plain buffer.
func (c *client) span(offset, size int) sdk.Span {
	if c.random.IntN(2) == 0 {
		return c.region.Span(offset, size)
	}
	return sdk.Bytes(c.plain[offset:][:size])
}

// cancelled reports whether err is the cancellation that a step asked for.
func (c *client) cancelled(err error) bool {
	if !errors.Is(err, context.Canceled) {
		return false
	}
	c.count(tally{Cancels: 1})
	return true
}

// spend poisons a buffer whose operation has ended, and checks the one before.
func (c *client) spend(buffer []byte) error {
	err := c.checkSpent()
	c.spent = buffer
	copy(buffer, poison)
	return err
}

func (c *client) checkSpent() error {
	return compare("slice of a cancelled operation", c.spent, poison[:len(c.spent)])
}

// drawLarge returns a size that is likely to be in flight when a fault comes.
func (c *client) drawLarge() int { return c.random.IntN(maxPayload >> c.random.IntN(12)) }
