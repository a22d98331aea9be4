package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// IP reads a name that is a sockaddr_in or a sockaddr_in6.
func (n Name) IP() (netip.AddrPort, bool) {
	var addr netip.Addr
	switch {
	case len(n) == 16 && binary.LittleEndian.Uint16(n) == 2:
		addr = netip.AddrFrom4([4]byte(n[4:]))
	case len(n) == 28 && binary.LittleEndian.Uint16(n) == 10:
		addr = netip.AddrFrom16([16]byte(n[8:]))
	default:
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(n[2:])), true
}

// WithIP returns an IP name that has another host's address, and the same port.
func (n Name) WithIP(addr netip.Addr) Name {
	if addr.Is4() {
		return slices.Concat(Name{2, 0}, n[2:4], addr.AsSlice(), make([]byte, 8))
	}
	return slices.Concat(Name{10, 0}, n[2:4], make([]byte, 4), addr.AsSlice(), make([]byte, 4))
}
