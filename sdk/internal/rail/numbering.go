package rail

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This file is for a rail whose device NumbersPackets. Its callers hold no lock.

// HeardAt returns the links to the endpoint with a name that are up, and that its node has spoken on.
func (r *Rail) HeardAt(name wire.Name) (links []*Link) {
	r.Exclusively(func() {
		if entry := r.Device.(device.Numberer).Entry(name); entry != nil {
			links = slices.DeleteFunc(r.linksAt(entry), func(l *Link) bool {
				r.hold(l.owner)
				return !l.Usable() || l.Foreign
			})
		}
	})
	return links
}

// Numbering is how the count of packets with an endpoint stands.
type Numbering uint8

const (
	// Fresh means that the next link starts at zero.
	Fresh Numbering = iota
	// Agreed means that a link which has been heard uses it.
	Agreed
	// Untried means that only links which have yet to be heard do.
	Untried
	// Draining means that only links which are down do, and that the device has yet to end their posts.
	Draining
)

// Renumber drops the count for a checked name, unless a link uses it.
func (r *Rail) Renumber(name wire.Name) (state Numbering) {
	r.Exclusively(func() {
		d := r.Device.(device.Numberer)
		if entry := d.Entry(name); entry != nil {
			if state = r.numbering(entry); state != Fresh {
				return
			}
		}
		r.drain()
		d.Forget(name)
	})
	return state
}

// numbering needs the rail's lock.
func (r *Rail) numbering(entry device.Link) (state Numbering) {
	defer r.letGo()
	for _, p := range r.parting {
		if r.hold(p.link.owner); p.route == entry && p.link.Flying() {
			state = Draining
		}
	}
	for _, l := range r.linksAt(entry) {
		switch r.hold(l.owner); {
		case l.Usable():
			return Agreed
		case !l.IsDown():
			state = Untried
		case state == Fresh:
			state = Draining
		}
	}
	return state
}
