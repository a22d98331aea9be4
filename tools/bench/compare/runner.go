package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// runGrace is what one run may take beyond its timed part, before it counts as hung.
const runGrace = 30 * time.Second

// runner runs cases as processes.
type runner struct {
	weft, baseline, ucx string
	seconds             float64

	files      map[release]string
	iterations map[tuned]int // that filled a run of ucx_perftest last time
}

// tuned is a case with one of its tunings.
type tuned struct {
	setup
	tuning tuning
}

// identify asks each libfabric for its release. An empty file name stands for the system's.
func (r *runner) identify(ctx context.Context, files []string) (releases []release, err error) {
	r.files, r.iterations = make(map[release]string), make(map[tuned]int)
	for _, file := range files {
		result, err := resultOf(command(ctx, []string{"WEFT_LIBFABRIC=" + file}, r.baseline, "write", "--size=8", "--depth=1", "--seconds=0.001", "--json"))
		if err != nil {
			return nil, err
		}
		if found := release(result.Libfabric); !slices.Contains(releases, found) {
			releases, r.files[found] = append(releases, found), file
		}
	}
	return releases, nil
}

func (r *runner) runCase(ctx context.Context, s tuned) (trial.Result, error) {
	s.Plan.Depth, s.Procs = cmp.Or(s.tuning.Depth, s.Plan.Depth), cmp.Or(s.Procs, s.tuning.Procs)
	plan := s.Plan.WithDefaults()
	plan.Seconds = r.seconds
	if plan.Work == trial.Idle || plan.Pause > 0 {
		plan.Seconds = max(4*r.seconds, plan.Pause.Seconds()) // Little happens in these.
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(2*plan.Seconds*float64(time.Second))+runGrace)
	defer cancel()

	env := []string{"WEFT_LIBFABRIC=" + r.files[s.Release], "FI_TCP_IFACE=lo"}
	if s.Procs > 0 {
		env = append(env, "GOMAXPROCS="+strconv.Itoa(s.Procs))
	}
	args := []string{string(plan.Work), "--provider=" + string(s.Medium), fmt.Sprint("--size=", plan.Size), fmt.Sprint("--seconds=", plan.Seconds), "--json"}
	if args = append(args, s.variations()...); s.Plan.Depth > 0 {
		args = append(args, fmt.Sprint("--depth=", s.Plan.Depth))
	}
	switch s.Contender {
	case weft:
		return resultOf(command(ctx, env, r.weft, slices.Concat([]string{"bench"}, args)...))
	case plainC:
		return resultOf(command(ctx, env, r.baseline, args...))
	case ucx:
		return r.runUCX(ctx, s, plan)
	}
	self, err := os.Executable()
	if err != nil {
		return trial.Result{}, err
	}
	text, err := json.Marshal(plan)
	if err != nil {
		return trial.Result{}, err
	}
	return resultOf(command(ctx, env, self, "contend", string(s.Contender), string(text)))
}

// command leaves out the caller's WEFT_ variables, which would configure one contender alone.
func command(ctx context.Context, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "WEFT_") }), env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets it clean up in /dev/shm
	cmd.WaitDelay = 3 * time.Second
	return cmd
}

// outputOf runs a command, and puts what it complained of into the error.
func outputOf(cmd *exec.Cmd) ([]byte, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(append(complaints.Bytes(), out...)))
	}
	return out, nil
}

func resultOf(cmd *exec.Cmd) (result trial.Result, err error) {
	out, err := outputOf(cmd)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(out, &result); err != nil {
		return result, fmt.Errorf("%s printed %q: %w", cmd.Path, out, err)
	}
	return result, nil
}
