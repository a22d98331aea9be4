package main

import (
	"bytes"
	"context"
	"errors"
	"image/png"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// reportOn runs three rounds of the rows that words select, with figure in place of a program.
func reportOn(t *testing.T, words string, figure func(s setup, round int) (float64, error)) *report {
	r := &report{Releases: []release{"1.17", "2.6"}, Rounds: 3}
	rows, err := filterRows(allRows(r.Releases), strings.Fields(words))
	require.NoError(t, err)
	rounds := make(map[setup]int)
	require.NoError(t, r.measure(t.Context(), schedule(rows), func(_ context.Context, s setup) (trial.Result, error) {
		f, err := figure(s, rounds[s])
		rounds[s]++
		return trial.Result{LatencyP50: f, GBPerS: f, OpsPerS: f * 1e6, AllocsPerOp: f, TargetCPU: f, BusyLoopsPerS: f}, err
	}, io.Discard))
	r.judge(rows)
	return r
}

func TestATargetIsJudgedByTheMedianOfItsRounds(t *testing.T) {
	for _, test := range []struct {
		words        string
		weft, others [3]float64
		want         string
	}{
		{"latency c tcp", [3]float64{6, 12, 50}, [3]float64{5, 12, 10}, "met: 1.20× (1.00–5.00); 12.0 and 10.0 µs"},
		{"latency c tcp", [3]float64{13, 13, 1}, [3]float64{10, 10, 10}, "**missed**: 1.30× (0.100–1.30); 13.0 and 10.0 µs"},
		{"latency c shm", [3]float64{1, 1, 1}, [3]float64{0.75, 0.75, 0.5}, "met: 0.250 µs (0.250–0.500); 1.00 and 0.750 µs"},
		{"latency tcpconn", [3]float64{9, 9, 9}, [3]float64{9, 9, 9}, "**missed**: 1.00×; 9.00 and 9.00 µs"},
		{"bulk read 1MiB shm", [3]float64{9.6, 9.6, 9.6}, [3]float64{10, 10, 10}, "**missed**: 0.960×; 9.60 and 10.0 GB/s"},
		{"rate ucx", [3]float64{5, 5, 5}, [3]float64{0.25, 0.25, 0.25}, "met: 20.0×; 5.00 and 0.250 M/s"},
		{"rate buffered", [3]float64{5, 5, 5}, [3]float64{10, 10, 10}, "0.500×; 5.00 and 10.0 M/s"},
		{"rate c", [3]float64{5, 5, 5}, [3]float64{1, 0, 1}, "**failed**"},
		{"idle tcp", [3]float64{0.5, 2, 3}, [3]float64{}, "**missed**: 2.00% (0.500–3.00)"},
	} {
		r := reportOn(t, `target 2\.6 `+test.words, func(s setup, round int) (float64, error) {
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

func TestACaseThatFailsOnceHasNoFigure(t *testing.T) {
	r := reportOn(t, "bulk write 1MiB tcp", func(s setup, round int) (float64, error) {
		if s.Contender == weft && s.Release == "1.17" && round == 1 {
			return 0, errors.New("wrong data")
		}
		return 1, nil
	})
	assert.EqualError(t, r.failures(), "write 1MiB tcp 1.17 weft: wrong data")
	assert.Equal(t, []verdict{failed, met}, []verdict{r.Targets[0].Verdict, r.Targets[1].Verdict})
	assert.Contains(t, r.markdown(), "| 1 MiB | failed    | 1.00   | 1.00     | 1.00  |")
}

func TestRoundsAreInterleavedAndRunEachCaseOnce(t *testing.T) {
	var order []setup
	r := reportOn(t, "", func(s setup, _ int) (float64, error) {
		order = append(order, s)
		plan := s.Plan.WithDefaults()
		plan.Seconds = 1
		return 1, plan.Validate()
	})
	require.NoError(t, r.failures())
	n := len(r.Cases)
	require.Len(t, order, 3*n)
	assert.Equal(t, order[:n], order[2*n:])
	slices.Reverse(order[n : 2*n])
	assert.Equal(t, order[:n], order[n:2*n])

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
