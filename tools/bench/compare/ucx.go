package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

var (
	ucxTests = map[trial.Work]string{
		trial.PingPong: "tag_lat", trial.Rate: "tag_bw", trial.Write: "ucp_put_bw", trial.Read: "ucp_get",
		trial.FetchAdd: "ucp_fadd",
	}
	ucxTransports = map[medium]string{tcp: "tcp", shm: "sm"}
)

// runUCX repeats ucx_perftest, which takes a count and not a time, until a count has filled half the time.
func (r *runner) runUCX(ctx context.Context, s tuned, plan trial.Plan) (trial.Result, error) {
	const mostGrowth = 1000
	count := r.iterations[s]
	if count == 0 {
		count = min(max(16*mib/plan.Size, 2), 500)
	}
	for {
		result, err := r.perftest(ctx, s, plan, count)
		if err != nil {
			return result, err
		}
		count = max(int(float64(count)*min(plan.Seconds/result.Elapsed, mostGrowth)), 2)
		if r.iterations[s] = count; result.Elapsed >= plan.Seconds/2 {
			return result, nil
		}
	}
}

func (r *runner) perftest(ctx context.Context, s tuned, plan trial.Plan, count int) (trial.Result, error) {
	port, err := freePort()
	if err != nil {
		return trial.Result{}, err
	}
	env := []string{"UCX_NET_DEVICES=lo", "UCX_TLS=" + ucxTransports[s.Medium]}
	if size := s.tuning.Segment; size > 0 {
		env = append(env, fmt.Sprint("UCX_TCP_TX_SEG_SIZE=", size), fmt.Sprint("UCX_TCP_RX_SEG_SIZE=", size))
	}
	serving, stop := context.WithCancel(ctx)
	server := command(serving, env, r.ucx, "-p", port)
	defer func() {
		stop()
		_ = server.Wait() // The client has given the result, or the reason for none.
	}()
	if err := server.Start(); err != nil {
		return trial.Result{}, fmt.Errorf("%w; Debian has it in ucx-utils", err)
	}

	args := []string{
		"127.0.0.1", "-p", port, "-t", ucxTests[plan.Work], "-s", strconv.Itoa(plan.Size),
		"-n", strconv.Itoa(count), "-w", strconv.Itoa(max(count/10, 1)), "-f", "-v",
	}
	if plan.Work == trial.Read || s.tuning.Depth > 0 {
		args = append(args, "-O", strconv.Itoa(plan.Depth)) // By default it keeps only one read in flight.
	}
	for {
		out, err := outputOf(command(ctx, env, r.ucx, args...))
		if err == nil {
			return parsePerftest(string(out), plan)
		}
		// The server does not say when it listens, and would take a probe for its client.
		if !strings.Contains(err.Error(), "Connection refused") || ctx.Err() != nil {
			return trial.Result{}, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// A run too short to time prints inf or nan, which must not pass for figures.
const leastFigure, greatestFigure = 1e-9, 1e15

// parsePerftest reads the last line of ucx_perftest's CSV. Its latencies are one
// way, and its message rate counts both halves of a round trip, as Weft's does.
func parsePerftest(out string, plan trial.Plan) (trial.Result, error) {
	lines := strings.Split(strings.TrimSpace(out), "\n")
	header := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "iterations,") })
	figures := make(map[string]float64)
	if header >= 0 {
		names := strings.Split(lines[header], ",")
		for i, text := range strings.Split(lines[len(lines)-1], ",") {
			if value, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && i < len(names) && value >= leastFigure && value <= greatestFigure {
				figures[names[i]] = value
			}
		}
	}
	r := trial.Result{Plan: trial.Plan{Work: plan.Work, Size: plan.Size}, Operations: uint64(figures["iterations"]), OpsPerS: figures["overall_mr"]}
	if each := figures["overall_lat"]; each > 1000 {
		r.OpsPerS = 1e6 / each // The rate is printed as a whole number, which is coarse for slow operations.
	}
	if plan.Work == trial.PingPong {
		r.Operations, r.LatencyP50 = 2*r.Operations, figures["50.0_percentile_lat"]
	}
	if r.Operations == 0 || r.OpsPerS <= 0 || plan.Work == trial.PingPong && r.LatencyP50 <= 0 {
		return trial.Result{}, fmt.Errorf("ucx_perftest printed no figures: %q", out)
	}
	r.Elapsed, r.GBPerS = float64(r.Operations)/r.OpsPerS, r.OpsPerS*float64(plan.Size)/1e9
	return r, nil
}
