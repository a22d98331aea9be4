package rail

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This file is for a rail whose device NumbersPackets. Its callers hold no lock.

// Claim is a new connection's hold on the count of packets with one endpoint. While it is
// held, no other connection gets one, and the address stays in the device's table.
type Claim struct {
	rail  *Rail
	name  wire.Name
	entry device.Link // as of the last Take; under the rail's lock
}

// NewClaim returns one that is not held, for a checked name.
func (r *Rail) NewClaim(name wire.Name) *Claim { return &Claim{rail: r, name: name} }

func (c *Claim) device() device.Numberer { return c.rail.Device.(device.Numberer) }

// Heard returns the links to the endpoint that are up, and that its node has spoken on.
func (c *Claim) Heard() (links []*Link) {
	r := c.rail
	r.Exclusively(func() {
		if entry := c.device().Entry(c.name); entry != nil {
			links = slices.DeleteFunc(r.linksAt(entry), func(l *Link) bool {
				r.hold(l.owner)
				return !l.Usable() || l.Foreign
			})
		}
	})
	return links
}

// Take gets or keeps the claim unless another connection has it, and tells how the count stands.
func (c *Claim) Take() (count wire.Count, held bool) {
	r := c.rail
	count, held = wire.Kept, true // on a closed device, where opening the link will fail
	r.Exclusively(func() {
		if i := slices.IndexFunc(r.claims, func(other *Claim) bool { return bytes.Equal(other.name, c.name) }); i < 0 {
			r.claims = append(r.claims, c)
		} else if r.claims[i] != c {
			count, held = wire.Busy, false
			return
		}
		count = c.look()
	})
	return count, held
}

// Reset starts the count of a claim that is held at zero, unless a link has been reopened on it.
func (c *Claim) Reset() {
	c.rail.Exclusively(func() {
		if c.look() == wire.Quiet {
			c.device().Forget(c.name)
		}
	})
}

// Release gives the claim up, if it is held.
func (c *Claim) Release() {
	r := c.rail
	r.Exclusively(func() { r.claims = slices.DeleteFunc(r.claims, func(other *Claim) bool { return other == c }) })
}

// look needs the rail's lock, as does claimed.
func (c *Claim) look() wire.Count {
	r, count := c.rail, wire.Quiet
	r.drain()
	if c.entry = c.device().Entry(c.name); c.entry == nil {
		return count
	}
	defer r.letGo()
	for _, p := range r.parting {
		if r.hold(p.link.owner); p.route == c.entry && p.link.Flying() {
			count = wire.Busy
		}
	}
	for _, l := range r.linksAt(c.entry) {
		switch r.hold(l.owner); {
		case l.Foreign && l.Usable():
			return wire.Kept
		case l.Usable() && !l.Suspect:
			count = wire.Live
		case count == wire.Quiet:
			count = wire.Busy
		}
	}
	return count
}

func (r *Rail) claimed(entry device.Link) bool {
	return slices.ContainsFunc(r.claims, func(c *Claim) bool { return c.entry == entry })
}
