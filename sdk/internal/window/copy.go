package window

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A transfer in a mapped window that no Burst takes is an operation like any other, which can be
// cancelled or revoked. Its caller copies it with the peer unlocked, a stretch at a time.

const (
	// maxStretchPages bounds the pages of a stretch, and rma.MaxChunk its bytes.
	maxStretchPages = 32
	// maxCached is the most that one copy moves of a transfer that may fit in the cache. Go makes larger ones bypass that.
	maxCached = 64 << 10
	// minHelped is the size from which a second core repays its waking.
	minHelped = 4 << 20
)

// copying is how far the copy of an access has come.
type copying struct {
	mapped   *device.Mapped // nil unless stretches are left, or under way
	as       device.Presence
	pages    rma.PageCursor
	dealt    int // bytes
	underway int // stretches
	// refused says that it cannot be finished this way.
	refused bool
}

// helper is a goroutine that joins in a peer's large copies.
type helper struct {
	copies  list.List[*access] // with stretches left
	running bool
	run     func()
}

// stretch is a part of a copy. It has its own pages, since the list is the application's again once the operation has ended.
type stretch struct {
	pages [maxStretchPages]op.Page
	count int
}

// Copy does a transfer that Check has passed by copying it, and reports whether it took it. It lets go of the lock
// meanwhile. blocks says that nobody sees the result before Copy has returned.
func (rs *Remotes) Copy(ctx context.Context, s *Spec, total int, caller *op.Caller, blocks bool) bool {
	heap := s.Local.Kind() == memory.Heap
	if s.Kind > op.Write || s.Extras.Set&Sum != 0 || total == 0 || heap && !blocks {
		return false
	}
	m, as := s.Remote.mapping(s.Kind, s.Local, s.stores())
	if m == nil {
		return false
	}
	a := rs.admit(s, total, caller)
	if a == nil {
		return true
	}
	a.Hold()
	if a.copying = (copying{mapped: m, as: as}); total >= minHelped && !heap && rs.Common.Scheduler.Processors() > 1 {
		rs.enlistHelper(a)
	}
	for !a.copyStretch() {
		if err := ctx.Err(); err != nil {
			a.End(err)
		}
	}
	a.leaveCopy()
	return true
}

func (rs *Remotes) enlistHelper(a *access) {
	h := &rs.helper
	if h.copies.PushBack(&a.helped); h.run == nil {
		h.run = rs.help
	}
	if !h.running {
		h.running = true
		rs.Common.Scheduler.Go(h.run)
	}
}

func (rs *Remotes) help() {
	rs.Lock()
	defer rs.UnlockAndPost()
	for h := &rs.helper; h.copies.Len() > 0; {
		a := h.copies.Front().Value
		a.Hold()
		a.copyStretch()
		a.leaveCopy()
	}
	rs.helper.running = false
}

// exhausted reports whether no stretch is left to begin.
func (a *access) exhausted() bool {
	return a.copying.dealt == a.Total || a.copying.refused || a.Ended()
}

// copyStretch copies the next, if there is one, and reports whether that was the last.
func (a *access) copyStretch() (last bool) {
	c, r := &a.copying, a.remote
	if c.refused = c.refused || c.as == device.Writer && r.writes != wire.WritesAllowed; !a.exhausted() {
		var s stretch
		size, m, as, local := a.deal(&s), c.mapped, c.as, a.Local.Leased()
		a.Affect(op.Partial)
		c.underway++
		r.Peer.Unlock()
		copied := s.copy(m, as, local)
		r.Peer.Lock()
		if c.underway--; copied {
			r.Peer.CountCopied(a.Kind, size)
		} else {
			c.refused = true
		}
	}
	if last = a.exhausted(); last {
		a.helped.Unlink()
	}
	return last
}

// deal fills in the next stretch, and returns its size.
func (a *access) deal(s *stretch) (size int) {
	most := rma.MaxChunk
	if a.Total < minHelped {
		most = maxCached
	}
	for c := &a.copying; s.count < maxStretchPages && size < rma.MaxChunk && c.dealt < a.Total; s.count++ {
		page := c.pages.Next(&a.Transfer, min(most, rma.MaxChunk-size))
		s.pages[s.count], size, c.dealt = page, size+page.Len, c.dealt+page.Len
	}
	return size
}

// copy needs no lock. It reports whether the stretch counts.
func (s *stretch) copy(m *device.Mapped, as device.Presence, local []byte) bool {
	if !m.Enter(as) {
		return false
	}
	for _, page := range s.pages[:s.count] {
		if here, there := local[page.Local:][:page.Len], m.Data[page.Remote:]; as == device.Writer {
			memory.Move(there, here)
		} else {
			memory.Move(here, there)
		}
	}
	return m.Leave(as) || as == device.Writer
}

// leaveCopy gives up a copier's hold. The last to leave finishes the transfer, or has it posted, which will say why it was refused.
func (a *access) leaveCopy() {
	c := &a.copying
	finishes := c.mapped != nil && c.underway == 0 && a.exhausted() && a.Holds() == 1 && !a.Ended()
	refused := c.refused
	if finishes {
		*c = copying{}
	}
	switch a.LetGo(); {
	case !finishes:
	case refused:
		a.Move()
	default:
		a.Transferred()
	}
}

// Waiting is that of the transfer, or whether stretches are left.
func (a *access) Waiting() bool {
	return a.Transfer.Waiting() || a.copying.mapped != nil && a.copying.dealt < a.Total
}

// Extents implements [op.Behaviour].
func (a *access) Extents(extents []memory.Segment) []memory.Segment {
	if a.copying.underway > 0 {
		return append(extents, a.Local)
	}
	return a.Transfer.Extents(extents)
}
