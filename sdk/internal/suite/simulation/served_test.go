package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// likeTCP runs a script from one node to another, with tcp's own sizes.
func likeTCP(t *testing.T, script func(route)) {
	p := quietPlan(fabric{"connected", sim.Connected})
	p.profile, p.Conditions.Latency = sim.Connected(), time.Millisecond
	_, err := play(sim.NewWorld(1), p, nil, func(r *run) { script(r.route(r.nodes[0], r.nodes[1])) })
	require.NoError(t, err)
}

// transits returns how many the network delivers while f runs.
func (r *run) transits(f func()) int {
	before := r.network.Counts.Delivered
	f()
	return r.network.Counts.Delivered - before
}

func TestSmallOperationsThatWaitTogetherShareSendsAndALoneOneNeverWaits(t *testing.T) {
	likeTCP(t, func(r route) {
		const count = 256
		remote, queue := r.attach(r.expose(8*count)), r.from.NewQueue(count)
		defer queue.Close()
		local := make([]byte, 8*count)
		for kind, describe := range []func(i int) sdk.Op{
			func(i int) sdk.Op { return remote.WriteOp(0, sdk.Bytes(local[8*i:][:8]), int64(8*i)) },
			func(i int) sdk.Op { return remote.ReadOp(0, sdk.Bytes(local[8*i:][:8]), int64(8*i)) },
			func(i int) sdk.Op { return remote.Word64(int64(8*i)).AddOp(0, 1) },
		} {
			do := func(count int) {
				ops := make([]sdk.Op, count)
				for i := range ops {
					ops[i] = describe(i)
				}
				_, err := queue.Submit(r.ctx, ops...)
				for end := make([]sdk.Completion, 1); err == nil && count > 0; count-- {
					_, err = queue.Wait(r.ctx, end)
					err = errors.Join(err, end[0].Err)
				}
				r.must(err, "queue")
			}
			began := r.Elapsed()
			do(1)
			took, transits := r.Elapsed()-began, r.transits(func() { do(count) })
			r.require(took < 3*r.Conditions.Latency, "one of kind %d took %v", kind, took)
			r.require(transits <= 8, "%d of kind %d took %d transits", count, kind, transits)
		}
	})
}

func TestAMessageOf64KiBComesToBeOneSend(t *testing.T) {
	likeTCP(t, func(r route) {
		var transits []int
		message := make([]byte, 64<<10)
		for range 4 {
			transits = append(transits, r.transits(func() {
				r.must(r.peer.Send(r.ctx, 1, message), "send")
				_, err := r.back().peer.Recv(r.ctx, 1, message)
				r.must(err, "receive")
			}))
			r.main.Sleep(peerTimeout / 4)
		}
		r.require(transits[0] >= 5 && transits[3] == 1, "the messages took %v transits", transits)
	})
}

// mislead has a node believe that a window which it has attached is endless and writable.
func (r route) mislead(w *sdk.Window) {
	sealed, err := w.Token().MarshalBinary()
	r.must(err, "marshal")
	token, err := wire.ParseToken(sealed)
	r.must(err, "parse")
	p := r.from.engine.Living()[0]
	p.Lock()
	attempt := p.Remotes.Attach(r.ctx, &token)
	p.Unlock()
	remote, err := attempt.Finish(r.ctx)
	r.must(err, "attach")
	remote.Info.Length, remote.Info.Writable = math.MaxInt64, true
}

func TestAnOwnerChecksTheRangeAndRightsOfWhatItServes(t *testing.T) {
	likeTCP(t, func(r route) {
		const size = 64
		region, err := r.to.Alloc(3 * size)
		r.must(err, "allocate")
		r.to.regions = append(r.to.regions, region)
		want := r.payload(3 * size)
		copy(region.Bytes(), want)
		for _, rights := range []sdk.Rights{sdk.ReadOnly, sdk.ReadWrite} {
			w, err := region.Expose(size, size, rights)
			r.must(err, "expose")
			remote, local := r.attach(w), make([]byte, 8)
			r.mislead(w)
			refused := func(err error) { r.require(errors.Is(err, sdk.ErrOutOfRange), "a %v window gave %v", rights, err) }
			for _, offset := range []int64{size - 7, size, math.MaxInt64 - 8} {
				refused(remote.Write(r.ctx, sdk.Bytes(local), offset))
				refused(remote.Read(r.ctx, sdk.Bytes(local), offset))
			}
			if rights == sdk.ReadOnly {
				refused(remote.Write(r.ctx, sdk.Bytes(local), 0))
			}
			r.require(bytes.Equal(local, make([]byte, 8)) && bytes.Equal(region.Bytes(), want), "bytes moved")
			r.must(remote.Read(r.ctx, sdk.Bytes(local), size-8), "read")
		}
	})
}

// The owner refuses the first of them, and the sender, which never asked, takes that for the breach.
func TestAServedFrameThatIsOutOfPlaceEndsThePeerAndStoresNothing(t *testing.T) {
	for _, f := range []wire.Frame{
		{Type: wire.Put, Word: 1, Body: append(wire.AppendPut(nil, 0), "no token"...)},
		{Type: wire.Put, Word: 1, Body: append(wire.AppendPut(nil, -8), "negative"...)},
		{Type: wire.Stored, Body: wire.AppendCount(nil, 1<<63)},
		{Type: wire.Got, Body: []byte("unasked")},
		{Type: wire.Widen, Word: 1 << 40},
	} {
		likeTCP(t, func(r route) {
			w, p := r.expose(64), r.from.engine.Living()[0]
			want := bytes.Clone(w.Bytes())
			r.from.doomed = true
			p.Lock()
			p.Frame(f.Type, f.Flags, f.Word, f.Body)
			p.UnlockAndPost()
			r.main.Sleep(peerTimeout / 10)
			ended := fmt.Sprint(r.peer.Err(), r.back().peer.Err())
			r.require(bytes.Equal(w.Bytes(), want) && strings.Contains(ended, "it broke the protocol"), "frame %d gave %s", f.Type, ended)
		})
	}
}
