package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// maxGathered is the largest page for which sharing a send saves more than its two copies cost.
const maxGathered = 16 << 10

// path is who carries a transfer out.
type path uint8

const (
	byRMA   path = iota // the devices, in chunks
	byOwner             // the owner's node, in pieces
)

func (t *Transfer) choosePath() path {
	m, writes := t.Mover, t.Kind == op.Write
	switch {
	case !m.Has(wire.Serving):
	case t.Target.Keyless, writes && (t.Target.ServesWrites || m.Traits.NoWrite), !writes && m.Traits.NoRead:
		return byOwner
	case t.Local.Kind() == memory.File && !t.Local.Postable(m.Traits):
		return byOwner
	// Packets go to one link at a time, so what is worth striping stays with RMA.
	case m.Traits.Gathers && t.Total <= maxGathered*max(len(t.Pages), 1) && (len(m.Links) == 1 || t.Total <= minStripe):
		return byOwner
	}
	return byRMA
}

// Keyless reports whether the peer is to get no grants for memory of this node's, and so to have all of it served.
func (m *Mover) Keyless(s memory.Segment) bool {
	if s.Kind() == memory.GPU {
		return m.Has(wire.Serving) && (m.Traits.NoRead || !m.reaches(s))
	}
	return m.Has(wire.Serving) && (m.Traits.NoRead || s.Kind() != memory.Heap && !s.Postable(m.Traits))
}

// GrantsDue returns how many the peer must give for memory of its own. A peer that is to serve must have said that it can.
func (m *Mover) GrantsDue(keyless bool) int {
	if keyless && m.Has(wire.Serving) {
		return 0
	}
	return len(m.Links)
}
