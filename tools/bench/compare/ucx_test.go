package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

func FuzzPerftest(f *testing.F) {
	const header = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
	for _, figures := range []string{"1000,0.2,0.3,0.3,200,200,3000000,3000000", "1000,0.2,0,0,inf,inf,inf,inf", "-1,nan,0,0,0,0,nan,nan"} {
		f.Add(header + figures)
	}
	f.Fuzz(func(t *testing.T, out string) {
		r, err := parsePerftest(out, trial.Plan{Work: trial.PingPong, Size: 64})
		if err != nil {
			return
		}
		for _, figure := range []float64{float64(r.Operations), r.OpsPerS, r.LatencyP50, r.Elapsed, r.GBPerS} {
			require.Positive(t, figure)
		}
		_, err = json.Marshal(r)
		require.NoError(t, err, "the report must be able to hold it")
	})
}
