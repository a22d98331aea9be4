package rma

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/flow"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A transfer goes over the links that its target has grants for, and of those over the ones that
// its own memory is held to, if there are any. Each gets a share by its measured rate.

const (
	// minMeasured is the least transfer whose chunks show a link's rate, and not just its latency.
	minMeasured = 4 * minStripe
	// maxPassed bounds the transfers that one Pump passes over because their own links are full.
	maxPassed = 64
	// plenty is more bytes than any link is ever behind by.
	plenty = 1 << 40
)

// routing is a Mover's choice of links.
type routing struct {
	turn int // the link that is first among equals
	// lastOffered is the link that the last large message ended on.
	lastOffered int
	// stranded has the transfers that wait for a grant or a registration.
	stranded list.List[*Transfer]
	// extending has the rails on which a region is being registered.
	extending op.Rails

	// placed has the links on the devices of placement, which is the last that was asked for.
	placement *memory.Placement
	placed    wire.LinkSet

	// By link, if there are several.
	meters  []flow.Meter
	weights []flow.Weight
}

func (r *routing) init(links int) {
	if links > 1 {
		r.meters, r.weights = make([]flow.Meter, links), slices.Repeat([]flow.Weight{flow.Full}, links)
	}
}

func linksOn(s *session.Session, p *memory.Placement) (set wire.LinkSet) {
	for _, l := range s.Links {
		if p.Has(l.Rail.Domain) {
			set |= 1 << l.Index
		}
	}
	return set
}

// LiveLinks returns those that are neither down nor on trial. It needs the peer's lock.
func LiveLinks(s *session.Session) (set wire.LinkSet) {
	for _, l := range s.Links {
		if l.Standing() {
			set |= 1 << l.Index
		}
	}
	return set
}

// LinksFor returns the links over which a peer is to reach memory: those on the devices that it is
// held to, unless none of them is left or the peer cannot be told. It needs the peer's lock.
func LinksFor(s *session.Session, m memory.Segment) wire.LinkSet {
	live := LiveLinks(s)
	if p := m.Placement(); p != nil && s.Has(wire.Placing) {
		if placed := live & linksOn(s, p); placed != 0 {
			return placed
		}
	}
	return live
}

// route is the links that a transfer may use now.
type route struct {
	links wire.LinkSet
	// narrow says that other transfers may have other links.
	narrow bool
}

func (t *Transfer) reaches(l *rail.Link) bool {
	return l.State() == rail.Up && !l.OnTrial() && t.Target.Grants[l.Index] != wire.NoGrant
}

func (t *Transfer) route() route { return t.Mover.route(t.Target, t.Local.Placement()) }

// route prefers links that are not suspect to those that are near, which p names unless it is nil.
func (m *Mover) route(target *Target, p *memory.Placement) route {
	var usable, granted, sound wire.LinkSet
	for i, l := range m.Links {
		if !l.Usable() {
			continue
		}
		if usable |= 1 << i; target.Grants[i] != wire.NoGrant {
			if granted |= 1 << i; !l.Suspect {
				sound |= 1 << i
			}
		}
	}
	r := route{granted, granted != usable}
	if sound != 0 {
		r.links = sound
	}
	if p != nil {
		if m.placement != p {
			m.placement, m.placed = p, linksOn(m.Session, p)
		}
		// A near link that is only suspect is no reason to register the region elsewhere.
		if r.links&m.placed != 0 {
			r = route{r.links & m.placed, true}
		} else if granted&m.placed != 0 {
			r = route{granted & m.placed, true}
		}
	}
	return r
}

