package memory

import (
	"slices"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Quarantine keeps memory that a lost peer can still reach, until no access of that peer's can
// be left or the node closes. Its pages are given back sooner: once every such peer's
// process is known to be done with it.
type Quarantine struct {
	scheduler sched.Scheduler
	freeing   sync.Mutex // keeps a discard from following the free of the same memory

	mu          sync.Mutex
	entries     []*quarantined
	unreachable bool // every endpoint is closed
}

// NewQuarantine returns an empty one.
func NewQuarantine(s sched.Scheduler) *Quarantine { return &Quarantine{scheduler: s} }

// quarantined is a region, a window, or the copy of a large message.
type quarantined struct {
	risk *Risk
	size int
	// closed is the region, if it is one: its own failed operations may hold it too.
	closed *Region
	// within is the region of a window, which counts for it once that is closed.
	within *Region
	// discard, unless nil, gives the pages back and keeps the addresses taken. What a process
	// that is gone stores or reads there does not matter.
	discard func()
	free    func()
}

// KeepWindow reports whether a revoked window is at risk, and then calls free once it no longer is.
func (q *Quarantine) KeepWindow(s Segment, risk Risk, free func()) bool {
	s.region.Endanger(risk, false)
	return q.keep(&quarantined{risk: &risk, size: s.Len(), within: s.region, free: free})
}

// Close closes a mapping, now or once it is not at risk.
func (q *Quarantine) Close(m *Mapping, risk Risk) {
	if !q.keep(&quarantined{risk: &risk, size: len(m.Data), discard: m.Discard, free: m.Close}) {
		m.Close()
	}
}

// keep takes over memory that is at risk, and reports whether it is.
func (q *Quarantine) keep(m *quarantined) bool {
	q.mu.Lock()
	kept := m.leased() || q.hazard(m.risk) != Harmless
	if kept {
		q.entries = append(q.entries, m)
	}
	q.mu.Unlock()
	if kept {
		q.review()
	}
	return kept
}

func (m *quarantined) leased() bool { return m.closed != nil && m.closed.Leases() > 0 }

// hazard needs mu.
func (q *Quarantine) hazard(r *Risk) Hazard {
	if q.unreachable {
		return Harmless
	}
	return r.worst()
}

// Review follows news of a peer's fate. It may be called under any lock but the quarantine's own.
func (q *Quarantine) Review() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) > 0 {
		q.scheduler.Go(q.review)
	}
}

// review gives up as much memory as is safe.
func (q *Quarantine) review() {
	q.freeing.Lock()
	defer q.freeing.Unlock()
	var steps []func()
	q.mu.Lock()
	q.entries = slices.DeleteFunc(q.entries, func(m *quarantined) bool {
		switch h := q.hazard(m.risk); {
		case m.leased():
		case h == Harmless:
			steps = append(steps, m.free)
			return true
		case h == Trailing && m.discard != nil:
			steps, m.discard = append(steps, m.discard), nil
		}
		return false
	})
	q.mu.Unlock()
	for _, step := range steps {
		step()
	}
}

// Bytes returns the size of what is kept.
func (q *Quarantine) Bytes() (total int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.entries {
		if m.within == nil || !m.within.withdrawn.Load() {
			total += int64(m.size)
		}
	}
	return total
}

// Lift frees everything, once no peer can touch memory any more.
func (q *Quarantine) Lift() {
	q.mu.Lock()
	q.unreachable = true
	q.mu.Unlock()
	q.review()
}
