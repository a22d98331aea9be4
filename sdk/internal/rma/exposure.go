package rma

import (
	"errors"
	"iter"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Exposure is memory that is open to remote access, with a registration and a key of its own
// on each rail that needs one. It does no locking, and is not used under a peer's lock, except by Find.
type Exposure struct {
	Memory memory.Segment
	Access device.Access
	keys   []exposureKey
}

type exposureKey struct {
	rail         *rail.Rail
	registration device.Registration
}

func grantOf(r *device.Registration) wire.Grant {
	return wire.Grant{Key: uint64(r.Key), Base: uint64(r.Base)}
}

// Find returns the grant for a rail, if there is one.
func (e *Exposure) Find(r *rail.Rail) (wire.Grant, bool) {
	for i := range e.keys {
		if key := &e.keys[i]; key.rail == r {
			return grantOf(&key.registration), true
		}
	}
	return wire.Grant{}, e.Memory.Len() == 0 // nothing is ever posted to empty memory
}

// On is Find, but registers the memory if need be.
func (e *Exposure) On(r *rail.Rail) (wire.Grant, error) {
	if grant, ok := e.Find(r); ok {
		return grant, nil
	}
	registration, err := e.Memory.Register(r.Device, e.Access)
	if err != nil {
		return wire.Grant{}, err
	}
	e.keys = append(e.keys, exposureKey{r, registration})
	return grantOf(&registration), nil
}

// Prepare registers the memory on several rails at once. It leaves their errors for On to meet again.
func (e *Exposure) Prepare(rails iter.Seq[*rail.Rail]) {
	var keys []exposureKey
	var devices []device.Registrar
	for r := range rails {
		if _, ok := e.Find(r); !ok && r.Pins && !slices.Contains(devices, device.Registrar(r.Device)) {
			keys, devices = append(keys, exposureKey{rail: r}), append(devices, r.Device)
		}
	}
	if len(keys) < 2 {
		return
	}
	device.RegisterOnEach(devices, func(i int) bool {
		var err error
		keys[i].registration, err = e.Memory.Register(devices[i], e.Access)
		return err == nil || errors.Is(err, device.ErrFailed)
	})
	e.keys = append(e.keys, slices.DeleteFunc(keys, func(key exposureKey) bool { return key.registration.Registrar == nil })...)
}

func (e *Exposure) prepareLinks(links []*rail.Link, set wire.LinkSet) {
	e.Prepare(func(yield func(*rail.Rail) bool) {
		for _, l := range links {
			if set&(1<<l.Index) != 0 && !yield(l.Rail) {
				return
			}
		}
	})
}

// Withheld returns what stands for a grant on a link that a peer is not to use.
func Withheld(s *session.Session) wire.Grant {
	if s.Has(wire.Placing) {
		return wire.NoGrant
	}
	return wire.Grant{} // the link is down, and for this peer it stays so
}

// Grant appends a grant for each of a peer's links: Withheld for those not
// in live. A device that cannot register fails the whole, unless it has failed
// outright and others are left; the peer will give up its link.
func (e *Exposure) Grant(grants []wire.Grant, s *session.Session, live wire.LinkSet) ([]wire.Grant, error) {
	if len(s.Links) > 1 {
		e.prepareLinks(s.Links, live)
	}
	for _, l := range s.Links {
		grant := Withheld(s)
		if live.Has(l.Index) {
			var err error
			if grant, err = e.On(l.Rail); err != nil {
				if live &^= 1 << l.Index; live == 0 || !errors.Is(err, device.ErrFailed) {
					return grants, err
				}
				grant = Withheld(s)
				s.Lock()
				l.Fail(err)
				s.Unlock()
			}
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

// Divert has the keys lead to other memory, where that can be done, and returns their new registrations.
func (e *Exposure) Divert(to []byte) (moved []device.Registration) {
	for i := range e.keys {
		key := &e.keys[i]
		if d, ok := key.rail.Device.(device.Diverter); ok && key.rail.Diverts {
			key.rail.Exclusively(func() {
				// If it fails, the key is closed all the same, and a late read resets its link.
				registration, _ := d.Divert(&key.registration, to)
				moved = append(moved, registration)
			})
		}
	}
	return moved
}

// CloseOnHardware closes the keys of the devices on which that stops access at once.
func (e *Exposure) CloseOnHardware() {
	e.keys = slices.DeleteFunc(e.keys, func(key exposureKey) bool {
		if key.rail.Hardware {
			key.registration.Close()
		}
		return key.rail.Hardware
	})
}

// Unfenced takes out the keys that a provider checks in software, and crashes on once they are closed.
func (e *Exposure) Unfenced() (kept Exposure) {
	e.keys = slices.DeleteFunc(e.keys, func(key exposureKey) bool {
		unfenced := key.rail.Emulates(e.Access&device.RemoteWrite != 0)
		if unfenced {
			kept.keys = append(kept.keys, key)
		}
		return unfenced
	})
	return kept
}

// Close closes every key.
func (e *Exposure) Close() {
	for i := range e.keys {
		e.keys[i].registration.Close()
	}
	clear(e.keys)
	e.keys, e.Memory = e.keys[:0], memory.Segment{}
}
