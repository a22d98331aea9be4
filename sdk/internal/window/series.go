package window

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
)

// Series is an [rma.Series] on a window. It needs the peer's lock from Begin to End.
type Series struct {
	remote *Remote
	kind   op.Kind
	posts  *rma.Series
}

// Postable reports whether an operation is of those that a series takes. It needs no lock.
func (s *Spec) Postable() bool { return s.Kind <= op.Write && s.Pages == nil && s.Extras.Set == 0 }

// Begin begins a series for a Postable operation, and reports whether it could. End must then follow.
func (z *Series) Begin(s *Spec, watch *op.Watch) bool {
	r, region, writes := s.Remote, s.Local.Region(), s.Kind == op.Write
	if region == nil || writes && !r.Info.Writable || !writes && !region.Writable() ||
		!r.permits(r.Peer.Session, writes) || r.suspended || r.Peer.Common.AnyStale() || watch.Ended() != nil {
		return false
	}
	z.remote, z.kind, z.posts = r, s.Kind, r.Peer.BeginSeries(r, &r.target, s.Kind, s.Local, watch)
	return z.posts != nil
}

// Join starts an operation that is like the first, and reports whether it could.
func (z *Series) Join(s *Spec, id op.ID) bool {
	return s.Remote == z.remote && s.Kind == z.kind && s.Postable() &&
		s.Offset >= 0 && s.Offset <= z.remote.Info.Length-int64(s.Local.Len()) && z.posts.Join(id, s.Local, s.Offset)
}

// End ends the series, whose operations go on.
func (z *Series) End() { z.posts.End() }

// Adopt implements [rma.Adopter].
func (r *Remote) Adopt(kind op.Kind, caller *op.Caller, local memory.Segment, offset int64) *rma.Transfer {
	a := r.newAccess(local.Len(), offset)
	a.Assume(&r.Peer.Owner, kind, caller, local)
	r.accesses.PushBack(&a.place)
	return &a.Transfer
}
