package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"google.golang.org/grpc"
)

// machine is what the figures were measured on. What cannot be found out is "unknown".
type machine struct {
	Date    string `json:"date"`
	CPU     string `json:"cpu"`
	Cores   int    `json:"cores"`
	Virtual bool   `json:"virtual"`
	Kernel  string `json:"kernel"`
	// Load is the load average of the minute before the run.
	Load string `json:"load_before"`
	Go   string `json:"go"`
	UCX  string `json:"ucx"`
	GRPC string `json:"grpc"`
}

func describeMachine(ctx context.Context) machine {
	read := func(path string) []byte {
		content, _ := os.ReadFile(path) // Then it is unknown.
		return content
	}
	find := func(text []byte, pattern string) string {
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	cpuinfo := read("/proc/cpuinfo")
	ucxInfo, _ := command(ctx, nil, "ucx_info", "-v").Output() // Likewise.
	return machine{
		Date:    time.Now().Format(time.DateOnly),
		CPU:     find(cpuinfo, `model name\s*: (.+)`) + " (" + runtime.GOARCH + ")",
		Cores:   runtime.NumCPU(),
		Virtual: strings.Contains(string(cpuinfo), " hypervisor"),
		Kernel:  find(read("/proc/sys/kernel/osrelease"), `(\d+\.\d+)`),
		Load:    find(read("/proc/loadavg"), `(\S+)`),
		Go:      strings.TrimPrefix(runtime.Version(), "go"),
		UCX:     find(ucxInfo, `(\d+\.\d+\.\d+)`),
		GRPC:    grpc.Version,
	}
}

func (m machine) hardware() string {
	kind := "cores"
	if m.Virtual {
		kind = "virtual cores"
	}
	return fmt.Sprintf("%s, %d %s, Linux %s", m.CPU, m.Cores, kind, m.Kernel)
}
