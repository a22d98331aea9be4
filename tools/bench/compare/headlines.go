package main

import (
	"fmt"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// headlines adds the targets of the table in docs/performance.md.
func (l *targetList) headlines() {
	for _, h := range []struct {
		on      medium
		work    trial.Work
		size    int
		against contender
		limit   limit
	}{
		{shm, trial.PingPong, 64, ucx, atMost(1.2)},
		{shm, trial.Write, 8, ucx, atLeast(0.3)},
		{shm, trial.Write, 4 * kib, ucx, atLeast(0.7)},
		{shm, trial.Write, mib, ucx, atLeast(0.97)},
		{shm, trial.Write, 64 * mib, ucx, atLeast(1.3)},
		{shm, trial.Read, 4 * kib, ucx, atLeast(0.7)},
		{shm, trial.FetchAdd, 8, ucx, atLeast(0.8)},
		{shm, trial.Rate, 64, ucx, atLeast(1)},
		{tcp, trial.PingPong, 64, ucx, atMost(1.1)},
		{tcp, trial.PingPong, 64 * kib, tcpConn, atMost(1.2)},
		{tcp, trial.Write, 8, ucx, atLeast(15)},
		{tcp, trial.Write, 4 * kib, ucx, atLeast(3)},
		{tcp, trial.Rate, 64, buffered, atLeast(0.4)},
		{tcp, trial.Write, mib, plainC, atLeast(0.97)},
		{tcp, trial.Read, mib, plainC, atLeast(0.97)},
	} {
		s := l.weft(h.on, h.work, h.size)
		s.Plan.OnePlace = h.against == ucx && (h.work == trial.Write || h.work == trial.Read)
		l.headline(string(h.work), s, "", s.by(h.against), h.limit)
		if h.work == trial.FetchAdd {
			queued := s
			queued.Plan.Depth = 64
			l.headline("queued-fadd", queued, ", queued", s.by(h.against), h.limit)
		}
		if h.against == plainC {
			s.Procs = 1
			l.headline("oneproc-"+string(h.work), s, ", GOMAXPROCS=1", s.by(h.against), atLeast(0.9))
		}
	}
	for _, work := range []trial.Work{trial.Write, trial.Read} {
		s := l.weft(tcp, work, 4*mib)
		s.Plan.Page = 4 * kib
		l.headline("pages-"+string(work), s, " as 1,024 scattered pages", l.weft(tcp, trial.Write, mib).by(plainC), atLeast(0.5))
	}
}

func (l *targetList) headline(name string, s setup, condition string, reference setup, bound limit) {
	m, size := frequency, trial.Bytes(s.Plan.Size)
	if s.Plan.Work == trial.PingPong {
		m = latency
	} else if size > 64 {
		m = throughput
	}
	work := map[trial.Work]string{
		trial.PingPong: "one way", trial.Write: "writes", trial.Read: "reads", trial.FetchAdd: "fetch-and-add", trial.Rate: "messages",
	}[s.Plan.Work]
	title := fmt.Sprintf("%s, %v %s%s, against %s", s.Medium, size, work, condition, reference.Contender.title())
	if reference.Plan.Size != s.Plan.Size {
		title += fmt.Sprintf("'s %v writes", trial.Bytes(reference.Plan.Size))
	}
	l.add(fmt.Sprintf("headline %s %s", name, sizeWord(s.Plan.Size)), title, m, s, ratio, reference, bound)
}
