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

// Section prints a heading.
func (r *Report) Section(title string) { fmt.Fprintf(r.out, "\n%s:\n", title) }

// Quote prints findings that another report made. They do not count in this one.
func (r *Report) Quote(findings string) { fmt.Fprint(r.out, findings) }

// Failed reports whether any finding was a Failure.
func (r *Report) Failed() bool { return r.counts[Failure] > 0 }

// ErrBroken is the verdict on a host with a Failure.
var ErrBroken = errors.New("this configuration does not work here")

// ConcludeLinks is Conclude for findings on the links between two hosts.
func (r *Report) ConcludeLinks() error {
	if r.Failed() {
		return errors.New("not everything works between these hosts")
	}
	_, err := fmt.Fprintln(r.out, "\nEvery operation works on every link that was checked.")
	return err
}

// Conclude fails if any finding was a Failure.
func (r *Report) Conclude() error {
	if r.Failed() {
		return ErrBroken
	}
	closing := "This configuration works here."
	if r.counts[Warning] > 0 {
		closing = "This configuration works here, but see the warnings."
	}
	_, err := fmt.Fprintf(r.out, "\n%s\n", closing)
	return err
}
