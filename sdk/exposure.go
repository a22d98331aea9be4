package sdk

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// exposure is memory that is open to remote access, with a registration and a
// key of its own on each device that needs one. It does no locking.
type exposure struct {
	data   []byte
	access ofi.Access
	keys   []exposureKey
}

type exposureKey struct {
	device       *device
	registration ofi.Registration
}

func (e *exposure) find(d *device) (wire.Grant, bool) {
	for i := range e.keys {
		if key := &e.keys[i]; key.device == d {
			return wire.Grant{Key: key.registration.Key, Base: key.registration.Base}, true
		}
	}
	return wire.Grant{}, len(e.data) == 0 // nothing is ever posted to empty memory
}

// on returns the grant for a device, and registers the memory there if need be.
func (e *exposure) on(d *device) (wire.Grant, error) {
	if grant, ok := e.find(d); ok {
		return grant, nil
	}
	registration, err := d.worker.Register(e.data, e.access)
	if err != nil {
		return wire.Grant{}, err
	}
	e.keys = append(e.keys, exposureKey{d, registration})
	return wire.Grant{Key: registration.Key, Base: registration.Base}, nil
}

// linkSet has one bit for each of a peer's links.
type linkSet uint32

// liveLinks needs Node.mu.
func (p *Peer) liveLinks() (set linkSet) {
	for _, l := range p.links {
		if l.state != linkDown {
			set |= 1 << l.index
		}
	}
	return set
}

// grant appends a grant for each of a peer's links: an empty one for those not
// in live. A device that cannot register fails the whole, unless it has failed
// outright and others are left; the peer will give up its link.
func (e *exposure) grant(grants []wire.Grant, p *Peer, live linkSet) ([]wire.Grant, error) {
	for _, l := range p.links {
		var grant wire.Grant
		if live&(1<<l.index) != 0 {
			var err error
			if grant, err = e.on(l.device); err != nil {
				if live &^= 1 << l.index; live == 0 || !errors.Is(err, ofi.ErrDeviceFailed) {
					return grants, err
				}
				p.node.mu.Lock()
				l.fail(err)
				p.node.unlockLater()
			}
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

// closeOnHardware closes the keys of the devices on which that stops access at once.
func (e *exposure) closeOnHardware() {
	e.keys = slices.DeleteFunc(e.keys, func(key exposureKey) bool {
		if key.device.traits.Hardware {
			key.registration.Close()
		}
		return key.device.traits.Hardware
	})
}

func (e *exposure) close() {
	for i := range e.keys {
		e.keys[i].registration.Close()
	}
	clear(e.keys)
	e.keys, e.data = e.keys[:0], nil
}
