//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// session makes one connection, runs some lanes on it, and ends it: by Shutdown
// once they are done, or by Close in their midst. The context ends when the
// other member leaves the roster.
func (m *member) session(listed context.Context, to contact, random *rand.Rand) error {
	steady := m.ID.steady() && to.ID.steady()
	lanes, steps, abrupt := 1+random.IntN(3), 1+random.IntN(600), random.IntN(3) == 0
	seed, byAddress := random.Uint64(), random.IntN(3) == 0

	peer, err := m.connect(listed, to, byAddress)
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case err != nil && (steady || errors.Is(err, context.DeadlineExceeded)):
		return err
	case err != nil:
		time.Sleep(20 * time.Millisecond) // it is dead, and the roster will say so
		return nil
	}
	m.count(tally{Sessions: 1})

	var closed atomic.Bool
	var running sync.WaitGroup
	for i := range lanes {
		running.Go(func() {
			err := runLane(listed, m, peer, laneID(i), seed, steps)
			switch {
			case err == nil:
			case !m.disconnected(err):
				m.fail(fmt.Errorf("lane %d to member %d (%v): %w", i, to.ID, peer, err))
			case steady && !closed.Load():
				m.fail(fmt.Errorf("lost healthy member %d (%v): %w", to.ID, peer, err))
			default:
				m.expectDone(peer, err)
			}
			if abrupt {
				closed.Store(true)
				_ = peer.Close() // always nil
			}
		})
	}
	running.Wait()
	if errors.Is(peer.Err(), sdk.ErrPeerLost) {
		m.count(tally{Lost: 1})
	}
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	defer cancel()
	if err := peer.Shutdown(ctx); err != nil && !abrupt && (steady || !m.disconnected(err)) {
		return err
	}
	return nil
}

// connect adds a peer by address only from the later member: two nodes have
// one such connection, and two clients would close it under each other.
func (m *member) connect(listed context.Context, to contact, byAddress bool) (*sdk.Peer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	defer cancel()
	if byAddress && m.ID > to.ID {
		// Cancelling would leave a connection that nobody closes.
		return m.node.AddPeer(ctx, to.Address)
	}
	defer context.AfterFunc(listed, cancel)()
	return m.node.Dial(ctx, to.Listen, sdk.WithSecret(m.Secret))
}

// expectDone checks that an error which blames the connection has ended it.
func (m *member) expectDone(peer *sdk.Peer, blame error) {
	select {
	case <-peer.Done():
	case <-time.After(hangLimit):
		m.fail(fmt.Errorf("%v is still connected after: %w", peer, blame))
	}
}