// linkWithRoom returns the link for the next chunk, or nil: the one that will be done soonest with what
// it has. left is how many bytes wait for these links.
func (m *Mover) linkWithRoom(links wire.LinkSet, left int) *rail.Link {
	if len(m.Links) == 1 {
		if l := m.Links[0]; links != 0 && l.HasRoom() {
			return l
		}
		return nil
	}
	var best *rail.Link
	for i := range m.Links {
		if i += m.turn; i >= len(m.Links) {
			i -= len(m.Links)
		}
		l := m.Links[i]
		if !links.Has(i) {
			continue
		}
		// Each paced link has a limit of its own, so one that carries more may still have room.
		if (best == nil || m.sooner(l, best)) && (!l.Rail.Paced || l.HasRoom()) {
			best = l
		}
	}
	// Near the end, a slower link's room is no reason to leave the others waiting for it.
	if best == nil || !best.HasRoom() || m.due(best, links, left) < 0 {
		return nil
	}
	m.turn = (best.Index + 1) % len(m.Links)
	return best
}

// due returns how many of the left bytes a link must get to be done together with the others.
func (m *Mover) due(l *rail.Link, links wire.LinkSet, left int) int {
	var sum flow.Weight
	for i, other := range m.Links {
		if links.Has(i) {
			sum, left = sum+m.weights[i], left+other.Load()
		}
	}
	return left*int(m.weights[l.Index])/int(sum) - l.Load()
}

// waiting returns the bytes that have yet to be issued, as far as the choice of a link for t depends on that.
func (m *Mover) waiting(t *Transfer) int {
	if m.transfers.Len() > 1 {
		return plenty
	}
	return min(t.Total-t.issued, plenty)
}

func (m *Mover) sooner(a, b *rail.Link) bool {
	return a.Load()*int(m.weights[b.Index]) < b.Load()*int(m.weights[a.Index])
}

// stripe returns the most that a link gets of a transfer in one chunk.
func (t *Transfer) stripe(l *rail.Link, links wire.LinkSet) int {
	m, count := t.Mover, links.Len()
	if count == 1 {
		return m.chunkSize
	}
	var sum, most flow.Weight
	for i, w := range m.weights {
		if links.Has(i) {
			sum, most = sum+w, max(most, w)
		}
	}
	if sum == most*flow.Weight(count) || t.Total < minMeasured {
		return max((t.Total+count-1)/count, minStripe)
	}
	// One chunk too many on a slow link would keep the fast ones idle for all of its time.
	return max(min(flow.Stripe(t.Total, m.weights[l.Index], sum, m.chunkSize), m.due(l, links, m.waiting(t))), flow.MinLimit)
}

// measure starts to time a chunk, if that will tell anything.
func (ch *chunk) measure(l *rail.Link) {
	m := ch.transfer.Mover
	if ch.measured = m.meters != nil && ch.transfer.Total >= minMeasured && ch.post.Local.Len() > 0; ch.measured {
		m.meters[l.Index].Sent(m.Common.Scheduler.Now())
	}
}

// weigh follows the end of a chunk that was timed.
func (ch *chunk) weigh(l *rail.Link, err error) {
	m, bytes := ch.transfer.Mover, 0
	if ch.measured = false; err == nil {
		bytes = ch.post.Local.Len()
	}
	m.meters[l.Index].Ended(m.Common.Scheduler.Now(), bytes)
	fastest := 0.0
	for i, l := range m.Links {
		if l.Usable() {
			fastest = max(fastest, m.meters[i].Rate())
		}
	}
	for i := range m.weights {
		m.weights[i] = flow.Weigh(m.meters[i].Rate(), fastest)
	}
}

// unreachable reports whether a transfer is of a message or a loan whose links are all down. For a window, the owner sends new grants.
func (t *Transfer) unreachable() bool {
	m := t.Mover
	return (t.Kind == op.Recv || t.Target.lent) && !m.reachesAny(t.Target.Grants) && m.Has(wire.Serving) && !m.Doomed()
}

func (m *Mover) reachesAny(grants []wire.Grant) bool {
	return wire.Granted(grants)&LiveLinks(m.Session) != 0
}

// restartByOwner has the sender serve all of such a message, over whichever links are left.
func (t *Transfer) restartByOwner() {
	if t.Target.lent {
		t.End(errLoanUnreachable)
	} else if t.path != byOwner {
		t.turn.Unlink()
		t.abandonStaging()
		t.path, t.issued, t.pages = byOwner, 0, PageCursor{}
		t.Resume()
		t.Mover.pumpPieces()
	}
}

