package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// contender is a program that moves bytes.
type contender string

const (
	weft     contender = "weft"
	plainC   contender = "c"
	ucx      contender = "ucx"
	tcpConn  contender = "tcpconn"
	buffered contender = "buffered"
	gRPC     contender = "grpc"
)

func (c contender) title() string {
	return map[contender]string{
		weft: "Weft", plainC: "C", ucx: "UCX", tcpConn: "net.TCPConn", buffered: "net.TCPConn, buffered", gRPC: "gRPC",
	}[c]
}

// medium is what carries the bytes.
type medium string

const (
	tcp medium = "tcp"
	shm medium = "shm"
)

var media = []medium{tcp, shm}

// release is a version of libfabric, such as "2.6".
type release string

// setup is one case of the comparison: who runs what, and on what.
type setup struct {
	Contender contender  `json:"contender"`
	Medium    medium     `json:"medium"`
	Release   release    `json:"libfabric,omitempty"`
	Plan      trial.Plan `json:"plan"`
	// Procs is GOMAXPROCS, or 0 for Go's default.
	Procs int `json:"gomaxprocs,omitempty"`
}

// by returns the same case for another contender, less what does not apply to it,
// so that equal cases compare equal and are run once.
func (s setup) by(c contender) setup {
	s.Contender = c
	switch c {
	case weft:
	case plainC:
		s.Procs = 0
	case ucx:
		s.Release, s.Procs, s.Plan.OnePlace = "", 0, false // It knows no other way.
	case tcpConn, buffered, gRPC:
		s.Release, s.Medium, s.Plan.OnePlace = "", tcp, false
		if s.Plan.Work == trial.Write || s.Plan.Work == trial.Stream {
			s.Plan.Work = trial.Rate // A socket has one way of sending.
		}
	}
	return s
}

func (s setup) String() string {
	parts := []string{string(s.Plan.Work), sizeWord(s.Plan.Size), string(s.Medium), string(s.Release), string(s.Contender)}
	parts = append(parts, s.variations()...)
	if s.Procs > 0 {
		parts = append(parts, "GOMAXPROCS="+strconv.Itoa(s.Procs))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// variations returns the flags of `weft bench` that set the case apart. The C program has the first.
func (s setup) variations() (flags []string) {
	add := func(name string, set bool, value any) {
		if set {
			flags = append(flags, fmt.Sprintf("--%s=%v", name, value))
		}
	}
	p := s.Plan
	if p.OnePlace {
		flags = append(flags, "--one-place") // The C program takes no value for it.
	}
	add("page", p.Page > 0, p.Page)
	add("crc", p.CRC, true)
	add("senders", p.Senders > 0, p.Senders)
	add("busy", p.Busy > 0, p.Busy)
	add("pause", p.Pause > 0, p.Pause)
	add("posted", p.Posted > 0, p.Posted)
	add("regions", p.Regions > 0, p.Regions)
	return flags
}

func sizeWord(size int) string { return strings.ReplaceAll(trial.Bytes(size).String(), " ", "") }
