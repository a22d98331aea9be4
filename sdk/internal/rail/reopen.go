package rail

import (
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/flow"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A link that was given up may start again, once the device has ended every post of its earlier
// life: no chunk of that can then complete in the new one. It is on trial until it is heard.

// OnTrial reports whether the link has been reopened, and not heard since. It may be down again.
func (l *Link) OnTrial() bool { return l.reopened && !l.Heard }

// Standing reports whether the link counts among its peer's: it is neither down nor on trial.
func (l *Link) Standing() bool { return !l.IsDown() && !l.OnTrial() }

// Reopened reports whether this is not the link's first life.
func (l *Link) Reopened() bool { return l.reopened }

// MayStray reports whether the link was Abandoned, now or in an earlier life. The
// peer's kernel may hold accesses from then, on a connection that is not the new one.
func (l *Link) MayStray() bool { return l.state == Abandoned || l.strays }

// Spent reports whether nothing is left of the link's life.
func (l *Link) Spent() bool { return l.state > Down && l.flying.Len() == 0 }

// Reopen makes a link that is Spent start again as Opening, and calls opening under the peer's lock
// with the device's name. It reports whether it could. The caller holds no lock.
func (l *Link) Reopen(opening func(wire.Name)) (done bool) {
	r := l.Rail
	r.Table.Scheduler.Lock(&r.fencing)
	defer r.fencing.Unlock()
	r.Exclusively(func() {
		r.hold(l.owner)
		if done = l.Spent() && !l.peer.Doomed() && r.broken == nil && r.roster.rejoin(); !done {
			return
		}
		clock := r.Table.Clock.Now()
		l.strays, l.reopened, l.state = l.MayStray(), true, Opening
		l.Health = Health{HeardAt: clock, SentAt: clock, LandedAt: clock}
		l.route, l.stall, l.batchCut, l.Socket, l.Flow = nil, stall{}, 0, descriptor.Socket{}, flow.Window{}
		opening(r.Device.Name())
	})
	return done
}

// rejoin is join, unless the endpoint is about to get another name.
func (r *roster) rejoin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.renewing {
		r.links++
	}
	return !r.renewing
}
