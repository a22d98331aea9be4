package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// markdown returns the tables of all that was run, padded so that a terminal shows them too.
func (r *report) markdown() string {
	var out strings.Builder
	m := r.Machine
	fmt.Fprintf(&out, "Measured on %s: %s; load average %s at the start. Go %s, UCX %s, gRPC %s.\n",
		m.Date, m.hardware(), m.Load, m.Go, m.UCX, m.GRPC)
	fmt.Fprintf(&out, "Each figure is the best of %s interleaved runs of %v s, with the median and the worst in brackets.\n", r.rounds(), r.Seconds)
	for _, s := range sweeps {
		for _, on := range media {
			r.sweepTable(&out, s, on)
		}
	}
	r.targetTable(&out)
	return out.String()
}

func (r *report) sweepTable(out *strings.Builder, s sweep, on medium) {
	header := []string{"size"}
	for _, c := range s.entrants(on, 0, r.Releases...) {
		header = append(header, c.label())
	}
	table := [][]string{header}
	for _, size := range s.sizes {
		line := []string{trial.Bytes(size).String()}
		for _, c := range s.entrants(on, size, r.Releases...) {
			line = append(line, r.find(c).cell(s.metric))
		}
		if strings.Join(line[1:], "") != "" {
			table = append(table, line)
		}
	}
	if len(table) == 1 {
		return
	}
	fmt.Fprintf(out, "\n### %s on %s, %s\n\n", s.title, on, s.metric.unit)
	writeTable(out, table)
	if on == tcp && s.note != "" {
		fmt.Fprintf(out, "\n%s\n", s.note)
	}
}

func (s setup) label() string {
	if s.Release == "" {
		return s.Contender.title()
	}
	return s.Contender.title() + " on libfabric " + string(s.Release)
}

func (s *series) cell(m metric) string {
	switch {
	case s == nil:
		return ""
	case s.Failure != "":
		return string(failed)
	}
	return s.spread(m).text()
}

func (r *report) targetTable(out *strings.Builder) {
	if len(r.Targets) == 0 {
		return
	}
	table := [][]string{{"work", "target"}}
	for _, each := range r.Releases {
		table[0] = append(table[0], "libfabric "+string(each))
	}
	count := make(map[verdict]int)
	for _, j := range r.Targets {
		at := slices.IndexFunc(table, func(line []string) bool { return line[0] == j.Title })
		if at < 0 {
			at, table = len(table), append(table, append([]string{j.Title, j.Limit}, make([]string, len(r.Releases))...))
		}
		table[at][2+slices.Index(r.Releases, j.Release)] = j.cell()
		count[j.Verdict]++
	}
	fmt.Fprintf(out, "\n### Targets\n\n")
	writeTable(out, table)
	fmt.Fprintf(out, "\n%d met, %d missed, %d failed to run.\n", count[met], count[missed], count[failed])
}

func (j judgement) cell() string {
	if j.Verdict == failed {
		return "**failed**"
	}
	text := map[verdict]string{met: "met: ", missed: "**missed**: "}[j.Verdict]
	if j.target.relation == alone {
		return text + j.Subject.text() + j.target.suffix()
	}
	return fmt.Sprintf("%s%s%s; %s against %s %s", text, digits(j.Figure), j.target.suffix(), j.Subject.text(), j.Reference.text(), j.Unit)
}

func (s spread) text() string {
	if s.Best == s.Worst {
		return digits(s.Best)
	}
	return fmt.Sprintf("%s (%s, %s)", digits(s.Best), digits(s.Median), digits(s.Worst))
}

// digits gives three significant digits, at most five decimals, and no exponent.
func digits(value float64) string {
	if value == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	return strconv.FormatFloat(value, 'f', min(max(decimals, 0), 5), 64)
}

// writeTable leaves out the columns that have nothing under their heading.
func writeTable(out *strings.Builder, table [][]string) {
	widths := make([]int, len(table[0]))
	for column := range widths {
		if slices.ContainsFunc(table[1:], func(line []string) bool { return line[column] != "" }) {
			for _, line := range table {
				widths[column] = max(widths[column], utf8.RuneCountInString(line[column]))
			}
		}
	}
	rule := make([]string, len(widths))
	for column, width := range widths {
		rule[column] = strings.Repeat("-", width)
	}
	for _, line := range slices.Insert(table, 1, rule) {
		for column, cell := range line {
			if widths[column] > 0 {
				fmt.Fprintf(out, "| %-*s ", widths[column], cell)
			}
		}
		out.WriteString("|\n")
	}
}
