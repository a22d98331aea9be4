// Package hostnet knows this host's IP addresses: which to tell others, and in what
// order to try those that another host has told. It keeps no state.
package hostnet

import (
	"bytes"
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Address is an IP address of an interface that is up.
type Address struct {
	Interface string
	Prefix    netip.Prefix
	// Running says that the interface has a carrier.
	Running bool
}

// Host is a host's addresses.
type Host []Address

// Local returns this host's addresses as they are now.
func Local() (host Host) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addrs, _ := i.Addrs()
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && i.Flags&net.FlagUp != 0 {
				host = append(host, Address{i.Name, prefix, i.Flags&net.FlagRunning != 0})
			}
		}
	}
	return host
}

// Find returns the interface that has addr. Loopback has its whole network.
func (host Host) Find(addr netip.Addr) (Address, bool) {
	addr = addr.WithZone("")
	for _, local := range host {
		if local.Prefix.Addr() == addr || addr.IsLoopback() && local.Prefix.Contains(addr) {
			return local, true
		}
	}
	return Address{}, false
}

// DefaultInterface returns the name of the one with the default IPv4 route, or "".
func DefaultInterface() string {
	table, _ := os.ReadFile("/proc/net/route")
	return defaultRouteIn(table)
}

func defaultRouteIn(table []byte) string {
	for line := range bytes.Lines(table) {
		const name, destination, mask = 0, 1, 7
		if fields := strings.Fields(string(line)); len(fields) > mask && fields[destination] == "00000000" && fields[mask] == "00000000" {
			return fields[name]
		}
	}
	return ""
}

func needsZone(addr netip.Addr) bool { return addr.Is6() && addr.IsLinkLocalUnicast() }

// Usable returns the addresses that others may reach, the likeliest first: those of
// the favourite interface lead, IPv4 before IPv6, and link-local ones follow loopback.
func (host Host) Usable(favourite string) (addrs []netip.Addr) {
	rank := func(a Address) (rank int) {
		addr := a.Prefix.Addr()
		for _, worse := range [...]bool{needsZone(addr), addr.IsLoopback(), a.Interface != favourite, addr.Is6()} {
			if rank *= 2; worse {
				rank++
			}
		}
		return rank
	}
	for _, a := range slices.SortedStableFunc(slices.Values(host), func(a, b Address) int { return cmp.Compare(rank(a), rank(b)) }) {
		if addr := a.Prefix.Addr(); a.Running && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// maxZones bounds the interfaces on which a link-local address is tried.
const maxZones = 16

// Order returns another node's ports in the order to try them in from this host:
// those on a network of its own, then those behind a router, then link-local ones, on
// each interface. Last come addresses that this host has too. They mean that the node
// is here, or that both hosts have a bridge of the same kind.
func (host Host) Order(theirs []netip.AddrPort) []netip.AddrPort {
	var near, far, linkLocal, own []netip.AddrPort
	for _, port := range theirs {
		addr := port.Addr()
		local, here := host.Find(addr)
		switch {
		case needsZone(addr) && here:
			own = append(own, netip.AddrPortFrom(addr.WithZone(local.Interface), port.Port()))
		case here:
			own = append(own, port)
		case needsZone(addr):
			for _, zone := range host.zones() {
				linkLocal = append(linkLocal, netip.AddrPortFrom(addr.WithZone(zone), port.Port()))
			}
		case slices.ContainsFunc(host, func(a Address) bool { return a.Prefix.Contains(addr) }):
			near = append(near, port)
		default:
			far = append(far, port)
		}
	}
	return slices.Concat(near, far, linkLocal, own)
}

func (host Host) zones() (zones []string) {
	for _, a := range host {
		if a.Running && needsZone(a.Prefix.Addr()) && len(zones) < maxZones && !slices.Contains(zones, a.Interface) {
			zones = append(zones, a.Interface)
		}
	}
	return zones
}
