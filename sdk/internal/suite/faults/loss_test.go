//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

// scene is a node in this process with two peers: a child that will suffer a
// fault, and a healthy one that must not notice.
type scene struct {
	t       *testing.T
	way     way
	node    *sdk.Node
	healthy client
	victim  *child
	client  client // of the victim
	region  *sdk.Region
	queue   *sdk.Queue
	blocked int // operations of the queue
}

// A backlog is of 200 writes and 50 reads, each with a slot of its own.
const (
	slot          = 64 << 10
	backlogWrites = 200
	backlogOps    = 250
)

func newScene(t *testing.T, w way, cfg config.Config) *scene {
	s := &scene{t: t, way: w, node: open(t, cfg), victim: spawn(t, cfg)}
	s.healthy = w.connect(t, s.node, serve(t, open(t, cfg), cfg).contact)
	s.region, s.queue = alloc(t, s.node, backlogOps*slot), s.node.NewQueue(backlogOps)
	copy(s.region.Bytes(), randomBytes(backlogWrites*slot))
	s.client = w.connect(t, s.node, s.victim.contact)
	return s
}

func (s *scene) transfer(id sdk.OpID) sdk.Op {
	offset := int(id) % backlogOps * slot
	if id%backlogOps < backlogWrites {
		return s.client.remote.WriteOp(id, s.region.Span(offset, slot), int64(offset))
	}
	return s.client.remote.ReadOp(id, s.region.Span(offset, slot), int64(offset))
}

func (s *scene) submitBacklog() {
	for id := range sdk.OpID(backlogOps) {
		_, err := s.queue.Submit(context.Background(), s.transfer(id))
		require.NoError(s.t, err)
	}
}

// reap takes count completions, and checks that none repeats or follows.
func (s *scene) reap(count int) map[sdk.OpID]error {
	results, ctx := make(map[sdk.OpID]error), bounded(s.t)
	var done [1]sdk.Completion
	for range count {
		_, err := s.queue.Wait(ctx, done[:])
		require.NoError(s.t, err)
		require.NotContains(s.t, results, done[0].ID, "an operation ended twice")
		results[done[0].ID] = done[0].Err
	}
	require.NoError(s.t, s.queue.Close())
	_, err := s.queue.Wait(ctx, done[:])
	require.ErrorIs(s.t, err, sdk.ErrClosed, "there are more completions than operations")
	return results
}

// block suspends the victim, and leaves it with every kind of operation to answer.
func (s *scene) block() (waiters map[string]<-chan error) {
	ctx, c := context.Background(), s.client
	require.NoError(s.t, c.Send(ctx, largeTag, nil))
	eventually(s.t, func() error {
		if s.node.Stats().Held == 0 {
			return errors.New("the large message was not announced")
		}
		return nil
	})
	s.victim.Suspend()

	large := alloc(s.t, s.node, largeSize)
	calls := map[string]func() error{
		"receive":       func() error { _, err := c.Recv(ctx, idleTag, nil); return err },
		"large receive": func() error { _, err := c.Recv(ctx, replyTag, make([]byte, largeSize)); return err },
		"large send":    func() error { return c.SendSpan(ctx, idleTag, large.All()) },
		"plain write":   func() error { return c.remote.Write(ctx, sdk.Bytes(make([]byte, largeSize)), windowSize/2) },
		"plain read":    func() error { return c.remote.Read(ctx, sdk.Bytes(make([]byte, largeSize)), windowSize/2) },
		"atomic":        func() error { _, err := c.remote.Word64(windowSize-8).Add(ctx, 1); return err },
		"send without credit": func() (err error) {
			for payload := make([]byte, 32<<10); err == nil; {
				err = c.Send(ctx, idleTag, payload)
			}
			return err
		},
	}
	if s.blocked = backlogOps; s.way.Provider == config.SHM { // where these need nothing of their target
		for _, name := range []string{"large receive", "plain write", "plain read", "atomic"} {
			delete(calls, name)
		}
		s.blocked = 0
	}
	waiters = make(map[string]<-chan error)
	for name, call := range calls {
		waiters[name] = background(call)
	}
	if s.blocked > 0 {
		s.submitBacklog()
	}
	eventually(s.t, func() error {
		if n := s.node.Stats().Operations; n < s.blocked+len(calls) && c.Err() == nil {
			return fmt.Errorf("only %d operations are waiting", n)
		}
		return nil
	})
	s.healthy.requireWorks(s.t)
	return waiters
}

// requireAllLost checks that what block started has failed.
func (s *scene) requireAllLost(waiters map[string]<-chan error) {
	for name, result := range waiters {
		require.ErrorIs(s.t, await(s.t, name, result), sdk.ErrPeerLost, name)
	}
	for id, err := range s.reap(s.blocked) {
		require.ErrorIs(s.t, err, sdk.ErrPeerLost, "operation %d", id)
	}
}

