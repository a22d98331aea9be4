package ofi

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

const (
	efaNameSize = 32
	// efaIdentity is the GID and the queue pair, which a new process may get again.
	efaIdentity = 18

	// shmPrefix starts our shm names. A name is a file in /dev/shm, and a peer
	// restarted under an old one would lose messages, so each is random.
	shmScheme, shmPrefix = "fi_shm://", "weft-"
)

var shmFile = regexp.MustCompile(`^` + shmPrefix + `[0-9a-f]{16}$`)

func freshName() wire.Name {
	return fmt.Appendf(nil, "%s%s%016x\x00", shmScheme, shmPrefix, wire.Random())
}

// fileOf returns the file of an shm name, or "" if the name is not one of ours.
func fileOf(name wire.Name) string {
	file, hasScheme := bytes.CutPrefix(name, []byte(shmScheme))
	if file, ends := bytes.CutSuffix(file, []byte{0}); hasScheme && ends && shmFile.Match(file) {
		return string(file)
	}
	return ""
}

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
	case config.SHM:
		if fileOf(name) == "" {
			return errors.New("the fabric address is not that of a Weft node on shm")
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
	worker    *Worker
	name      wire.Name
	addrs     []sys.Addr // the first is posted to
	neighbour *neighbour
	holders   int
	evicted   bool
	bell      bell
	rungAt    time.Time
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

// lookUp returns the entry for a checked name. On shm the
// completion queue must have been drained, since old entries may be removed.
func (w *Worker) lookUp(name wire.Name) (*Address, error) {
	if a := w.addresses[w.identity(name)]; a != nil {
		a.holders++
		return a, nil
	}
	if w.traits.UsesIP && len(name) != len(w.name) {
		return nil, errFamily
	}
	name = w.inOwnZone(name)
	a := &Address{worker: w, name: bytes.Clone(name), holders: 1}
	spellings := []wire.Name{name}
	if w.traits.HostLocal {
		if err := descriptor.Need(2); err != nil {
			return nil, err
		}
		for _, old := range w.addresses {
			old.evictIfIdle()
		}
		// On 1.17, an absent peer would get the same fi_addr as the next one.
		if a.neighbour = w.neighbour.meet(name); !present(name) {
			a.Evict()
			return nil, errors.New("the peer's shared memory is gone")
		}
		if a.bell = bellOf(name); a.neighbour != nil && a.neighbour != w.neighbour {
			spellings = []wire.Name{secondSpelling(name), name}
		}
	}
	for _, spelling := range spellings {
		addr, err := w.insert(spelling)
		if err != nil {
			a.Evict()
			return nil, err
		}
		a.addrs = append(a.addrs, addr)
	}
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
	a.holders--
	a.evictIfIdle()
}

// evictIfIdle keeps the entry of an shm endpoint that still exists: anything
// that came from it after the removal would crash the provider.
func (a *Address) evictIfIdle() {
	if a.holders == 0 && (!a.worker.traits.HostLocal || !present(a.name)) {
		a.Evict()
	}
}

// Evict removes the entry now. Nothing may be posted to it afterwards.
func (a *Address) Evict() {
	if w := a.worker; !a.evicted {
		a.evicted = true
		delete(w.addresses, w.identity(a.name))
		for i := range a.addrs {
			_ = sys.AvRemove(w.av, &a.addrs[i], 1, 0) // at worst the entry stays, unused
		}
		if a.neighbour != nil {
			w.neighbour.letGo(a.neighbour)
		}
	}
}

// ring wakes the targets of a batch, unless they were woken lately.
func (w *Worker) ring(posts []device.Post) {
	var at time.Time
	for i := range posts {
		a, ok := posts[i].Link.(*Address)
		if ok && at.IsZero() {
			at = time.Now()
		}
		if ok && at.Sub(a.rungAt) >= w.traits.StaysAwake/2 {
			a.rungAt = at
			w.presence.ring(a.bell)
		}
	}
}

// Vanished reports whether the entry's endpoint is known to exist no more, which
// only shm can tell, and then removes the file that its process left. It waits
// a moment for a process that is dying, and may be called at any time.
func (a *Address) Vanished() bool {
	for tries := 0; a.worker.traits.HostLocal && tries < 40; tries++ {
		if !present(a.name) {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}
