package credit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/matching"
)

type message struct {
	serial  int
	size    Load
	tag     matching.Tag
	passed  bool
	blocked Blocked[*message]
}

// simulation is a sender and a receiver that use the accounts as the SDK does.
// Frames wait for any time and keep their order; totals of credit do not even that.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	limit  Amount

	forward, backward []func()
	totals            []Amount

	outbox  Outbox[*message]
	blocked []*message
	serial  int

	inbox    Inbox
	posted   []matching.Pattern
	held     []*message
	pulling  []*message // matched, and not yet freed
	receives int        // ever posted
	passes   int

	outstanding map[matching.Tag][]*message // neither received nor cancelled, oldest first
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), outstanding: make(map[matching.Tag][]*message)}
	s.limit = Amount{Messages: []uint32{1, 2, 3, 8, 50}[seed%5], Bytes: MinBytes}
	s.outbox.Limit, s.inbox.Limit = s.limit, s.limit
	nearWrap := Amount{math.MaxUint32 - 20, math.MaxUint32 - MinBytes}
	s.outbox.freed, s.inbox.freed = nearWrap, nearWrap
	return s
}

func (s *simulation) send(tag matching.Tag, size Load) {
	s.serial++
	m := &message{serial: s.serial, tag: tag, size: size}
	m.blocked.Value = m
	s.outstanding[tag] = append(s.outstanding[tag], m)
	if s.outbox.Spend(size) {
		s.transmit(m, nil)
	} else if want, ok := s.outbox.Pass(tag, size); ok {
		s.transmit(m, &want)
	} else {
		s.outbox.Block(&m.blocked, tag, size)
		s.blocked = append(s.blocked, m)
	}
}

func without(messages []*message, m *message) []*message {
	return slices.DeleteFunc(messages, func(other *message) bool { return other == m })
}

func (s *simulation) cancelSend(m *message) {
	require.True(s.t, m.blocked.Waiting())
	s.outbox.Cancel(&m.blocked)
	s.blocked, s.outstanding[m.tag] = without(s.blocked, m), without(s.outstanding[m.tag], m)
	s.unblock()
}

func (s *simulation) transmit(m *message, want *matching.Pattern) {
	s.blocked, m.passed = without(s.blocked, m), want != nil
	s.forward = append(s.forward, func() { s.arrive(m) })
	if want != nil {
		s.passes++
		s.forward = append(s.forward, func() {
			if s.inbox.Forget(*want) && slices.Contains(s.posted, *want) {
				s.ask(*want)
			}
			s.barrier()
		})
	}
}

func (s *simulation) unblock() {
	for next := s.outbox.Next(); next != nil; next = s.outbox.Next() {
		s.transmit(next.Value, nil)
	}
}

func (s *simulation) arrive(m *message) {
	require.NoError(s.t, s.inbox.Arrive(m.size, m.passed))
	if i := slices.IndexFunc(s.posted, func(p matching.Pattern) bool { return p.Matches(0, m.tag) }); i >= 0 {
		s.unpost(i)
		s.take(m)
		return
	}
	if s.held = append(s.held, m); s.inbox.Hold(m.size) {
		for _, p := range s.posted {
			s.ask(p)
		}
	}

	var paid tally
	for _, m := range s.held {
		if !m.passed {
			paid = paid.plus(tally{1, int64(min(m.size.Held, MinBytes/4))})
		}
	}
	require.LessOrEqual(s.t, paid.messages, int64(s.limit.Messages))
	require.LessOrEqual(s.t, paid.bytes, int64(s.limit.Bytes))
	require.LessOrEqual(s.t, len(s.held)-int(paid.messages), s.receives, "only receives let messages pass the limit")
}

func (s *simulation) ask(p matching.Pattern) {
	if !s.inbox.Ask(p) {
		return
	}
	s.backward = append(s.backward, func() {
		b, err := s.outbox.Want(p)
		if require.NoError(s.t, err); b != nil {
			s.transmit(b.Value, &p)
			s.unblock()
		}
	})
}

