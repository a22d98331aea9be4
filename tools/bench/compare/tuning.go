package main

import (
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// tuning is how a contender goes about a case's work. It changes neither the work nor its checks.
// The zero value is the program's own default.
type tuning struct {
	// Depth is the number of operations in flight.
	Depth int `json:"depth,omitempty"`
	// Procs is GOMAXPROCS.
	Procs int `json:"gomaxprocs,omitempty"`
	// Segment is the size of UCX's sends on tcp.
	Segment int `json:"segment,omitempty"`
}

func (t tuning) String() string {
	var parts []string
	if t.Depth > 0 {
		parts = append(parts, fmt.Sprint("depth ", t.Depth))
	}
	if t.Procs > 0 {
		parts = append(parts, fmt.Sprint("GOMAXPROCS=", t.Procs))
	}
	if t.Segment > 0 {
		parts = append(parts, fmt.Sprint("segments of ", trial.Bytes(t.Segment)))
	}
	return strings.Join(parts, ", ")
}

// mostInFlightInC is the limit of the C program.
const mostInFlightInC = 256

// tunings returns those that may be the fastest for a case. Weft's configuration is always the default.
func (s setup) tunings() []tuning {
	p, all := s.Plan, []tuning{{}}
	queued := p.Senders == 0 && (p.Work == trial.Write || p.Work == trial.Read || p.Work == trial.Rate)
	deep := min(4*mib/p.Size, 1024)
	switch s.Contender {
	case weft:
		if queued && (p.Size <= 4*kib || p.Page > 0) {
			all = append(all, tuning{Depth: max(deep, 2)})
		}
	case plainC:
		if queued && p.Size <= 4*kib && p.Work != trial.Rate {
			all = append(all, tuning{Depth: mostInFlightInC})
		}
	case ucx:
		if queued || p.Work == trial.FetchAdd {
			all = append(all, tuning{Depth: max(deep, 1)})
		}
		if s.Medium == tcp && p.Size >= 64*kib {
			all = append(all, tuning{Depth: all[len(all)-1].Depth, Segment: mib})
		}
	case tcpConn, buffered, gRPC:
		if s.Procs == 0 && p.Busy == 0 && p.Pause == 0 {
			all = append(all, tuning{Procs: 1})
		}
	}
	if (s.Contender == weft || s.Contender == ucx) && queued && s.Medium == tcp && p.Size <= 64 {
		all = append(all, tuning{Depth: 4 * deep}) // or the round trip is the limit, which it never is for a socket
	}
	return all
}

// pace is what decides between a case's tunings.
func (s setup) pace() metric {
	if s.Plan.Work == trial.PingPong {
		return latency
	}
	return frequency
}
