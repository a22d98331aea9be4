package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// metric is a figure that is taken from a result.
type metric struct {
	unit string
	best direction
	of   func(trial.Result) float64
}

// direction says which end of a metric is the good one.
type direction bool

const lowest, highest direction = false, true

var (
	latency    = metric{"µs", lowest, func(r trial.Result) float64 { return r.LatencyP50 }}
	throughput = metric{"GB/s", highest, func(r trial.Result) float64 { return r.GBPerS }}
	frequency  = metric{"M/s", highest, func(r trial.Result) float64 { return r.OpsPerS / 1e6 }}
)

// sweep is one kind of work, which all contenders do at several sizes.
type sweep struct {
	work   trial.Work
	title  string
	metric metric
	sizes  []int
	// sockets are the contenders that join in on tcp.
	sockets []contender
	note    string
}

var sweeps = []sweep{
	{
		trial.PingPong, "One-way latency", latency, []int{8, 64, 4 * kib, 64 * kib, mib}, []contender{tcpConn, gRPC}, "",
	},
	{
		trial.Write, "RMA write", throughput, []int{8, 4 * kib, 64 * kib, mib, 64 * mib}, []contender{tcpConn, gRPC},
		"net.TCPConn and gRPC have no RMA: they send the same bytes one way, and hear only at the end that they arrived.",
	},
	{
		trial.Read, "RMA read", throughput, []int{4 * kib, mib, 64 * mib}, nil, "",
	},
	{
		trial.Rate, "Messages", frequency, []int{8, 64, 4 * kib}, []contender{tcpConn, buffered, gRPC},
		"C, UCX and the plain net.TCPConn send each message alone. Weft, gRPC and the buffered net.TCPConn gather messages into one send.",
	},
}

// entrants returns a sweep's cases at one size, in the order of a table's columns.
func (s sweep) entrants(on medium, size int, releases ...release) (cases []setup) {
	base := setup{Medium: on, Plan: trial.Plan{Work: s.work, Size: size, OnePlace: s.work == trial.Write || s.work == trial.Read}}
	for _, base.Release = range releases {
		cases = append(cases, base.by(weft), base.by(plainC))
	}
	cases = append(cases, base.by(ucx))
	if on == tcp {
		for _, c := range s.sockets {
			cases = append(cases, base.by(c))
		}
	}
	return cases
}

// row is what a filter selects: a line of a sweep or a target, on one release.
type row struct {
	name   string
	cases  []setup
	target *target // nil in a sweep
}

func allRows(releases []release) (rows []row) {
	for _, r := range releases {
		for _, t := range targets(r) {
			rows = append(rows, row{"target " + t.name + " " + string(r), t.cases(), &t})
		}
		for _, s := range sweeps {
			for _, on := range media {
				for _, size := range s.sizes {
					name := fmt.Sprintf("sweep %s %s %s %s", s.work, sizeWord(size), on, r)
					rows = append(rows, row{name: name, cases: s.entrants(on, size, r)})
				}
			}
		}
	}
	return rows
}

// filterRows keeps the rows in whose name each of the words matches one whole part.
func filterRows(rows []row, words []string) ([]row, error) {
	for _, word := range words {
		pattern, err := regexp.Compile("(?i)^(?:" + word + ")$")
		if err != nil {
			return nil, err
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return !slices.ContainsFunc(strings.Fields(r.name), pattern.MatchString) })
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("no row matches all of %q; --list prints the rows", words)
	}
	return rows, nil
}

// schedule returns each case of the rows once, with those that are compared near each other.
func schedule(rows []row) (cases []setup) {
	for _, r := range rows {
		for _, c := range r.cases {
			if !slices.Contains(cases, c) {
				cases = append(cases, c)
			}
		}
	}
	slices.SortStableFunc(cases, func(a, b setup) int {
		return cmp.Or(cmp.Compare(a.Plan.Size, b.Plan.Size), cmp.Compare(a.Plan.Work, b.Plan.Work),
			cmp.Compare(a.Plan.Busy, b.Plan.Busy), cmp.Compare(a.Plan.Pause, b.Plan.Pause),
			cmp.Compare(a.Medium, b.Medium), cmp.Compare(a.Release, b.Release))
	})
	return cases
}
