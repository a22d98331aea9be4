package sys

import (
	"net/netip"
	"strconv"
	"unsafe"
)

// Linux's address families.
const (
	afInet  = 2
	afInet6 = 10
)

// Sockaddr mirrors struct sockaddr: the start of a socket address of any family.
type Sockaddr struct {
	Family uint16
	Data   [14]byte
}

// SockaddrIn mirrors struct sockaddr_in.
type SockaddrIn struct {
	_      [0]uint32
	Family uint16
	Port   Be16
	Addr   [4]byte
	_      [8]byte
}

// SockaddrIn6 mirrors struct sockaddr_in6.
type SockaddrIn6 struct {
	Family   uint16
	Port     Be16
	Flowinfo Be32
	Addr     [16]byte
	ScopeID  uint32
}

// SockaddrStorage mirrors struct sockaddr_storage, which has room for any family.
type SockaddrStorage struct {
	_      [0]uint64
	Family uint16
	Data   [126]byte
}

// NewSockaddr returns address as a socket address in Go's memory, or nil if it is
// not valid. An IPv6 zone must be an interface's index, not its name.
func NewSockaddr(address netip.AddrPort) *Sockaddr {
	storage := unsafe.Pointer(new(SockaddrStorage))
	ip, port := address.Addr(), ToBe16(address.Port())
	scope, err := strconv.ParseUint("0"+ip.Zone(), 10, 32)
	switch {
	case !address.IsValid() || err != nil:
		return nil
	case ip.Is4():
		*(*SockaddrIn)(storage) = SockaddrIn{Family: afInet, Port: port, Addr: ip.As4()}
	default:
		*(*SockaddrIn6)(storage) = SockaddrIn6{Family: afInet6, Port: port, Addr: ip.As16(), ScopeID: uint32(scope)}
	}
	return (*Sockaddr)(storage)
}

// AddrPort returns the IP address that starts at s, or an invalid one for nil or another family.
func (s *Sockaddr) AddrPort() netip.AddrPort {
	switch {
	case s == nil:
	case s.Family == afInet:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(s.Data[2:])), uint16(s.Data[0])<<8|uint16(s.Data[1]))
	case s.Family == afInet6:
		in6 := (*SockaddrIn6)(unsafe.Pointer(s))
		ip := netip.AddrFrom16(in6.Addr)
		if in6.ScopeID != 0 {
			ip = ip.WithZone(strconv.FormatUint(uint64(in6.ScopeID), 10))
		}
		return netip.AddrPortFrom(ip, in6.Port.Host())
	}
	return netip.AddrPort{}
}
