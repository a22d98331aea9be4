package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Most small reads and writes of a queue are posted at once, as one chunk each, and simply succeed. While that holds they
// have no operation: those that are submitted in a row are a series, which is checked and leased once. Before anything
// else happens to one, or anyone looks at the peer's operations, each gets the transfer that it would have had.

// Adopter is the window of a series.
type Adopter interface {
	// Adopt returns a running operation, which has done nothing, for a read or a write at an offset.
	Adopt(kind op.Kind, caller *op.Caller, local memory.Segment, offset int64) *Transfer
}

// Series is reads, or writes, between one region and one window.
type Series struct {
	mover  *Mover
	target *Target
	window Adopter
	region *memory.Region
	watch  *op.Watch
	kind   op.Kind
	links  wire.LinkSet
	chunks list.List[*chunk]
	place  list.Link[*Series] // on Mover.series
}

// PostsSmall reports whether the devices carry a small transfer themselves, however busy they are. It needs no lock.
func (m *Mover) PostsSmall() bool { return !m.Traits.Paced && !m.Traits.Gathers }

// BeginSeries returns a series for the region of local, or nil if its operations need a closer look. Nothing must
// refuse them or hold them up, and the peer must be one that PostsSmall. Call End before unlocking.
func (m *Mover) BeginSeries(window Adopter, target *Target, kind op.Kind, local memory.Segment, watch *op.Watch) *Series {
	if m.transfers.Len()+m.reroutes.Len() > 0 || local.Kind() != memory.Mapped || target.Keyless || m.served(target, kind) || len(target.tainted) > 0 {
		return nil
	}
	region, links := local.Region(), m.route(target, local.Placement()).links
	if links == 0 || !region.Lease() {
		return nil
	}
	s := m.spareSeries.Get()
	if s == nil {
		s = &Series{mover: m}
		s.place.Value = s
	}
	s.target, s.window, s.region, s.watch, s.kind, s.links = target, window, region, watch, kind, links
	m.series.PushBack(&s.place)
	return s
}

// Join posts an operation whose range has been checked, if it is of the series' region and a link has room. It reports whether it did.
func (s *Series) Join(id op.ID, local memory.Segment, offset int64) bool {
	m, size := s.mover, local.Len()
	if local.Region() != s.region {
		return false
	}
	l := m.linkWithRoom(s.links, size)
	if l == nil || !m.isOneChunk(l, s.kind, size) || !knows(l.Rail, s.region) {
		return false
	}
	ch := m.newChunk(verbOf(s.kind))
	ch.series, ch.id, ch.offset, ch.post.Local = s, id, offset, local
	s.chunks.PushBack(&ch.place)
	m.Promise(op.ForTransfers, m)
	ch.submit(l, s.target)
	return true
}

// End follows the last Join.
func (s *Series) End() {
	if m := s.mover; s.chunks.Len() == 0 {
		s.place.Unlink()
		s.region.EndLease()
		s.target, s.window, s.region, s.watch = nil, nil, nil, nil
		m.spareSeries.Put(s)
	}
}

// landed follows a chunk's post that succeeded, and reports whether there was nothing unusual to that.
func (s *Series) landed(ch *chunk, l *rail.Link) bool {
	m := s.mover
	switch {
	case l.State() != rail.Up, s.kind == op.Read && m.verifying:
		return false
	case ch.post.Kind == rail.Write && m.readsBack(l, s.target):
		m.hear(l)
		ch.readBack(l)
		return true
	case s.kind == op.Read:
		m.probeEnded(true, false)
	}
	m.hear(l)
	m.count(ch, l, s.target, s.kind)
	m.Redeem()
	m.Succeed(s.watch, s.kind, ch.id, ch.post.Local.Len())
	m.freeChunk(ch)
	s.End()
	return true
}

// Realize implements [op.Promiser]. It ends no operation, and so is safe anywhere under the lock but within a series.
func (m *Mover) Realize() {
	for m.series.Len() > 0 {
		s := m.series.Front().Value
		for s.chunks.Len() > 0 {
			ch, _ := s.chunks.Pop()
			m.Redeem()
			t := s.window.Adopt(s.kind, &op.Caller{ID: ch.id, Watch: s.watch}, ch.post.Local, ch.offset)
			if ch.series, t.issued = nil, t.Total; ch.post.Kind == rail.ReadBack {
				t.Affect(op.Partial)
			}
			t.add(ch)
		}
		s.End()
	}
}

// realize returns the chunk's transfer.
func (ch *chunk) realize() *Transfer {
	if ch.series != nil {
		ch.series.mover.Realize()
	}
	return ch.transfer
}