// requireAftermath checks all that follows the loss of the victim.
func (s *scene) requireAftermath() {
	t, ctx := s.t, bounded(s.t)
	requireLost(t, s.client.Peer)
	require.ErrorIs(t, s.client.Send(ctx, echoTag, nil), sdk.ErrPeerLost)
	err := s.client.remote.Write(ctx, sdk.Bytes([]byte{1}), 0)
	require.ErrorIs(t, err, sdk.ErrPeerLost)
	require.NotErrorIs(t, err, sdk.ErrOutcomeUnknown)
	require.NoError(t, s.client.Close())

	s.healthy.requireWorks(t)
	stats := s.node.Stats()
	require.Equal(t, 1, stats.Peers)
	require.EqualValues(t, 1, stats.PeersLost)
	require.Zero(t, stats.Held)
	require.Zero(t, stats.Devices[0].InFlight)
	if err := s.region.Close(); !s.way.shares() || !errors.Is(err, sdk.ErrQuarantined) {
		require.NoError(t, err)
	}
}

func TestAPeerKilledWhenIdleIsLost(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		s := newScene(t, w, w.config(w.killTimeout()))
		receive := background(func() error {
			_, err := s.client.Recv(context.Background(), idleTag, nil)
			return err
		})
		s.victim.Kill()
		require.ErrorIs(t, await(t, "Recv", receive), sdk.ErrPeerLost)
		s.requireAftermath()
	})
}

func TestAPeerKilledWithABacklogFailsEachOperationOnce(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		s := newScene(t, w, w.config(w.killTimeout()))
		waiters := s.block()
		s.victim.Kill()
		s.requireAllLost(waiters)
		s.requireAftermath()
	})
}

func TestAPeerKilledInMidStreamFailsEachOperationOnce(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		s := newScene(t, w, w.config(w.killTimeout()))
		ctx, submitted := bounded(t), 0
		submit := func() {
			_, err := s.queue.Submit(ctx, s.transfer(sdk.OpID(submitted)))
			require.NoError(t, err)
			submitted++
		}
		// Submit waits for room, so by then many have landed and many are on their way.
		for submitted < 3*backlogOps {
			submit()
		}
		s.victim.Kill()
		last := sdk.OpID(submitted)
		submit()

		results := s.reap(submitted)
		require.NoError(t, results[0])
		require.ErrorIs(t, results[last], sdk.ErrPeerLost)
		for id, err := range results {
			if err != nil {
				require.ErrorIs(t, err, sdk.ErrPeerLost, "operation %d", id)
			}
		}
		s.requireAftermath()
	})
}

func TestASilentPeerIsLostAndCanBeReachedAgain(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		s := newScene(t, w, w.config(brief()))
		s.requireAllLost(s.block())
		s.requireAftermath()

		s.victim.Resume()
		w.connect(t, s.node, s.victim.contact)
		s.healthy.requireWorks(t)
		eventually(t, func() error { return s.victim.measure().hasPeers(1) })
	})
}

func TestWritesToASuspendedPeerSucceedOnlyOnceItResumes(t *testing.T) {
	each(t, tcpWays, func(t *testing.T, w way) {
		s := newScene(t, w, w.config(never))
		s.victim.Suspend()
		// This one fits in any socket's buffer.
		small := background(func() error {
			return s.client.remote.Write(context.Background(), sdk.Bytes([]byte{1}), windowSize-1)
		})
		s.submitBacklog()
		s.healthy.requireWorks(t)
		_, err := s.queue.Wait(within(t, moment), make([]sdk.Completion, 1))
		require.ErrorIs(t, err, context.DeadlineExceeded, "an operation ended while its target was suspended")
		require.Empty(t, small)

		s.victim.Resume()
		require.NoError(t, await(t, "the small write", small))
		for id, err := range s.reap(backlogOps) {
			require.NoError(t, err, "operation %d", id)
		}
		theirs := s.victim.must(order{Verb: doChecksum, Count: s.region.Len()}).CRC
		require.Equal(t, sdk.Checksum(s.region.Bytes()), theirs)
		require.NoError(t, s.region.Close())
	})
}

func TestClosingANodeWithASuspendedPeerDoesNotWaitForIt(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		s := newScene(t, w, w.config(never))
		waiters := s.block()
		require.ErrorIs(t, await(t, "Close", background(s.node.Close)), sdk.ErrUndelivered)
		for name, result := range waiters {
			require.ErrorIs(t, await(t, name, result), sdk.ErrClosed, name)
		}
		for id, err := range s.reap(s.blocked) {
			require.ErrorIs(t, err, sdk.ErrClosed, "operation %d", id)
		}
	})
}

