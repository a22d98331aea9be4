package simulation

import (
	"flag"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	firstSeed = flag.Uint64("first", 1, "the first of them")
	onlySeed  = flag.Uint64("seed", 0, "replay this seed alone, with logs")
)

func playSeed(seed uint64, log io.Writer) (*run, error) {
	w := sim.NewWorld(seed)
	return play(w, randomPlan(w), log, randomWork)
}

func TestRandomWorkSurvivesRandomTrouble(t *testing.T) {
	if *onlySeed != 0 {
		_, err := playSeed(*onlySeed, os.Stderr)
		require.NoError(t, err)
		return
	}
	outcomes := make(map[outcome]int)
	var traffic sim.Counts
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r, err := playSeed(seed, nil)
		if err != nil {
			t.Fatalf("%v\nreplay it with: go test ./sdk/internal/suite/simulation -run RandomWork -seed %d", err, seed)
		}
		for o, count := range r.outcomes {
			outcomes[o] += count
		}
		traffic.Add(r.network.Counts)
	}
	t.Logf("operations: %v; traffic: %+v", outcomes, traffic)
	assert.Len(t, outcomes, 3, "operations end in every way")
	assert.Positive(t, min(traffic.Reordered, traffic.Lost, traffic.Duplicated, traffic.Reset, traffic.Refused), "every fault strikes")
}

// A change to the engine or to the jobs changes what a seed does, so each fault also has a test of its own.
func TestSeedsThatFoundFaults(t *testing.T) {
	for seed, fault := range map[uint64]string{
		11043: "heartbeats keep a second slab", 38952: "heartbeats keep a second slab",
		60891: "no atomics after an outage", 83386: "two resets lose a peer",
	} {
		_, err := playSeed(seed, nil)
		assert.NoError(t, err, "seed %d: %s", seed, fault)
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range *seeds / 10 {
		first, err := playSeed(seed, nil)
		require.NoError(t, err, "seed %d", seed)
		again, err := playSeed(seed, nil)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, first.Trace(), again.Trace(), "seed %d: the engine depends on a map's order, or on something outside its scheduler", seed)
	}
}

func TestEachJobSurvivesCancellationAtEveryStep(t *testing.T) {
	for _, f := range fabrics {
		for _, j := range jobs {
			for step := 1; step <= 40; step += 1 + int(200 / *seeds) {
				p := quietPlan(f)
				p.jobs, p.Cancels, p.CancelStep = []job{j}, 1, step
				_, err := play(sim.NewWorld(uint64(step)), p, nil, randomWork)
				require.NoError(t, err, "at step %d", step)
			}
		}
	}
}
