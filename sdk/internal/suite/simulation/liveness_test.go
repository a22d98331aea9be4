package simulation

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

// atEveryPhase runs a script on each fabric and way of meeting, from many points between two heartbeats.
func atEveryPhase(t *testing.T, edit func(*plan), script func(*run)) {
	for _, f := range fabrics {
		for seed := range max(*seeds/100, 4) {
			p := quietPlan(f)
			p.Dialled = p.Dialled || seed%2 == 0
			edit(&p)
			_, err := play(sim.NewWorld(seed), p, nil, func(r *run) {
				r.main.Sleep(r.UpTo(2 * peerTimeout))
				script(r)
			})
			require.NoError(t, err, "seed %d", seed)
		}
	}
}

func unchanged(*plan) {}

func TestPausesAndOutagesShorterThanTheTimeoutLoseNoOne(t *testing.T) {
	atEveryPhase(t, unchanged, func(r *run) {
		for range 3 {
			victim := pick(r.World, r.nodes...)
			pick(r.World, victim.process.Suspend, victim.devices[0].Cut)(tolerated)
			r.main.Sleep(tolerated + peerTimeout/10 + r.UpTo(peerTimeout))
		}
	})
}

func TestASilentPeerIsLostWithinOneAndAHalfTimeouts(t *testing.T) {
	atEveryPhase(t, func(p *plan) { p.Trouble = powerLoss }, func(r *run) {
		peer := r.nodes[0].peers[1]
		r.nodes[1].doomed = true
		r.nodes[1].devices[0].Unplug()
		r.main.Sleep(tolerated)
		r.must(peer.Err(), "lost too soon")
		r.main.Sleep(peerTimeout*3/2 - tolerated)
		r.require(errors.Is(peer.Err(), sdk.ErrPeerLost), "the peer is not lost: %v", peer.Err())
	})
}

func TestAnIdlePeerStaysWhateverTheOtherSidesTimeout(t *testing.T) {
	atEveryPhase(t, func(p *plan) { p.timeouts = []time.Duration{100 * time.Millisecond, 5 * time.Second} }, func(r *run) {
		r.main.Sleep(2 * time.Second)
	})
}

func TestALinkOnWhichWorkTakesSeveralTimeoutsLosesNoOne(t *testing.T) {
	atEveryPhase(t, func(p *plan) { p.Conditions.Rate, p.jobs = 64<<10, jobs }, randomWork)
}

func TestASmallMessageNeverOvertakesALargeOneWhoseReceiveIsCancelled(t *testing.T) {
	for _, f := range fabrics {
		cancelled := 0
		for step := range 30 {
			_, err := play(sim.NewWorld(1), quietPlan(f), nil, func(r *run) {
				out, in := r.nodes[0].peers[1], r.nodes[1].peers[0]
				r.must(errors.Join(out.Send(r.ctx, 1, r.payload(maxSize)), out.Send(r.ctx, 1, []byte("second"))), "send")
				queue := r.nodes[1].NewQueue(2)
				defer queue.Close()
				ctx, cancel := r.WithSteps(r.ctx, 1+3*step)
				defer cancel()
				_, first := queue.Submit(ctx, in.RecvOp(0, 1, plain(noise[:maxSize]).Span))
				_, second := queue.Submit(r.ctx, in.RecvOp(1, 1, plain(noise[:maxSize]).Span))
				r.must(errors.Join(first, second), "submit")
				var ends [2]sdk.Completion
				for range ends {
					var end [1]sdk.Completion
					_, err := queue.Wait(r.ctx, end[:])
					r.must(err, "wait")
					ends[end[0].ID] = end[0]
				}
				want := len("second")
				if ends[0].Err != nil {
					want, cancelled = maxSize, cancelled+1
				}
				r.require(ends[1].Err == nil && ends[1].N == want, "the second receive got %d bytes and %v, after %v", ends[1].N, ends[1].Err, ends[0].Err)
			})
			require.NoError(t, err, "at step %d", step)
		}
		require.Positive(t, cancelled)
	}
}
