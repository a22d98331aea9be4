package op

import "github.com/weft-fabric/weft/sdk/internal/memory"

// lease is how an operation holds its region.
type lease uint8

const (
	noLease lease = iota
	ownLease
	ownersLease
)

// sharedLease is one lease for all of a peer's running operations on one region, so that
// those do not each change a count that other cores share.
type sharedLease struct {
	region *memory.Region
	users  int
}

// leaseOn returns noLease if the region is closed.
func (o *Owner) leaseOn(region *memory.Region) lease {
	switch s := &o.shared; {
	case s.region == region && !region.Closed():
		s.users++
		return ownersLease
	case !region.Lease():
		return noLease
	case s.region == nil:
		*s = sharedLease{region, 1}
		return ownersLease
	}
	return ownLease
}

func (o *Op) endLease() {
	switch s := &o.Owner.shared; o.lease {
	case ownLease:
		o.Local.Region().EndLease()
	case ownersLease:
		if s.users--; s.users == 0 {
			s.region.EndLease()
			s.region = nil
		}
	}
	o.lease = noLease
}

// ownLease gives an operation a lease of its own, before it outlasts its run or leaves its owner.
func (o *Op) ownLease() {
	if o.lease == ownersLease {
		o.Local.Region().Sublease()
		o.endLease()
		o.lease = ownLease
	}
}