// fixedAddress returns a free port below those that the kernel hands out, so
// that no other test is given it while its owner restarts.
func fixedAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		if socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12000+rand.IntN(20000))); err == nil {
			require.NoError(t, socket.Close())
			return socket.Addr().String()
		}
	}
	t.Fatal("found no free port")
	return ""
}

func fixedBind(t testing.TB) config.Bind { return config.Bind(fixedAddress(t)) }

func TestAPeerRestartedOnItsPortsIsANewPeer(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		node, ctx := open(t, w.config(w.killTimeout())), bounded(t)
		cfg, address := w.config(w.killTimeout()), fixedAddress(t)
		cfg.Bind = fixedBind(t)
		first := spawnAt(t, cfg, address)
		old := w.connect(t, node, first.contact)
		first.Kill()

		second := spawnAt(t, cfg, address)
		stale := background(func() error { return old.remote.Write(ctx, sdk.Bytes([]byte("stale")), 0) })
		fresh := w.connect(t, node, second.contact)
		require.NotSame(t, old.Peer, fresh.Peer)
		_, err := fresh.Attach(ctx, first.Token)
		require.ErrorIs(t, err, sdk.ErrRevoked)

		require.ErrorIs(t, await(t, "the write to the old window", stale), sdk.ErrPeerLost)
		requireLost(t, old.Peer)
		if w.Meeting != dialled {
			_, err = node.AddPeer(ctx, first.Address)
			require.ErrorIs(t, err, sdk.ErrPeerLost, "the old address must not reach the new process")
		}
		require.Equal(t, sdk.Checksum(make([]byte, slot)), second.must(order{Verb: doChecksum, Count: slot}).CRC)
		fresh.requireWorks(t)
	})
}

// The survivor is a child too, so that what its process holds is its node's alone.
func TestWhatALostPeerHeldComesBack(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		survivor := spawn(t, w.config(brief()))
		lose := func(silently bool) {
			victim := spawn(t, w.config(brief()))
			victim.flood(w, survivor.contact)
			survivor.flood(w, victim.contact)
			if silently {
				victim.Suspend()
			} else {
				victim.Kill()
			}
			survivor.requireFloodLost()
			// While the other end lives, an RDM endpoint keeps its socket, and shm a link whose writer is inside a copy.
			if w.shares() || w.Provider == config.SHM {
				victim.Kill()
			}
		}
		before := survivor.measure()
		lose(false)
		lose(true)
		survivor.requireBackTo(before)
	})
}

func TestAPartitionLosesThePeerOnBothSidesUntilItHeals(t *testing.T) {
	each(t, tcpWays, func(t *testing.T, w way) {
		west, east := rig.NewNamespace(t), rig.NewNamespace(t)
		inWest, inEast := rig.Connect(west, east, 1)
		host := func(ns *rig.Namespace, link rig.Interface) *child {
			cfg := w.config(brief())
			cfg.Bind = config.Bind(link.Addr.String())
			return spawnAt(t, cfg, link.Addr.String()+":0", rig.In(ns))
		}
		a, b := host(west, inWest), host(east, inEast)
		a.flood(w, b.contact)
		b.flood(w, a.contact)

		inWest.Down()
		a.requireFloodLost()
		b.requireFloodLost()
		eventually(t, func() error { return errors.Join(a.measure().hasPeers(0), b.measure().hasPeers(0)) })

		inWest.Up()
		for from, to := range map[*child]*child{a: b, b: a} {
			if !w.shares() {
				from.connect(w, to.contact)
				continue
			}
			// An RDM endpoint still has its old socket, whose retransmission has backed off, and
			// the window takes no writer until what was on that has landed.
			eventually(t, func() error {
				if failure := from.Ask(order{Verb: doConnect, Way: w, To: &to.contact}).Err; failure != "" {
					return errors.New(failure)
				}
				return nil
			})
		}
	})
}

// With a peer_timeout of an hour, only the closed port can tell.
func TestAKilledPeerThatWasAddedByAddressIsLostOnceItMissesWork(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(*scene){
		"a message": func(s *scene) {
			s.victim.Kill()
			require.NoError(s.t, s.client.Send(bounded(s.t), largeTag, nil))
		},
		"transfers": func(s *scene) {
			s.victim.Suspend()
			s.submitBacklog()
			s.victim.Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, greetedRDM, greetedRDM.config(never))
			strike(s)
			await(t, "Done to close", s.client.Done())
			require.ErrorIs(t, s.client.Err(), sdk.ErrPeerLost)
			s.healthy.requireWorks(t)
		})
	}
}
