package trial

import (
	"fmt"
	"strings"
)

// Fabric names what a contender ran on.
type Fabric struct {
	Provider string `json:"provider"`
	Endpoint string `json:"endpoint,omitempty"`
	// Libfabric is the release that was loaded, and Stack its providers in use.
	Libfabric string `json:"libfabric,omitempty"`
	Stack     string `json:"stack,omitempty"`
	// GPU names the initiator's, and its path, if the buffers are on one.
	GPU string `json:"gpu,omitempty"`
}

// Result is what a timed run measured. Its JSON extends the C program's.
type Result struct {
	Plan
	Fabric

	Operations uint64  `json:"operations"`
	Elapsed    float64 `json:"seconds"`
	GBPerS     float64 `json:"gb_per_s"`
	OpsPerS    float64 `json:"ops_per_s"`
	LatencyP50 float64 `json:"latency_us_p50"`
	LatencyP99 float64 `json:"latency_us_p99"`
	// AllocsPerOp counts the Go heap allocations of both processes.
	AllocsPerOp float64 `json:"allocs_per_op"`
	// CPU and TargetCPU are each process's use, in percent of one core.
	CPU       float64 `json:"cpu_percent"`
	TargetCPU float64 `json:"target_cpu_percent"`
	// BusyLoopsPerS is the progress of the busy goroutines of both processes.
	BusyLoopsPerS float64 `json:"busy_loops_per_s,omitempty"`
}

// String describes the result in one line.
func (r Result) String() string {
	var line strings.Builder
	fmt.Fprintf(&line, "%s of %d bytes, depth %d, on %s", r.Work, r.Size, r.Depth, r.Provider)
	if r.Libfabric != "" {
		fmt.Fprintf(&line, " %s (libfabric %s)", r.Endpoint, r.Libfabric)
	}
	if r.GPU != "" {
		fmt.Fprintf(&line, ", %s", r.GPU)
	}
	if r.Work == Idle {
		fmt.Fprintf(&line, ": first message in %.2f us", r.LatencyP50)
	} else {
		fmt.Fprintf(&line, ": %.3f GB/s, %.0f ops/s, p50 %.2f us, p99 %.2f us, %.3f allocs/op",
			r.GBPerS, r.OpsPerS, r.LatencyP50, r.LatencyP99, r.AllocsPerOp)
	}
	fmt.Fprintf(&line, ", CPU %.1f%% here and %.1f%% at the target", r.CPU, r.TargetCPU)
	if r.Busy > 0 {
		fmt.Fprintf(&line, ", %.0f busy loops/s", r.BusyLoopsPerS)
	}
	return line.String()
}
