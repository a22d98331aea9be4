// Package checkup is weft doctor's judgement: from what a host has and what a
// configuration selects, it says what is wrong and how to fix it. It changes nothing.
package checkup

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Verdict is how a finding bears on the configuration.
type Verdict string

// The verdicts. Only a Failure means that the configuration does not work.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warn"
	Failure Verdict = "FAIL"
)

// Report prints findings as they are made, so that a check that hangs shows which it is.
type Report struct {
	out    io.Writer
	counts map[Verdict]int
}

// NewReport returns a report that prints to out.
func NewReport(out io.Writer) *Report { return &Report{out: out, counts: map[Verdict]int{}} }

const subjectWidth = 13

// Add prints a finding, and its fix if it has one.
func (r *Report) Add(verdict Verdict, subject, finding, fix string) {
	r.counts[verdict]++
	if fix != "" {
		finding += "\nfix: " + fix
	}
	lead := fmt.Sprintf("%-4s  %-*s  ", verdict, subjectWidth, subject)
	fmt.Fprintln(r.out, lead+strings.ReplaceAll(finding, "\n", "\n"+strings.Repeat(" ", len(lead))))
}

// Conclude fails if any finding was a Failure.
func (r *Report) Conclude() error {
	if r.counts[Failure] > 0 {
		return errors.New("this configuration does not work here")
	}
	closing := "This configuration works here."
	if r.counts[Warning] > 0 {
		closing = "This configuration works here, but see the warnings."
	}
	_, err := fmt.Fprintf(r.out, "\n%s\n", closing)
	return err
}