func (s *simulation) receive(p matching.Pattern) {
	s.receives++
	i := slices.IndexFunc(s.held, func(m *message) bool { return p.Matches(0, m.tag) })
	if i < 0 {
		s.posted = append(s.posted, p)
		s.ask(p)
		return
	}
	m := s.held[i]
	s.held = without(s.held, m)
	if _, retract := s.inbox.Unhold(m.size); retract {
		s.backward = append(s.backward, s.outbox.RetractAll)
		s.barrier()
	}
	s.take(m)
}

func (s *simulation) unpost(i int) {
	p := s.posted[i]
	if s.posted = slices.Delete(s.posted, i, i+1); !slices.Contains(s.posted, p) && s.inbox.Forget(p) {
		s.backward = append(s.backward, func() { s.outbox.Retract(p) })
		s.barrier()
	}
}

func (s *simulation) barrier() {
	if !s.inbox.BeginBarrier() {
		return
	}
	answer := func() {
		if s.inbox.EndBarrier() {
			for _, p := range s.posted {
				s.ask(p)
			}
		}
		s.barrier()
	}
	s.backward = append(s.backward, func() { s.forward = append(s.forward, answer) })
}

func (s *simulation) take(m *message) {
	require.Equal(s.t, s.outstanding[m.tag][0].serial, m.serial, "the order of tag %d", m.tag)
	s.outstanding[m.tag], s.pulling = s.outstanding[m.tag][1:], append(s.pulling, m)
}

func pop[T any](items *[]T, i int) T {
	item := (*items)[i]
	*items = slices.Delete(*items, i, i+1)
	return item
}

// advance lets one thing that is under way happen, and reports whether any was.
func (s *simulation) advance() bool {
	switch choice := s.random.IntN(4); {
	case choice == 0 && len(s.forward) > 0:
		pop(&s.forward, 0)()
	case choice == 1 && len(s.backward) > 0:
		pop(&s.backward, 0)()
	case choice == 2 && len(s.totals) > 0:
		if s.outbox.Refund(pop(&s.totals, s.random.IntN(len(s.totals)))) {
			s.unblock()
		}
	case choice == 3 && len(s.pulling) > 0:
		size := pop(&s.pulling, s.random.IntN(len(s.pulling))).size
		if size.Kept > 0 {
			s.backward = append(s.backward, func() { s.outbox.Release(size); s.unblock() })
		}
		if s.inbox.Free(size) {
			total := s.inbox.Report()
			s.totals = append(s.totals, total, total)
		}
	}
	return len(s.forward)+len(s.backward)+len(s.totals)+len(s.pulling) > 0
}

// settle runs until nothing is under way. No receive may then wait for a message that was sent.
func (s *simulation) settle() {
	for steps := 0; s.advance(); steps++ {
		if steps > 1e6 {
			s.t.Fatal("frames never stop")
		}
	}
	for _, p := range s.posted {
		if i := slices.IndexFunc(s.blocked, func(m *message) bool { return p.Matches(0, m.tag) }); i >= 0 {
			s.t.Fatalf("deadlock: a receive waits for %+v, and message %d for credit", p, s.blocked[i].serial)
		}
	}
}

func (s *simulation) size() Load {
	sizes := []Load{{}, {Held: 64}, {Held: 64}, {Held: 20 << 10}, {Held: 64 << 10}, {Held: 8 << 20}, {Kept: 1 << 20}, {Kept: 100 << 20}, {Kept: 1 << 30}}
	return sizes[s.random.IntN(len(sizes))]
}

func exactly(tag matching.Tag) matching.Pattern {
	return matching.NewPattern(matching.AnySource, tag, matching.Exact)
}

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *simulation)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, newSimulation(t, seed)) })
	}
}

