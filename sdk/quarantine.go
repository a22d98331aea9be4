package sdk

import "slices"

// Memory that a lost peer can still reach is kept until the node closes. Its pages
// are given back once every such peer's process is known to be done with it.
// All here needs Node.mu.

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

// risk is the hazards of all the peers that had keys for some memory.
type risk struct {
	hazard hazard
	// silent peers are active until they are known to be gone, and then trailing.
	silent []*Peer
}

func (r *risk) add(p *Peer, h hazard) {
	if h == active && (p.watched || p.hasPorts()) {
		h, p.awaited = trailing, true
		r.merge(risk{silent: []*Peer{p}})
	}
	r.hazard = max(r.hazard, h)
}

func (r *risk) merge(other risk) {
	r.hazard = max(r.hazard, other.hazard)
	r.silent = slices.DeleteFunc(append(r.silent, other.silent...), func(p *Peer) bool { return p.gone })
}

// quarantine is a node's memory that is closed, and cannot be freed yet.
type quarantine struct {
	frees    []func() // for when the endpoints are closed
	resident []resident
	// awaited are the ended peers whose control connection or ports may yet tell that they are gone.
	awaited map[*Peer]struct{}
}

// resident is quarantined memory that keeps its pages for the sake of silent peers.
type resident struct {
	risk    risk
	discard func()
}

// add keeps the addresses taken. What a process that is gone stores or reads there
// does not matter, so then the pages can go.
func (q *quarantine) add(r risk, discard, free func()) {
	q.frees = append(q.frees, free)
	if r.hazard == trailing {
		q.resident = append(q.resident, resident{r, discard})
		q.review()
	}
}

func (q *quarantine) review() {
	q.resident = slices.DeleteFunc(q.resident, func(m resident) bool {
		if slices.ContainsFunc(m.risk.silent, func(p *Peer) bool { return !p.gone }) {
			return false
		}
		m.discard()
		return true
	})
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
	p.knock(0)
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
	for _, free := range q.frees {
		free()
	}
	q.frees, q.resident = nil, nil
}
