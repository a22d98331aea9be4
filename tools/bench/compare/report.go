package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// report is all that a comparison found. It is what the JSON file holds.
type report struct {
	Machine  machine     `json:"machine"`
	Releases []release   `json:"libfabric"`
	Rounds   int         `json:"rounds"`
	Seconds  float64     `json:"seconds"`
	Targets  []judgement `json:"targets"`
	Cases    []*series   `json:"cases"`
}

// series is a case's results, one for each round. A case that fails once has no
// figures: the runs that happened to work would flatter it.
type series struct {
	setup
	Runs    []trial.Result `json:"runs"`
	Failure string         `json:"failure,omitempty"`
}

// spread sums up the rounds.
type spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func spreadOf(values []float64) spread {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

func (s *series) values(m metric) (values []float64) {
	for _, run := range s.Runs {
		values = append(values, m.of(run))
	}
	return values
}

// measure runs every case once in each round. Every other round goes backwards,
// so that a machine that drifts favours nobody.
func (r *report) measure(ctx context.Context, cases []setup, run func(context.Context, setup) (trial.Result, error), progress io.Writer) error {
	for _, c := range cases {
		r.Cases = append(r.Cases, &series{setup: c})
	}
	order, began := slices.Clone(r.Cases), time.Now()
	for round := range r.Rounds {
		for i, s := range order {
			if s.Failure != "" {
				continue
			}
			result, err := run(ctx, s.setup)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			outcome := fmt.Sprintf("%s GB/s, %.0f ops/s, p50 %s µs", digits(result.GBPerS), result.OpsPerS, digits(result.LatencyP50))
			if s.Runs = append(s.Runs, result); err != nil {
				s.Runs, s.Failure, outcome = nil, err.Error(), "FAILED: "+err.Error()
			}
			fmt.Fprintf(progress, "[%d/%d, %.1f s] %v: %s\n", round*len(order)+i+1, r.Rounds*len(order), time.Since(began).Seconds(), s.setup, outcome)
		}
		slices.Reverse(order)
	}
	return nil
}

// find returns nil for a case that was not run.
func (r *report) find(c setup) *series {
	if i := slices.IndexFunc(r.Cases, func(s *series) bool { return s.setup == c }); i >= 0 {
		return r.Cases[i]
	}
	return nil
}

func (r *report) failures() (err error) {
	for _, s := range r.Cases {
		if s.Failure != "" {
			err = errors.Join(err, fmt.Errorf("%v: %s", s.setup, s.Failure))
		}
	}
	return err
}

type verdict string

const (
	met    verdict = "met"
	missed verdict = "missed"
	shown  verdict = "no limit"
	failed verdict = "failed"
)

// judgement is how a target fared on one release.
type judgement struct {
	Name    string  `json:"name"`
	Title   string  `json:"title"`
	Release release `json:"libfabric"`
	Limit   string  `json:"limit,omitempty"`
	Verdict verdict `json:"verdict"`
	// Figure is what is judged. Subject and Reference are the medians that it compares, in Unit.
	Figure    spread  `json:"figure"`
	Subject   float64 `json:"subject"`
	Reference float64 `json:"reference,omitempty"`
	Unit      string  `json:"unit,omitempty"`

	target *target
}

func (r *report) judge(rows []row) {
	for _, row := range rows {
		if row.target != nil {
			r.Targets = append(r.Targets, r.judgeOne(row.target))
		}
	}
}

func (r *report) judgeOne(t *target) judgement {
	j := judgement{Name: t.name, Title: t.title, Release: t.subject.Release, Unit: t.metric.unit, Verdict: failed, target: t}
	if t.limit != (limit{}) {
		j.Limit = fmt.Sprintf("%s %v%s", t.limit.sign, t.limit.value, t.suffix())
	}
	if slices.ContainsFunc(t.cases(), func(c setup) bool { return r.find(c).Failure != "" }) {
		return j
	}
	figures := r.find(t.subject).values(t.metric)
	j.Subject = spreadOf(figures).Median
	if t.relation != alone {
		references := r.find(t.reference).values(t.metric)
		j.Reference = spreadOf(references).Median
		for round, reference := range references {
			switch {
			case t.relation == difference:
				figures[round] -= reference
			case reference <= 0:
				return j // There is no ratio.
			default:
				figures[round] /= reference
			}
		}
	}
	j.Figure = spreadOf(figures)
	switch {
	case j.Limit == "":
		j.Verdict = shown
	case t.limit.admits(j.Figure.Median):
		j.Verdict = met
	default:
		j.Verdict = missed
	}
	return j
}

// suffix is the unit of the figure that is judged.
func (t *target) suffix() string {
	switch {
	case t.relation == ratio:
		return "×"
	case len(t.metric.unit) > 1:
		return " " + t.metric.unit
	}
	return t.metric.unit
}