func TestNoOrderOfSendsReceivesAndCancelsDeadlocks(t *testing.T) {
	const tags = 8
	passes := 0
	eachSeed(t, 150, func(t *testing.T, s *simulation) {
		for step := range 2000 {
			tag := matching.Tag(s.random.IntN(tags))
			sends := []int{14, 4}[step/250%2]
			switch choice := s.random.IntN(100); {
			case choice < sends:
				s.send(tag, s.size())
			case choice < 18:
				s.receive(matching.NewPattern(matching.AnySource, tag, []matching.Tag{matching.Exact, matching.Exact, 3, 0}[s.random.IntN(4)]))
			case choice < 21 && len(s.posted) > 0:
				s.unpost(s.random.IntN(len(s.posted)))
			case choice == 21 && len(s.blocked) > 0:
				s.cancelSend(s.blocked[s.random.IntN(len(s.blocked))])
			case choice == 22:
				s.totals = append(s.totals, s.inbox.Report()) // on a packet that leaves anyway
			case choice == 23:
				s.settle()
			default:
				s.advance()
			}
		}
		for tag := range matching.Tag(tags) {
			for range len(s.outstanding[tag]) {
				s.receive(exactly(tag))
			}
			s.settle()
			require.Empty(t, s.outstanding[tag])
		}
		s.outbox.Refund(s.inbox.Report())
		require.Zero(t, s.outbox.owed, "all credit comes back")
		require.Zero(t, s.inbox.owed)
		require.Zero(t, s.inbox.held)
		require.Zero(t, s.inbox.kept)
		require.Zero(t, s.outbox.copies)
		passes += s.passes
	})
	require.Positive(t, passes)
}

func TestReceivingInReverseHoldsNoMoreThanTheLimit(t *testing.T) {
	const count = 100
	eachSeed(t, 20, func(t *testing.T, s *simulation) {
		for tag := range matching.Tag(count) {
			s.send(tag, s.size())
		}
		for tag := matching.Tag(count); tag > 0; tag-- {
			s.receive(exactly(tag - 1))
			s.settle()
			require.Empty(t, s.outstanding[tag-1])
			require.LessOrEqual(t, len(s.held), int(s.limit.Messages))
		}
	})
}

func TestAFloodOnOneTagStaysAtItsSenderAndStarvesNoOther(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, s *simulation) {
		for range 200 {
			s.send(1, s.size())
			s.send(1, s.size())
			s.receive(exactly(2))
			s.send(2, s.size())
			s.settle()
			require.Empty(t, s.outstanding[2])
			require.LessOrEqual(t, len(s.held), int(s.limit.Messages))
		}
	})
}

// flooded returns a simulation whose receiver holds all that it has credit for.
func flooded(t *testing.T) *simulation {
	s := newSimulation(t, 3)
	for range s.limit.Messages {
		s.send(0, Load{})
	}
	s.settle()
	return s
}

func TestRetractedWantsLeaveASenderFewPasses(t *testing.T) {
	for _, answers := range []bool{true, false} {
		s := flooded(t)
		for tag := range matching.Tag(10_000) {
			s.receive(exactly(1 + tag))
			if s.unpost(0); answers {
				s.settle()
			}
		}
		passed := 0
		for s.inbox.Arrive(Load{}, true) == nil {
			passed++
		}
		require.LessOrEqual(t, passed, map[bool]int{true: barrierAt, false: maxRetracted}[answers])
	}
}

func TestAWantThatIsWithheldIsToldAfterTheBarrier(t *testing.T) {
	s := flooded(t)
	for tag := range matching.Tag(10_000) {
		s.send(1+tag, Load{})
		s.receive(exactly(1 + tag))
		s.unpost(0)
	}
	s.receive(exactly(10_000))
	s.settle()
	require.Empty(t, s.outstanding[10_000])
	require.LessOrEqual(t, len(s.held), int(s.limit.Messages)+maxRetracted, "cancelled receives drew in what nobody wants")
}
