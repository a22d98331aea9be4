package ofi

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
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

// IP reads a name that is a sockaddr_in or a sockaddr_in6.
func IP(name wire.Name) (netip.AddrPort, bool) {
	var addr netip.Addr
	switch {
	case len(name) == 16 && binary.LittleEndian.Uint16(name) == 2:
		addr = netip.AddrFrom4([4]byte(name[4:]))
	case len(name) == 28 && binary.LittleEndian.Uint16(name) == 10:
		addr = netip.AddrFrom16([16]byte(name[8:]))
	default:
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(name[2:])), true
}

// WithIP returns an IP name that has another host's address, and the same port.
func WithIP(name wire.Name, addr netip.Addr) wire.Name {
	if addr.Is4() {
		return slices.Concat(wire.Name{2, 0}, name[2:4], addr.AsSlice(), make([]byte, 8))
	}
	return slices.Concat(wire.Name{10, 0}, name[2:4], make([]byte, 4), addr.AsSlice(), make([]byte, 4))
}

// inOwnZone gives a link-local name this device's zone. The one that it came with
// numbers an interface of the other host.
func (w *Worker) inOwnZone(name wire.Name) wire.Name {
	const zoneAt = 24
	if ip, _ := IP(name); w.traits.UsesIP && ip.Addr().Is6() && ip.Addr().IsLinkLocalUnicast() {
		return slices.Concat(name[:zoneAt], w.name[zoneAt:])
	}
	return name
}

// CheckName refuses a name that is not of the provider's form. libfabric would
// read past the end of a short one.
func CheckName(provider config.Provider, name wire.Name) error {
	switch provider {
	case config.TCP, config.Verbs:
		ip, ok := IP(name)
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
	if ip, ok := IP(name); ok && (provider == config.TCP || provider == config.Verbs) {
		return ip.String()
	}
	return hex.EncodeToString(name)
}

// Address is an entry of the address vector. Peers at one endpoint share it.
type Address struct {
	worker  *Worker
	name    wire.Name
	addr    sys.Addr
	holders int
	evicted bool
}

func (w *Worker) identity(name wire.Name) string {
	if w.traits.ReusesNames {
		return string(name[:efaIdentity])
	}
	return DescribeName(w.provider, name)
}

// Displaced returns the entry of a process that must be gone, since a checked
// name has taken over its queue pair. It must be evicted before OpenLink.
func (w *Worker) Displaced(name wire.Name) device.Link {
	if old := w.addresses[w.identity(name)]; old != nil && w.traits.ReusesNames && !bytes.Equal(old.name, name) {
		return old
	}
	return nil
}

// Evict implements [device.Displacer].
func (*Worker) Evict(link device.Link) { link.(*Address).Evict() }

// lookUp returns the entry for a checked name.
func (w *Worker) lookUp(name wire.Name) (*Address, error) {
	if a := w.addresses[w.identity(name)]; a != nil {
		a.holders++
		return a, nil
	}
	if w.traits.UsesIP && len(name) != len(w.name) {
		return nil, errFamily
	}
	name = w.inOwnZone(name)
	addr, err := w.insert(name)
	if err != nil {
		return nil, err
	}
	a := &Address{worker: w, name: bytes.Clone(name), addr: addr, holders: 1}
	w.addresses[w.identity(name)] = a
	return a, nil
}

func (w *Worker) insert(name wire.Name) (addr sys.Addr, err error) {
	padded := sys.CBytes(append(bytes.Clone(name), make([]byte, wire.MaxName)...))
	defer sys.Free(padded)
	if count, err := sys.AvInsert(w.av, padded, 1, &addr, 0, nil); err != nil {
		return 0, fmt.Errorf("fi_av_insert: %w", err)
	} else if count != 1 || addr == sys.FI_ADDR_NOTAVAIL {
		return 0, w.explainRefusedAddress()
	}
	return addr, nil
}

// Reconnect makes ofi_rxm drop its connection to the entry, where it would not by
// itself after a refused access. The second insertion keeps the fi_addr valid
// across the removal.
func (a *Address) Reconnect() {
	if a.evicted || !keepsBrokenConnections(a.worker.provider) {
		return
	}
	if addr, err := a.worker.insert(a.name); err == nil {
		_ = sys.AvRemove(a.worker.av, &addr, 1, 0) // at worst the connection stays broken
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
	if w := a.worker; !a.evicted {
		a.evicted = true
		delete(w.addresses, w.identity(a.name))
		_ = sys.AvRemove(w.av, &a.addr, 1, 0) // at worst the entry stays, unused
	}
}
