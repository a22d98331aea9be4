package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// The largest page for which sharing a send saves more than its two copies cost, in packets that
// cannot grow and in those that can.
const maxGathered, maxGatheredWide = 16 << 10, 32 << 10

// path is who carries a transfer out.
type path uint8

const (
	byRMA   path = iota // the devices, in chunks
	byOwner             // the owner's node, in pieces
	byLoan              // the devices and the owner's driver, in legs
)

func (t *Transfer) choosePath() path {
	m := t.Mover
	switch {
	case !m.Has(wire.Serving), t.Target.lent:
	case t.Target.Keyless && !t.mayRelay(), m.served(t.Target, t.Kind):
		return byOwner
	case t.Local.Kind() == memory.File && !t.Local.Postable(m.Traits):
		return byOwner
	case t.Target.Keyless && t.Local.Kind() == memory.GPU: // its pages are packed at both ends, however small
		return byLoan
	case m.Traits.Gathers && t.Total <= m.mostGathered(max(len(t.Pages), 1)):
		return byOwner
	case t.Target.Keyless:
		return byLoan
	}
	return byRMA
}

// served reports whether the devices must be kept from this kind of access to a target that has keys.
func (m *Mover) served(target *Target, kind op.Kind) bool {
	if kind == op.Write {
		return target.ServesWrites || m.Traits.NoWrite
	}
	return m.Traits.NoRead
}

// takePath gives the transfer its first turn on the path that has been chosen.
func (t *Transfer) takePath() {
	if t.Local.Kind() == memory.GPU {
		t.routeFromGPU()
	} else {
		t.Resume()
	}
}

// mostGathered returns the size up to which a transfer of so many pages is quicker in packets.
func (m *Mover) mostGathered(pages int) int {
	switch {
	case len(m.Links) > 1: // packets go to one link at a time, so what is worth striping stays with RMA
		return min(pages*maxGathered, minStripe)
	case m.Traits.WidePacket > 0:
		return pages * maxGatheredWide
	}
	return pages * maxGathered
}

// Keyless reports whether the peer is to get no grants for memory of this node's, and so to have all of it served.
func (m *Mover) Keyless(s memory.Segment) bool {
	if s.Kind() == memory.GPU {
		return m.Has(wire.Serving) && (m.Traits.NoRead || !m.reaches(s))
	}
	return m.Has(wire.Serving) && (m.Traits.NoRead || m.stallsPeer(s) || s.Kind() != memory.Heap && !s.Postable(m.Traits))
}

// stallsPeer reports whether the peer's own processor would wait for the pages, in a call that nothing can end.
func (m *Mover) stallsPeer(s memory.Segment) bool { return m.Traits.HostLocal && s.Paged() }

// KeylessFlags returns those of the Announce of a message that has no grants.
func (m *Mover) KeylessFlags(s memory.Segment) wire.FrameFlags {
	if s.Kind() == memory.GPU && m.Has(wire.GPUSharing) {
		return wire.Keyless | wire.OnGPU
	}
	return wire.Keyless
}

// GrantsDue returns how many the peer must give for memory of its own. A peer that is to serve must have said that it can.
func (m *Mover) GrantsDue(keyless bool) int {
	if keyless && m.Has(wire.Serving) {
		return 0
	}
	return len(m.Links)
}
