package memory

import "slices"

// Placement names the devices that a region is held to. Nil stands for all. It never changes.
type Placement struct{ Devices []string }

// Has reports whether a device is one of them.
func (p *Placement) Has(d *Domain) bool { return p == nil || slices.Contains(p.Devices, d.Name) }

// AllocOn is Alloc for memory that is held to devices, and has its pages on a NUMA node unless that is negative.
func (r *Registry) AllocOn(size int, p *Placement, node int) (*Claim, error) {
	return r.alloc(size, wholePages(size), p, node)
}

func (r *Registry) alloc(size, stride int, p *Placement, node int) (*Claim, error) {
	m, err := Map(size)
	if err != nil {
		return nil, err
	}
	m.share(stride, r.Sharing)
	if node >= 0 && size > 0 {
		if err := preferNode(m.Data, node); err != nil {
			m.Close()
			return nil, err
		}
	}
	return r.claim(&block{data: m.Data, mapping: m, writable: true, placement: p})
}

// Placement returns the devices that the segment's region is held to.
func (s Segment) Placement() *Placement {
	if s.region == nil {
		return nil
	}
	return s.region.placement
}

// RegisteredOn reports whether a device that needs local descriptors has one for the claim. It
// lacks one if the claim is held to others, or was made while the device had failed.
func (c *Claim) RegisteredOn(d *Domain) bool {
	all := *c.block.registrations.Load()
	return d.Index < len(all) && all[d.Index].Registrar != nil
}

// Extend registers the claim on such a device, unless that has been removed.
func (c *Claim) Extend(d *Domain) error {
	b := c.block
	b.registry.roster.Lock()
	defer b.registry.roster.Unlock()
	if c.RegisteredOn(d) || !slices.Contains(b.registry.devices, d) {
		return nil
	}
	registration, err := b.registerOn(d)
	if err == nil {
		b.store(d, registration)
	}
	return err
}
