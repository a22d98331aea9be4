package main

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// target is a figure that Weft aims at: one of its own, or its ratio to or
// difference from another case's. Each is the best of its rounds.
type target struct {
	name, title string
	metric      metric
	subject     setup
	relation    relation
	reference   setup // unused if the relation is alone
	limit       limit
}

type relation uint8

const (
	ratio relation = iota
	difference
	alone
)

// limit is a bound on a figure. The zero limit is none: the figure is only shown.
type limit struct {
	sign  string
	value float64
}

func atMost(value float64) limit  { return limit{"≤", value} }
func below(value float64) limit   { return limit{"<", value} }
func atLeast(value float64) limit { return limit{"≥", value} }

func (l limit) admits(figure float64) bool {
	return l.sign == "≤" && figure <= l.value || l.sign == "<" && figure < l.value || l.sign == "≥" && figure >= l.value
}

func (t target) cases() []setup {
	if t.relation == alone {
		return []setup{t.subject}
	}
	return []setup{t.subject, t.reference}
}

var (
	allocations = metric{"", lowest, func(r trial.Result) float64 { return r.AllocsPerOp }}
	cpuUse      = metric{"%", lowest, func(r trial.Result) float64 { return max(r.CPU, r.TargetCPU) }}
	busyWork    = metric{"M loops/s", highest, func(r trial.Result) float64 { return r.BusyLoopsPerS / 1e6 }}
)

// idlePause is long enough for every goroutine to have parked.
const idlePause = 50 * time.Millisecond

// targetList builds the targets of one release.
type targetList struct {
	release release
	list    []target
}

func targets(r release) []target {
	l := &targetList{release: r}
	l.headlines()
	l.latency("latency", "", 0)
	ping := l.weft(tcp, trial.PingPong, 64)
	l.add("latency tcpconn", "64 B ping-pong, tcp: latency against net.TCPConn's", latency, ping, ratio, ping.by(tcpConn), below(1))
	l.transfers()
	l.messages()
	l.overheads()
	l.crowding()
	l.scaling()
	return l.list
}

func (l *targetList) weft(on medium, work trial.Work, size int) setup {
	return setup{Contender: weft, Medium: on, Release: l.release, Plan: trial.Plan{Work: work, Size: size}}
}

func (l *targetList) add(name, title string, m metric, subject setup, r relation, reference setup, bound limit) {
	l.list = append(l.list, target{name + " " + string(subject.Medium), title, m, subject, r, reference, bound})
}

func (l *targetList) latency(name, condition string, procs int) {
	s := l.weft(tcp, trial.PingPong, 64)
	s.Procs = procs
	l.add(name+" c", "64 B ping-pong, tcp"+condition+": latency against C's", latency, s, ratio, s.by(plainC), atMost(1.2))
	s.Medium = shm
	l.add(name+" c", "64 B ping-pong, shm"+condition+": latency above C's", latency, s, difference, s.by(plainC), atMost(0.3))
}

// eachTransfer calls add with a write and a read of each size, and the words for it in a name and in a title.
func (l *targetList) eachTransfer(on medium, sizes []int, add func(s setup, name, title string)) {
	for _, size := range sizes {
		for _, work := range []trial.Work{trial.Write, trial.Read} {
			add(l.weft(on, work, size), fmt.Sprintf("%s %s", work, sizeWord(size)), fmt.Sprintf("%v %s, %s", trial.Bytes(size), work, on))
		}
	}
}

func (l *targetList) transfers() {
	large := []int{mib, 64 * mib}
	bulk := func(s setup, name, title string) {
		l.add("bulk "+name, title+": rate against C's", throughput, s, ratio, s.by(plainC), atLeast(0.97))
	}
	l.eachTransfer(tcp, large[1:], bulk) // 1 MiB is a headline
	l.eachTransfer(shm, large, bulk)
	l.eachTransfer(tcp, large, func(s setup, name, title string) {
		checked := s
		checked.Plan.CRC = true
		l.add("crc "+name, title+": rate with CRC-32C against without", throughput, checked, ratio, s, atLeast(0.8))
	})
	for _, on := range media {
		l.eachTransfer(on, []int{4 * kib}, func(s setup, name, title string) {
			l.add("small "+name, title+": operations against C's", frequency, s, ratio, s.by(plainC), atLeast(0.95))
		})
	}
}

