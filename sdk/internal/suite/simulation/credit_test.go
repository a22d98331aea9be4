package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

// Each receive has told the sender that it may pass the limit, and is gone before the sender hears of that.
func TestReceivesThatAreCancelledAtOnceDrawInFewMessagesAndBlockNone(t *testing.T) {
	const count, credit = 2000, 4
	p := quietPlan(fabrics[0])
	p.Credit = credit
	_, err := play(sim.NewWorld(1), p, nil, func(r *run) {
		sender, receiver := r.nodes[0], r.nodes[1]
		sends, receives := sender.NewQueue(count), receiver.NewQueue(count)
		defer sends.Close()
		defer receives.Close()
		for tag := range sdk.Tag(count) {
			_, err := sends.Submit(r.ctx, sender.peers[1].SendOp(0, tag, sdk.Bytes(nil)))
			r.must(err, "submit")
		}
		r.main.Sleep(time.Millisecond)
		sender.process.Suspend(tolerated)
		for tag := range sdk.Tag(count - credit) {
			ctx, cancel := context.WithCancel(r.ctx)
			_, err := receives.Submit(ctx, receiver.peers[0].RecvOp(0, credit+tag, sdk.Bytes(nil)))
			r.must(err, "submit")
			cancel()
			_, err = receives.Wait(r.ctx, make([]sdk.Completion, 1))
			r.must(err, "wait")
		}
		_, err := receiver.Recv(r.ctx, count-1, nil)
		r.must(err, "receive")
		held := receiver.Stats().Held
		r.require(held < count/4, "%d messages are held, with credit for %d", held, credit)
	})
	require.NoError(t, err)
}