// knows reports whether a rail needs no further registration for a region, which may be nil.
func knows(r *rail.Rail, region *memory.Region) bool {
	return !r.Pins || region == nil || region.RegisteredOn(r.Domain)
}

// registered reports whether a link's device can be given the transfer's memory. If not, that is seen to, and ReviewRoutes follows.
func (t *Transfer) registered(l *rail.Link) bool {
	m, region, r := t.Mover, t.Local.Region(), l.Rail
	if knows(r, region) || !t.Local.Postable(m.Traits) {
		return true
	}
	if m.extending&r.Bit != 0 {
		return false
	}
	m.extending |= r.Bit
	region.Sublease()
	m.Common.Scheduler.Go(func() {
		err := region.Extend(r.Domain)
		m.Lock()
		defer m.UnlockAndPost()
		defer region.EndLease()
		if m.extending &^= r.Bit; errors.Is(err, device.ErrFailed) {
			l.Fail(err)
		} else if err != nil {
			m.failIn(region, fmt.Errorf("register the region on %s, which reaches the peer's memory: %w", r.Info.Name, err))
		}
		m.ReviewRoutes()
	})
	return false
}

// failIn ends the transfers of a region that wait for a link.
func (m *Mover) failIn(region *memory.Region, err error) {
	waiting := append(m.stranded.Values(), m.transfers.Values()...)
	for _, ch := range m.reroutes.Values() {
		waiting = append(waiting, ch.transfer)
	}
	for _, t := range waiting {
		if t.Local.Region() == region && !t.Ended() {
			t.End(err)
		}
	}
}

// ReviewRoutes is Pump after a change in grants, links or registrations, which stranded transfers wait for.
func (m *Mover) ReviewRoutes() {
	for m.stranded.Len() > 0 {
		t := m.stranded.Back().Value
		t.turn.Unlink()
		m.transfers.PushFront(&t.turn)
	}
	m.Pump()
}

// Pump issues chunks for as long as a link has room. Operations take turns, so
// a small one does not wait for the whole of a large one.
func (m *Mover) Pump() {
	if m.borrower.turns.Len() > 0 {
		m.pumpLegs()
	}
	m.pumpPieces()
	if m.reroutes.Len() > 0 {
		m.reroute()
	}
	for passed := 0; passed < min(m.transfers.Len(), maxPassed) && m.Err() == nil; {
		t := m.transfers.Front().Value
		r := t.route()
		l := m.linkWithRoom(r.links, m.waiting(t))
		switch {
		case l == nil && !r.narrow:
			return
		case t.client.Barred():
		case t.Kind == op.Atomic && r.links == 0:
			t.issueAtomic()
		case r.links == 0 && t.unreachable():
			t.restartByOwner()
		case r.links == 0, l != nil && !t.registered(l):
			t.turn.Unlink()
			m.stranded.PushBack(&t.turn)
		case l == nil:
			passed++
			t.turn.Unlink()
			m.transfers.PushBack(&t.turn)
		case t.railBounces() && t.Kind != op.Atomic && l.Chunks >= maxLinkBounces && l.Bytes >= maxLinkBounces*rail.MaxBounce,
			l.Bytes >= MaxChunk && t.holdsUpDriver(l),
			!t.issue(l, r.links):
			return
		default:
			passed = 0
		}
	}
}

// reroute sends again the chunks whose link failed, as far as others have room.
func (m *Mover) reroute() {
	for _, ch := range m.reroutes.Values() {
		if !ch.reroute.Linked() || m.Err() != nil { // dropped meanwhile
			continue
		}
		t := ch.transfer
		r := t.route()
		if l := m.linkWithRoom(r.links, plenty); l != nil && t.registered(l) {
			ch.reroute.Unlink()
			ch.send(l)
		} else if r.links == 0 && t.unreachable() {
			ch.reroute.Unlink()
			t.restartByOwner()
			ch.stop()
		}
	}
}
