package rma

import "github.com/weft-fabric/weft/sdk/internal/wire"

// A registration on a NIC takes about a millisecond, in which one link moves ten MiB or more. So a large
// message is registered only on as many links as repay that. If those fail, its owner serves it.
const (
	// onceStripe is what a link must carry of memory that is registered for one message.
	onceStripe = 1 << 20
	// reusedStripe is the same for a copy, whose registrations serve message after message.
	reusedStripe = 2 * minStripe
)

// LinksNeeded picks from links those for a message of size bytes. held has the ones
// that its memory is registered on already. It needs the peer's lock.
func (m *Mover) LinksNeeded(links, held wire.LinkSet, size int, reused bool) wire.LinkSet {
	stripe := onceStripe
	if reused {
		stripe = reusedStripe
	}
	need := (size + stripe - 1) / stripe
	if need >= links.Len() || !m.Traits.Hardware || !m.Has(wire.Placing|wire.Serving) {
		return links
	}
	picked := links & held
	for tried := 0; tried < len(m.Links) && picked.Len() < need; tried++ {
		// Messages take the links in turn, so that many under way use them all.
		m.lastOffered = (m.lastOffered + 1) % len(m.Links)
		if l := m.Links[m.lastOffered]; links.Has(l.Index) && l.Usable() && !l.Suspect {
			picked |= 1 << l.Index
		}
	}
	if picked.Len() < need {
		return links
	}
	return picked
}
