package config

import (
	"fmt"
	"net/netip"
	"strings"
)

// Bind is an IP address with or without a port: "10.0.0.5", "10.0.0.5:7000",
// "fd00::5" or "[fd00::5]:7000". The empty Bind lets the provider choose.
type Bind string

// AddrPort returns the address, with port 0 if b has none. It reports false if
// b is empty, or is one that [Config.Validate] refuses.
func (b Bind) AddrPort() (netip.AddrPort, bool) {
	address, err := b.parse()
	return address, err == nil && address.IsValid()
}

func (b Bind) check() error {
	_, err := b.parse()
	return err
}

func (b Bind) parse() (netip.AddrPort, error) {
	text := strings.TrimSpace(string(b))
	if text == "" {
		return netip.AddrPort{}, nil
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil {
		address, err = netip.ParseAddrPort(text + ":0")
	}
	if err != nil {
		address, err = netip.ParseAddrPort("[" + text + "]:0")
	}
	ip := address.Addr().Unmap()
	switch {
	case err != nil, ip.Zone() != "" && checkInterfaceName(ip.Zone()) != nil:
		return netip.AddrPort{}, fmt.Errorf(`%s is not an IP address with an optional port; write one like "127.0.0.1", `+
			`"10.0.0.5:7000" or "[::1]:7000" (host names are not resolved, and an interface's name goes in interfaces)`, quote(text))
	case ip.IsMulticast():
		return netip.AddrPort{}, fmt.Errorf("%s is a multicast address; write one of this host's own", quote(text))
	}
	return netip.AddrPortFrom(ip, address.Port()), nil
}
