package memory

import (
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// closedBit is set in the count of leases once no new one is given.
const closedBit = 1 << 62

// Region is a claim that operations and windows lease while the fabric may touch it.
type Region struct {
	*Claim
	// Changed fires when a lease of a closed region ends, or one of a failed operation changes.
	Changed sched.Event

	kind       Kind
	quarantine *Quarantine
	leases     atomic.Int64
	withdrawn  atomic.Bool // its memory is about to be given up
	freed      chan struct{}

	// Under the quarantine's lock.
	risk    Risk
	readers Risk // the lost peers that may resume reading a message from it
}

// NewRegion takes over a claim.
func (q *Quarantine) NewRegion(c *Claim) *Region {
	r := &Region{Claim: c, kind: Mapped, quarantine: q, freed: make(chan struct{})}
	if c.InFile() {
		r.kind = File
	} else if c.block.gpu != nil {
		r.kind = GPU
	}
	return r
}

// All returns the whole region.
func (r *Region) All() Segment { return Segment{r.Data, r} }

// In reports whether the region is that of the node which has this quarantine.
func (r *Region) In(q *Quarantine) bool { return r.quarantine == q }

// Lease keeps the memory from being freed until EndLease, unless the region is closed.
func (r *Region) Lease() bool {
	for {
		if leases := r.leases.Load(); leases&closedBit != 0 {
			return false
		} else if r.leases.CompareAndSwap(leases, leases+1) {
			return true
		}
	}
}

// Sublease is Lease for the holder of one, and so cannot fail.
func (r *Region) Sublease() { r.leases.Add(1) }

// EndLease undoes Lease or Sublease.
func (r *Region) EndLease() {
	if left := r.leases.Add(-1); left&closedBit != 0 {
		if r.Changed.Fire(); left == closedBit && r.withdrawn.Load() {
			r.quarantine.Review()
		}
	}
}

// Leases returns how many are held.
func (r *Region) Leases() int { return int(r.leases.Load() &^ closedBit) }

// Closed reports whether BeginClose has been called.
func (r *Region) Closed() bool { return r.leases.Load()&closedBit != 0 }

// BeginClose refuses new leases.
func (r *Region) BeginClose() {
	r.Unlist()
	r.leases.Or(closedBit)
}

// Free ends a closed region and reports true, after calling reuse on its bytes. If the fabric
// may still touch those, it reports false, and the quarantine frees them later.
func (r *Region) Free(reuse func(data []byte)) bool {
	r.withdrawn.Store(true)
	if r.quarantine.keep(&quarantined{risk: &r.risk, size: len(r.Data), closed: r, discard: r.Discard, free: r.free}) {
		return false
	}
	reuse(r.Data)
	r.free()
	return true
}

func (r *Region) free() {
	r.Release()
	close(r.freed)
}

// Freed is closed once the memory has been.
func (r *Region) Freed() <-chan struct{} { return r.freed }

// Endanger adds to what may touch the region. reads says that those peers may resume reading a message.
func (r *Region) Endanger(risk Risk, reads bool) {
	r.quarantine.mu.Lock()
	defer r.quarantine.mu.Unlock()
	if r.risk.merge(risk); reads {
		r.readers.merge(risk)
	}
}

// StillRead reports whether a lost peer may resume reading a message from the region.
func (r *Region) StillRead() bool {
	r.quarantine.mu.Lock()
	defer r.quarantine.mu.Unlock()
	return r.quarantine.hazard(&r.readers) != Harmless
}
