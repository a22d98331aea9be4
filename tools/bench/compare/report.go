package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// report is all that a comparison found. It is what the JSON file holds.
type report struct {
	Machine  machine     `json:"machine"`
	Releases []release   `json:"libfabric"`
	Seconds  float64     `json:"seconds"`
	Targets  []judgement `json:"targets"`
	Cases    []*series   `json:"cases"`
}

// heats is the number of rounds in which a case runs with each of its tunings. The fastest goes on alone.
const heats = 3

// series is a case's results. A case that fails once has no figures: the runs that
// happened to work would flatter it.
type series struct {
	setup
	// Entries are in order of speed, once they have run.
	Entries []*entry `json:"tunings"`
	Failure string   `json:"failure,omitempty"`
}

// entry is the results of a case with one tuning, one for each round that it took part in.
type entry struct {
	Tuning tuning         `json:"tuning"`
	Runs   []trial.Result `json:"runs"`
}

// spread sums up the rounds.
type spread struct {
	Best   float64 `json:"best"`
	Median float64 `json:"median"`
	Worst  float64 `json:"worst"`
}

func (e *entry) spread(m metric) spread {
	values := make([]float64, len(e.Runs))
	for i, run := range e.Runs {
		values[i] = m.of(run)
	}
	if slices.Sort(values); m.best == highest {
		slices.Reverse(values)
	}
	n := len(values)
	return spread{values[0], (values[(n-1)/2] + values[n/2]) / 2, values[n-1]}
}

// spread is that of the fastest tuning.
func (s *series) spread(m metric) spread { return s.Entries[0].spread(m) }

// runFunc runs a case once.
type runFunc func(context.Context, tuned) (trial.Result, error)

// measure runs every case once in each of so many more rounds. Every other round goes
// backwards, so that a machine that drifts favours nobody.
func (r *report) measure(ctx context.Context, cases []setup, rounds int, run runFunc, progress io.Writer) error {
	var order []*series
	for _, c := range cases {
		s := r.find(c)
		if s == nil {
			s = &series{setup: c}
			for _, t := range c.tunings() {
				s.Entries = append(s.Entries, &entry{Tuning: t})
			}
			r.Cases = append(r.Cases, s)
		}
		order = append(order, s)
	}
	began := time.Now()
	for round := range rounds {
		for i, s := range order {
			if s.Failure != "" {
				continue
			}
			outcome := s.runRound(ctx, run)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			fmt.Fprintf(progress, "[%d/%d, %.1f s] %v: %s\n", round*len(order)+i+1, rounds*len(order), time.Since(began).Seconds(), s.setup, outcome)
		}
		slices.Reverse(order)
	}
	return nil
}

// runRound returns a line for the log.
func (s *series) runRound(ctx context.Context, run runFunc) string {
	entries := s.Entries
	if len(entries[0].Runs) >= heats {
		entries = entries[:1]
	}
	var outcomes []string
	for _, e := range entries {
		result, err := run(ctx, tuned{s.setup, e.Tuning})
		if err != nil {
			s.Entries, s.Failure = nil, err.Error()
			return "FAILED: " + s.Failure
		}
		e.Runs = append(e.Runs, result)
		outcomes = append(outcomes, strings.TrimSpace(fmt.Sprintf(
			"%s GB/s, %.0f ops/s, p50 %s µs  %v", digits(result.GBPerS), result.OpsPerS, digits(result.LatencyP50), e.Tuning)))
	}
	pace := s.pace()
	slices.SortStableFunc(s.Entries, func(a, b *entry) int {
		if pace.best == highest {
			a, b = b, a
		}
		return cmp.Compare(a.spread(pace).Best, b.spread(pace).Best)
	})
	return strings.Join(outcomes, "; ")
}

// rounds says how many runs the figures are the best of.
func (r *report) rounds() string {
	counts := []int{}
	for _, s := range r.Cases {
		if s.Failure == "" {
			counts = append(counts, len(s.Entries[0].Runs))
		}
	}
	switch slices.Sort(counts); {
	case len(counts) == 0:
		return "no"
	case counts[0] == counts[len(counts)-1]:
		return strconv.Itoa(counts[0])
	}
	return fmt.Sprintf("%d to %d", counts[0], counts[len(counts)-1])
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
	// Figure is what is judged: the best of Subject, or that against the best of Reference. Those are in Unit.
	Figure    float64 `json:"figure"`
	Subject   spread  `json:"subject"`
	Reference spread  `json:"reference,omitzero"`
	Unit      string  `json:"unit,omitempty"`

	target *target
}

// judge covers the targets among the rows whose cases have all been run.
func (r *report) judge(rows []row) {
	r.Targets = nil
	for _, row := range rows {
		if row.target != nil && !slices.ContainsFunc(row.cases, func(c setup) bool { return r.find(c) == nil }) {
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
	j.Subject = r.find(t.subject).spread(t.metric)
	if j.Figure = j.Subject.Best; t.relation != alone {
		switch j.Reference = r.find(t.reference).spread(t.metric); {
		case t.relation == difference:
			j.Figure -= j.Reference.Best
		case j.Reference.Best <= 0:
			return j // There is no ratio.
		default:
			j.Figure /= j.Reference.Best
		}
	}
	switch {
	case j.Limit == "":
		j.Verdict = shown
	case t.limit.admits(j.Figure):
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
