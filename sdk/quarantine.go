package sdk

import (
	"slices"
	"time"
)

// Memory that a lost peer can still reach is kept until no access of that peer's can be
// left, or the node closes. Its pages are given back sooner: once every such peer's
// process is known to be done with it. All here needs Node.mu, except awaitClearance.

// hazard says what a peer can still do to memory that it had keys for.
type hazard uint8

const (
	harmless hazard = iota
	// trailing: bytes of a process that is gone may still be on their way.
	trailing
	// active: the process may resume, and take what it reads for the truth.
	active
)

// hazard judges the links that are down, and reports whether all of those have
// been closed as far as they can be.
func (p *Peer) hazard() (h hazard, settled bool) {
	for _, l := range p.links {
		switch {
		case l.state != linkDown:
		case !l.retired:
			return active, false
		case l.safe || p.quiesced:
		case p.gone:
			h = trailing
		default:
			h = active
		}
	}
	return h, true
}

// risk is what may still touch some memory.
type risk struct {
	suspects []suspect
	// lasting says that a foreign peer or a stuck provider may, until the node closes.
	lasting bool
}

// suspect is a peer that had keys, and its hazard when it gave them up.
type suspect struct {
	peer   *Peer
	hazard hazard
}

func (r *risk) add(p *Peer, h hazard) {
	if h == harmless {
		return
	}
	p.awaited = p.awaited || h == active && (p.watched || p.hasPorts())
	p.suspected = true
	r.merge(risk{suspects: []suspect{{p, h}}})
}

func (r *risk) merge(other risk) {
	r.lasting = r.lasting || other.lasting
	r.suspects = slices.DeleteFunc(r.suspects, func(s suspect) bool { return s.peer.cleared })
	for _, s := range other.suspects {
		if !slices.Contains(r.suspects, s) {
			r.suspects = append(r.suspects, s)
		}
	}
}

// hazard returns the worst that remains.
func (r *risk) hazard() (worst hazard) {
	if r.lasting {
		return active
	}
	for _, s := range r.suspects {
		switch {
		case s.peer.cleared:
		case s.peer.gone:
			worst = max(worst, trailing)
		default:
			worst = max(worst, s.hazard)
		}
	}
	return worst
}

// quarantine is a node's memory that is closed or revoked, and not yet safe to reuse.
type quarantine struct {
	entries []*quarantined
	// awaited are the ended peers whose control connection or ports may yet tell that they are gone.
	awaited map[*Peer]struct{}
}

// quarantined is a region, a window, or the copy of a large message.
type quarantined struct {
	risk *risk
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

func (q *quarantine) add(m *quarantined) {
	if !m.review() {
		q.entries = append(q.entries, m)
	}
}

func (q *quarantine) review() { q.entries = slices.DeleteFunc(q.entries, (*quarantined).review) }

// review gives up as much of the memory as is safe, and reports whether that is all.
func (m *quarantined) review() bool {
	switch h := m.risk.hazard(); {
	case m.closed != nil && m.closed.ops.Len() > 0:
	case h == harmless:
		go m.free()
		return true
	case h == trailing && m.discard != nil:
		m.discard()
		m.discard = nil
	}
	return false
}

func (q *quarantine) bytes() (total int64) {
	for _, m := range q.entries {
		if m.within == nil || !m.within.withdrawn.Load() {
			total += int64(m.size)
		}
	}
	return total
}

// awaitClearance looks, less and less often, until nothing is left of an ended peer's accesses.
// It takes two proofs, since the answers to its last reads may be behind the first.
func (p *Peer) awaitClearance() {
	n := p.node
	pause, longest := time.Millisecond, time.Second
	for range 2 {
		for ; !p.accessesArrived(); pause = min(2*pause, longest) {
			select {
			case <-n.life.Done():
				return
			case <-time.After(pause):
			}
			n.mu.Lock()
			if p.gone {
				longest = maxPortProbePause // each look is a survey of the sockets now
			}
			n.mu.Unlock()
		}
	}
	n.mu.Lock()
	defer n.unlockLater()
	p.cleared = true
	n.quarantine.dismiss(p)
}

// await starts to watch an ended peer, if pages wait for it, and reports whether it did.
func (q *quarantine) await(p *Peer) bool {
	if q.review(); !p.awaited || !p.watched && !p.hasPorts() || p.gone || p.node.closing {
		return false
	}
	if q.awaited == nil {
		q.awaited = make(map[*Peer]struct{})
	}
	q.awaited[p] = struct{}{}
	p.probePorts(0)
	return true
}

// dismiss stops watching a peer.
func (q *quarantine) dismiss(p *Peer) {
	if _, ok := q.awaited[p]; ok && p.control != nil {
		go func() { _ = p.control.Close() }() // closing TLS may wait
	}
	delete(q.awaited, p)
	q.review()
}

// supersede follows a new connection by address. Two nodes have only one, so the
// other side has given up any earlier one.
func (q *quarantine) supersede(fresh *Peer) {
	for p := range q.awaited {
		if fresh.byAddress && p.byAddress && p.terms.Incarnation == fresh.terms.Incarnation {
			p.gone = true
			q.dismiss(p)
		}
	}
}

// empty frees everything.
func (q *quarantine) empty() {
	for _, m := range q.entries {
		m.free()
	}
	q.entries = nil
}
