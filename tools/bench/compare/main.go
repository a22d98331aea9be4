// Command compare compares Weft with the plain C program, UCX, net.TCPConn and
// gRPC, on loopback, and judges the ratios against Weft's targets. `make bench`
// builds and runs it, and docs/performance.md gives the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

type options struct {
	runner
	libraries []string
	rounds    int
	out       string
	list      bool
	extend    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "compare [WORD...]",
		Short: "Compare Weft with C, UCX, net.TCPConn and gRPC",
		Long: `Run the rows of the comparison that match every WORD, or all of them. A WORD is a
regular expression for one whole part of a row's name; --list prints the names.
A missed target is reported. Only a failed run or check makes the exit status 1.`,
		Example:       "  bench headline 2.6\n  bench latency tcp 2.6\n  bench bulk 'write|read' 1MiB\n  bench target",
		Args:          cobra.ArbitraryArgs,
		RunE:          o.run,
		SilenceErrors: true,
		SilenceUsage:  true,

		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.weft, "weft", "bin/weft", "the weft command's `FILE`")
	flags.StringVar(&o.baseline, "baseline", "bin/weft-baseline", "the C program's `FILE`")
	flags.StringVar(&o.ucx, "ucx", "ucx_perftest", "ucx_perftest's `FILE`")
	flags.StringArrayVar(&o.libraries, "library", []string{os.Getenv("WEFT_LIBFABRIC")}, "a libfabric `FILE` to run on; may be repeated")
	flags.IntVar(&o.rounds, "rounds", 7, "run every case `N` times, in turn")
	flags.Float64Var(&o.seconds, "seconds", 0.08, "time each run for `S` seconds")
	flags.StringVar(&o.out, "out", "out", "write the tables, the JSON and the plot into `FOLDER`")
	flags.BoolVar(&o.list, "list", false, "print the names of the rows, and run none")
	flags.BoolVar(&o.extend, "extend", false, "add these rounds to those in the JSON that the last such run wrote")
	cmd.AddCommand(newContendCommand(), newServeCommand())
	return cmd
}

func (o *options) run(cmd *cobra.Command, words []string) error {
	if o.rounds < 1 || !(o.seconds > 0 && o.seconds <= 60) {
		return errors.New("--rounds must be at least 1, and --seconds above 0 and at most 60")
	}
	ctx := cmd.Context()
	releases, err := o.identify(ctx, o.libraries)
	if err != nil {
		return err
	}
	rows, err := filterRows(allRows(releases), words)
	if err != nil {
		return err
	}
	if o.list {
		for _, row := range rows {
			fmt.Fprintln(cmd.OutOrStdout(), row.name)
		}
		return nil
	}
	if err := os.MkdirAll(o.out, 0o777); err != nil {
		return err
	}

	// A run of a few rows must not replace the figures of a whole one.
	stem := filepath.Join(o.out, "bench")
	if len(words) > 0 {
		stem += "-partial"
	}
	r := &report{Machine: describeMachine(ctx), Releases: releases, Seconds: o.seconds}
	if o.extend {
		if err := r.load(stem + ".json"); err != nil {
			return err
		}
	}
	if err := r.measure(ctx, schedule(rows), o.rounds, o.runCase, cmd.ErrOrStderr()); err != nil {
		return err
	}
	if o.extend {
		rows = allRows(releases)
	}
	r.judge(rows)
	tables := r.markdown()
	fmt.Fprint(cmd.OutOrStdout(), tables)
	written, err := save(r, tables, stem)
	fmt.Fprintln(cmd.ErrOrStderr(), "wrote", strings.Join(written, ", "))
	return errors.Join(err, r.failures())
}

// load takes over the cases of an earlier report, if there is one.
func (r *report) load(name string) error {
	data, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var earlier report
	if err == nil {
		err = json.Unmarshal(data, &earlier)
	}
	if err == nil && (earlier.Seconds != r.Seconds || !slices.Equal(earlier.Releases, r.Releases)) {
		err = fmt.Errorf("its runs were of %v s, on libfabric %v; give the same, or leave --extend out", earlier.Seconds, earlier.Releases)
	}
	if err != nil {
		return fmt.Errorf("extend %s: %w", name, err)
	}
	r.Cases = slices.DeleteFunc(earlier.Cases, func(s *series) bool { return s.Failure == "" && len(s.Entries) == 0 })
	return nil
}

func save(r *report, tables, stem string) (written []string, err error) {
	data, jsonErr := json.MarshalIndent(r, "", " ")
	picture, plotErr := r.plot()
	err = errors.Join(jsonErr, plotErr)
	for _, file := range []struct {
		name    string
		content []byte
	}{{stem + ".md", []byte(tables)}, {stem + ".json", data}, {stem + ".png", picture}} {
		if len(file.content) == 0 {
			_ = os.Remove(file.name) // An earlier run's would pass for this one's.
		} else if writeErr := os.WriteFile(file.name, file.content, 0o666); writeErr != nil {
			err = errors.Join(err, writeErr)
		} else {
			written = append(written, file.name)
		}
	}
	return written, err
}