func (l *targetList) messages() {
	const title = "64 B messages through a queue, tcp: rate against "
	s := l.weft(tcp, trial.Rate, 64)
	l.add("rate c", title+"C's, which sends each alone", frequency, s, ratio, s.by(plainC), atLeast(10))
	l.add("rate ucx", title+"UCX's, which sends each alone", frequency, s, ratio, s.by(ucx), atLeast(10))

	one, many := s, s
	one.Plan.Senders, many.Plan.Senders = 1, 64
	l.add("senders", "64 goroutines in blocking Send, tcp: rate against one's", frequency, many, ratio, one, atLeast(3))

	s = l.weft(shm, trial.Stream, mib)
	l.add("stream", "1 MiB writes to a fabnet stream, shm: rate against net.TCPConn's", throughput, s, ratio, s.by(tcpConn), atLeast(2))
}

func (l *targetList) overheads() {
	for _, on := range media {
		// Starting and ending a run allocates a little, so 0 is less than one in a hundred operations.
		for _, s := range []setup{l.weft(on, trial.PingPong, 64), l.weft(on, trial.Rate, 64), l.weft(on, trial.Write, 4*kib), l.weft(on, trial.Read, 4*kib)} {
			title := fmt.Sprintf("%v %s, %s: allocations for each operation", trial.Bytes(s.Plan.Size), s.Plan.Work, on)
			l.add("allocs "+string(s.Plan.Work), title, allocations, s, alone, setup{}, below(0.01))
		}
	}
	for _, on := range media {
		l.add("idle", fmt.Sprintf("An idle node, %s: share of a core", on), cpuUse, l.weft(on, trial.Idle, 64), alone, setup{}, below(1))
	}
	for _, on := range media {
		s := l.weft(on, trial.PingPong, 64)
		s.Plan.Pause = idlePause
		title := fmt.Sprintf("The first message after idling, %s: latency against net.TCPConn's", on)
		l.add("wake", title, latency, s, ratio, s.by(tcpConn), map[medium]limit{tcp: atMost(2)}[on])
		l.add("sparse", fmt.Sprintf("A round trip every %v, %s: share of a core", idlePause, on), cpuUse, s, alone, setup{}, limit{})
	}
}

// crowding shows whether polling starves the application, or is starved by it.
func (l *targetList) crowding() {
	l.latency("oneproc pingpong", ", GOMAXPROCS=1", 1)
	s := l.weft(shm, trial.Write, mib)
	s.Procs = 1
	l.add("oneproc write", "1 MiB write, shm, GOMAXPROCS=1: rate against C's", throughput, s, ratio, s.by(plainC), atLeast(0.97))
	for procs, variant := range []struct{ name, title string }{{"busy", ""}, {"busy-oneproc", ", GOMAXPROCS=1"}} {
		for _, on := range media {
			s := l.weft(on, trial.PingPong, 64)
			s.Plan.Busy, s.Procs = 1, procs
			title := fmt.Sprintf("64 B ping-pong beside a busy goroutine, %s%s: ", on, variant.title)
			l.add(variant.name+" trips", title+"round trips against net.TCPConn's", frequency, s, ratio, s.by(tcpConn), atLeast(0.5))
			l.add(variant.name+" work", title+"that goroutine's work, against beside net.TCPConn", busyWork, s, ratio, s.by(tcpConn), atLeast(0.8))
		}
	}
}

// scaling runs on shm, where the fabric hides the least.
func (l *targetList) scaling() {
	few := l.weft(shm, trial.PingPong, 64)
	many := few
	few.Plan.Posted, many.Plan.Posted = 10, 100_000
	l.add("matching", "64 B ping-pong, shm: latency with 100,000 receives posted against 10", latency, many, ratio, few, atMost(1.2))

	few = l.weft(shm, trial.Register, 64)
	many = few
	few.Plan.Regions, many.Plan.Regions = 10, 100_000
	l.add("lookup", "Registering inside a live region: time among 100,000 regions against 10", latency, many, ratio, few, atMost(1.5))
}
