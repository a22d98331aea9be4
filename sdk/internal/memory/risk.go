package memory

import (
	"slices"
	"sync/atomic"
)

// Hazard says what a peer can still do to memory that it had keys for.
type Hazard uint8

const (
	// Harmless means nothing.
	Harmless Hazard = iota
	// Trailing means that bytes of a process which is gone may still be on their way.
	Trailing
	// Active means that the process may resume, and take what it reads for the truth.
	Active
)

// Fate is what is known of a peer's process. It only ever learns more, and needs no lock.
type Fate struct {
	gone    atomic.Bool   // it dropped the connection, or died
	cleared atomic.Bool   // nothing is left of its accesses
	hazards atomic.Uint32 // a bit for each with which it is in some Risk
}

// Gone reports whether the process has dropped the connection, or died.
func (f *Fate) Gone() bool { return f.gone.Load() }

// MarkGone makes Gone true.
func (f *Fate) MarkGone() { f.gone.Store(true) }

// MarkCleared says that nothing is left of an ended peer's accesses.
func (f *Fate) MarkCleared() { f.cleared.Store(true) }

// Suspected reports whether some memory waits for the peer, with this hazard or a worse one.
func (f *Fate) Suspected(least Hazard) bool { return f.hazards.Load()>>least != 0 }

// Risk is what may still touch some memory. The zero value is nothing.
type Risk struct {
	suspects []suspect
	// Lasting says that a foreign peer or a stuck provider may, until the node closes.
	Lasting bool
}

// suspect is a peer that had keys, and its hazard when it gave them up.
type suspect struct {
	fate   *Fate
	hazard Hazard
}

// Add adds a peer.
func (r *Risk) Add(f *Fate, h Hazard) {
	if h != Harmless {
		f.hazards.Or(1 << h)
		r.merge(Risk{suspects: []suspect{{f, h}}})
	}
}

func (r *Risk) merge(other Risk) {
	r.Lasting = r.Lasting || other.Lasting
	r.suspects = slices.DeleteFunc(r.suspects, func(s suspect) bool { return s.fate.cleared.Load() })
	for _, s := range other.suspects {
		if !slices.Contains(r.suspects, s) {
			r.suspects = append(r.suspects, s)
		}
	}
}

// worst returns the worst hazard that remains.
func (r *Risk) worst() (worst Hazard) {
	if r.Lasting {
		return Active
	}
	for _, s := range r.suspects {
		switch {
		case s.fate.cleared.Load():
		case s.fate.Gone():
			worst = max(worst, Trailing)
		default:
			worst = max(worst, s.hazard)
		}
	}
	return worst
}
