package main

import (
	"bytes"
	"context"
	"errors"
	"image/png"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// reportOn runs rounds of the rows that words select, with figure in place of a program.
func reportOn(t *testing.T, words string, rounds int, figure func(s tuned, round int) (float64, error)) *report {
	r := &report{Releases: []release{"1.17", "2.6"}}
	rows, err := filterRows(allRows(r.Releases), strings.Fields(words))
	require.NoError(t, err)
	runs := make(map[tuned]int)
	require.NoError(t, r.measure(t.Context(), schedule(rows), rounds, func(_ context.Context, s tuned) (trial.Result, error) {
		f, err := figure(s, runs[s])
		runs[s]++
		return trial.Result{LatencyP50: f, GBPerS: f, OpsPerS: f * 1e6, AllocsPerOp: f, TargetCPU: f, BusyLoopsPerS: f}, err
	}, io.Discard))
	r.judge(rows)
	return r
}

func TestATargetComparesBestWithBest(t *testing.T) {
	for _, test := range []struct {
		words        string
		weft, others [3]float64
		want         string
	}{
		{"latency c tcp", [3]float64{12, 6, 50}, [3]float64{5, 12, 10}, "met: 1.20×; 6.00 (12.0, 50.0) against 5.00 (10.0, 12.0) µs"},
		{"latency c tcp", [3]float64{13, 13, 13}, [3]float64{20, 20, 10}, "**missed**: 1.30×; 13.0 against 10.0 (20.0, 20.0) µs"},
		{"latency c shm", [3]float64{1, 1, 1}, [3]float64{0.75, 0.75, 0.75}, "met: 0.250 µs; 1.00 against 0.750 µs"},
		{"latency tcpconn", [3]float64{9, 9, 9}, [3]float64{9, 9, 9}, "**missed**: 1.00×; 9.00 against 9.00 µs"},
		{"bulk read 1MiB shm", [3]float64{3, 9.6, 9}, [3]float64{4, 4, 10}, "**missed**: 0.960×; 9.60 (9.00, 3.00) against 10.0 (4.00, 4.00) GB/s"},
		{"rate ucx", [3]float64{5, 5, 5}, [3]float64{0.25, 0.25, 0.25}, "met: 20.0×; 5.00 against 0.250 M/s"},
		{"rate c", [3]float64{5, 5, 5}, [3]float64{}, "**failed**"},
		{"idle tcp", [3]float64{1.5, 2, 3}, [3]float64{}, "**missed**: 1.50 (2.00, 3.00)%"},
	} {
		r := reportOn(t, `target 2\.6 `+test.words, 3, func(s tuned, round int) (float64, error) {
			if s.Contender == weft {
				return test.weft[round], nil
			}
			return test.others[round], nil
		})
		require.Len(t, r.Targets, 1, test.words)
		assert.Equal(t, test.want, r.Targets[0].cell())
		assert.Contains(t, r.markdown(), test.want)
	}
}

func TestEachContenderGoesOnWithItsFastestTuning(t *testing.T) {
	r := reportOn(t, `headline write 8B tcp 2\.6`, heats+2, func(s tuned, _ int) (float64, error) {
		if (s.Contender == ucx) == (s.tuning.Depth > 0) {
			return 2, nil
		}
		return 1, nil
	})
	assert.Equal(t, "**missed**: 1.00×; 2.00 against 2.00 M/s", r.Targets[0].cell())
	for _, s := range r.Cases {
		assert.Equal(t, []int{heats + 2, heats}, []int{len(s.Entries[0].Runs), len(s.Entries[1].Runs)})
	}

	stem := filepath.Join(t.TempDir(), "bench")
	_, err := save(r, "", stem)
	require.NoError(t, err)
	later := &report{Releases: r.Releases}
	require.NoError(t, later.load(stem+".json"))
	assert.Equal(t, r.Cases, later.Cases)
	assert.ErrorContains(t, new(report).load(stem+".json"), "leave --extend out")
}

func TestACaseThatFailsOnceHasNoFigure(t *testing.T) {
	r := reportOn(t, "headline write 1MiB tcp", 3, func(s tuned, round int) (float64, error) {
		if s.Contender == weft && s.Release == "1.17" && round == 1 {
			return 0, errors.New("wrong data")
		}
		return 1, nil
	})
	assert.EqualError(t, r.failures(), "write 1MiB tcp 1.17 weft: wrong data")
	assert.Equal(t, []verdict{failed, met}, []verdict{r.Targets[0].Verdict, r.Targets[1].Verdict})
	assert.Contains(t, r.markdown(), "| **failed**     | met: 1.00×")
}

func TestRoundsAreInterleavedAndRunEachCaseOnce(t *testing.T) {
	var order []setup
	r := reportOn(t, "", 3, func(s tuned, _ int) (float64, error) {
		if s.tuning == (tuning{}) {
			order = append(order, s.setup)
		}
		s.Plan.Depth, s.Plan.Seconds = s.tuning.Depth, 1
		return 1, s.Plan.WithDefaults().Validate()
	})
	require.NoError(t, r.failures())
	n := len(r.Cases)
	require.Len(t, order, 3*n)
	assert.Equal(t, order[:n], order[2*n:])
	slices.Reverse(order[n : 2*n])
	assert.Equal(t, order[:n], order[n:2*n])
	assert.Contains(t, r.markdown(), "| Weft on libfabric 1.17 | C on libfabric 1.17 |")

	picture, err := r.plot()
	require.NoError(t, err)
	_, err = png.Decode(bytes.NewReader(picture))
	assert.NoError(t, err)
}

func TestAFilterThatSelectsNothingIsAnError(t *testing.T) {
	for word, want := range map[string]string{"laten": "no row matches", "(": "missing closing )"} {
		_, err := filterRows(allRows([]release{"2.6"}), []string{word})
		assert.ErrorContains(t, err, want)
	}
}

func TestPerftestOutputIsRead(t *testing.T) {
	const header = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
	r, err := parsePerftest(header+" 1000,4.100,4.9,5.000,12.2,12.2,200000,200000\n", trial.Plan{Work: trial.PingPong, Size: 64})
	require.NoError(t, err)
	assert.Equal(t, []float64{4.1, 200000, 0.01}, []float64{r.LatencyP50, r.OpsPerS, r.Elapsed})

	r, err = parsePerftest(header+" 4,1.0,80000.0,80000.000,800,800,12,12\n", trial.Plan{Work: trial.Write, Size: 64 * mib})
	require.NoError(t, err)
	assert.InDelta(t, 0.83886, r.GBPerS, 1e-5)

	for _, out := range []string{"", header, "UCX ERROR no device\n", header + "0,0,0,0,0,0,0,0\n"} {
		_, err := parsePerftest(out, trial.Plan{Work: trial.Rate, Size: 8})
		assert.ErrorContains(t, err, "printed no figures")
	}
}
