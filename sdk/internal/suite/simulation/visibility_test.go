package simulation

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

// On verbs a completion says only that the owner's device has a write, and another link can overtake its bytes.
func TestNothingOvertakesAWriteOverAnotherLink(t *testing.T) {
	atEveryPhase(t, func(p *plan) {
		p.Rails, p.jobs = 2, jobs
		p.profile.LateWrites, p.profile.WritesPerLink, p.profile.Gathers = false, true, false
	}, randomWork)
}

func TestACancelledWriteNeverLandsOverTheNext(t *testing.T) {
	for seed := range *seeds / 8 {
		w := sim.NewWorld(seed)
		p := randomPlan(w)
		p.Nodes, p.Trouble = 2, calm
		_, err := play(w, p, nil, func(whole *run) {
			r := whole.route(whole.nodes[0], whole.nodes[1])
			window := r.expose(maxSize)
			remote := r.attach(window)
			for range 8 {
				ctx, cancel := r.WithSteps(r.ctx, r.IntN(20))
				r.judge(ctx, "write", remote.Write(ctx, sdk.Bytes(r.payload(maxSize)), 0))
				cancel()
				next := r.payload(maxSize)
				r.must(remote.Write(r.ctx, sdk.Bytes(next), 0), "write")
				r.main.Sleep(r.soon())
				r.require(bytes.Equal(next, window.Bytes()), "a cancelled write landed over the next")
			}
		})
		require.NoError(t, err, "seed %d", seed)
	}
}
