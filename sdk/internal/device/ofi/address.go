package ofi

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

const (
	efaNameSize = 32
	// efaIdentity is the GID and the queue pair, which a new process may get again.
	efaIdentity = 18
)

// inOwnZone gives a link-local name this device's zone. The one that it came with
// numbers an interface of the other host.
func (d *Device) inOwnZone(name wire.Name) wire.Name {
	const zoneAt = 24
	if ip, _ := name.IP(); d.traits.UsesIP && ip.Addr().Is6() && ip.Addr().IsLinkLocalUnicast() {
		return slices.Concat(name[:zoneAt], d.name[zoneAt:])
	}
	return name
}

// CheckName refuses a name that is not of the provider's form. libfabric would
// read past the end of a short one.
func CheckName(provider config.Provider, name wire.Name) error {
	switch provider {
	case config.TCP, config.Verbs:
		ip, ok := name.IP()
		if !ok {
			return fmt.Errorf("a fabric address of %d bytes is not one of %s, which has IP socket addresses of 16 or 28", len(name), provider)
		}
		if ip.Addr().IsUnspecified() || ip.Addr().IsMulticast() || ip.Port() == 0 {
			return fmt.Errorf("the fabric address %v names no one endpoint", ip)
		}
	case config.EFA, config.EFADirect:
		if len(name) != efaNameSize || [16]byte(name) == [16]byte{} {
			return fmt.Errorf("a fabric address of %d bytes is not one of %s, which has %d and starts with a GID", len(name), provider, efaNameSize)
		}
	default:
		if len(name) == 0 || len(name) > wire.MaxName {
			return fmt.Errorf("a fabric address of %d bytes", len(name))
		}
	}
	return nil
}

// DescribeName returns a checked name in a form fit to print.
func DescribeName(provider config.Provider, name wire.Name) string {
	if ip, ok := name.IP(); ok && (provider == config.TCP || provider == config.Verbs) {
		return ip.String()
	}
	return hex.EncodeToString(name)
}

// Address is an entry of the address vector. Peers at one endpoint share it.
type Address struct {
	device  *Device
	name    wire.Name
	addr    sys.Addr
	holders int
	evicted bool
}

func (d *Device) identity(name wire.Name) string {
	if d.traits.ReusesNames {
		return string(name[:efaIdentity])
	}
	return DescribeName(d.provider, name)
}

// Displaced returns the entry of a process that must be gone, since a checked
// name has taken over its queue pair. It must be evicted before OpenLink.
func (d *Device) Displaced(name wire.Name) device.Link {
	if old := d.addresses[d.identity(name)]; old != nil && d.traits.ReusesNames && !bytes.Equal(old.name, name) {
		return old
	}
	return nil
}

// Entry implements [device.Numberer].
func (d *Device) Entry(name wire.Name) device.Link {
	if a := d.addresses[d.identity(name)]; a != nil && bytes.Equal(a.name, name) {
		return a
	}
	return nil
}

// Forget implements [device.Numberer]. The provider also counts for senders that it has no entry
// for, and only inserting one reaches that count.
func (d *Device) Forget(name wire.Name) {
	if d.Displaced(name) != nil {
		return
	}
	if a, err := d.lookUp(name); err == nil { // OpenLink will meet an error again
		a.Evict()
	}
}

// Evict implements [device.Displacer].
func (*Device) Evict(link device.Link) { link.(*Address).Evict() }

// lookUp returns the entry for a checked name.
func (d *Device) lookUp(name wire.Name) (*Address, error) {
	if a := d.addresses[d.identity(name)]; a != nil {
		a.holders++
		return a, nil
	}
	if d.traits.UsesIP && len(name) != len(d.name) {
		return nil, errFamily
	}
	name = d.inOwnZone(name)
	addr, err := d.insert(name)
	if err != nil {
		return nil, err
	}
	a := &Address{device: d, name: bytes.Clone(name), addr: addr, holders: 1}
	d.addresses[d.identity(name)] = a
	return a, nil
}

func (d *Device) insert(name wire.Name) (addr sys.Addr, err error) {
	padded := sys.CBytes(append(bytes.Clone(name), make([]byte, wire.MaxName)...))
	defer sys.Free(padded)
	if count, err := sys.AvInsert(d.av, padded, 1, &addr, 0, nil); err != nil {
		return 0, fmt.Errorf("fi_av_insert: %w", err)
	} else if count != 1 || addr == sys.FI_ADDR_NOTAVAIL {
		return 0, d.explainRefusedAddress()
	}
	return addr, nil
}

// Reconnect makes ofi_rxm drop its connection to the entry, where it would not by
// itself after a refused access. The second insertion keeps the fi_addr valid
// across the removal.
func (a *Address) Reconnect() {
	if a.evicted || !keepsBrokenConnections(a.device.provider) {
		return
	}
	if addr, err := a.device.insert(a.name); err == nil {
		_ = sys.AvRemove(a.device.av, &addr, 1, 0) // at worst the connection stays broken
	}
}

// Close gives up one OpenLink. Nothing may be in flight for it.
func (a *Address) Close() {
	if a.holders--; a.holders == 0 {
		a.Evict()
	}
}

// Evict removes the entry now. Nothing may be posted to it afterwards.
func (a *Address) Evict() {
	if d := a.device; !a.evicted {
		a.evicted = true
		delete(d.addresses, d.identity(a.name))
		_ = sys.AvRemove(d.av, &a.addr, 1, 0) // at worst the entry stays, unused
	}
}
