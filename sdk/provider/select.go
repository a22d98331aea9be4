package provider

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/device/shm"
	"github.com/weft-fabric/weft/sdk/internal/hostnet"
	"github.com/weft-fabric/weft/sdk/internal/traits"
)

// Selection is what a configuration comes to on this host.
type Selection struct {
	// Choices are the usable providers and endpoint types, the preferred one first.
	Choices []Choice
	// Rejected are the other providers of the configuration.
	Rejected []Rejection
}

// Choice is a provider on one type of endpoint, and the devices to use there.
type Choice struct {
	// Provider and Endpoint are those of every device.
	Provider config.Provider
	Endpoint config.Endpoint
	// Devices has one entry for each device, at the address to use.
	Devices []Device
	// OnDemand says that not all of Devices are opened, but only the one at
	// the address that a connection uses.
	OnDemand bool
	// Scope must be equal on two nodes for them to use this choice together.
	Scope string
}

// DeviceAt returns the device that an OnDemand choice has at a local address.
// For the zero address, it is the one with the default route, or else the provider's favourite.
func (c *Choice) DeviceAt(addr netip.Addr) Device {
	d := c.Devices[0]
	if addr.IsValid() {
		d.moveTo(addr, hostnet.Local())
		return d
	}
	name := hostnet.DefaultInterface()
	if i := slices.IndexFunc(c.Devices, func(d Device) bool { return d.Interface == name }); i >= 0 && name != "" {
		return c.Devices[i]
	}
	return d
}

// Rejection is a provider that cannot be used here.
type Rejection struct {
	// Provider is the one that the configuration lists.
	Provider config.Provider
	// Reason says what is missing.
	Reason error
}

// Error reports that none of a configuration's providers can be used.
type Error struct {
	// Rejected has an entry for each.
	Rejected []Rejection
}

// Error gives the reason for each provider.
func (e *Error) Error() string {
	reasons := make([]string, len(e.Rejected))
	for i, r := range e.Rejected {
		reasons[i] = fmt.Sprintf("%s: %v", r.Provider, r.Reason)
	}
	return "no usable provider: " + strings.Join(reasons, "; ")
}

// Unwrap returns the reasons.
func (e *Error) Unwrap() []error {
	reasons := make([]error, len(e.Rejected))
	for i, r := range e.Rejected {
		reasons[i] = r.Reason
	}
	return reasons
}

// Select works out which of a configuration's providers and devices to use. If
// no provider fits, the error is an [*Error], and the selection says the same.
func Select(cfg config.Config) (Selection, error) {
	err := cfg.Validate()
	if cfg = cfg.WithDefaults(); !slices.Contains(cfg.Providers, config.SHM) { // or each of the others is rejected for it
		err = errors.Join(err, ofi.LoadLibrary())
	}
	if err != nil {
		return Selection{}, err
	}
	ofi.Expect(cfg.Providers)
	host := hostnet.Local()
	var s Selection
	for _, provider := range cfg.Providers {
		var reason error
		before := len(s.Choices)
		for _, endpoint := range endpointsOf(provider, cfg.Endpoint) {
			if c, err := choose(&cfg, provider, endpoint, host); err == nil {
				s.Choices = append(s.Choices, c)
			} else if reason == nil {
				reason = err
			}
		}
		if len(s.Choices) == before {
			s.Rejected = append(s.Rejected, Rejection{provider, reason})
		}
	}
	if len(s.Choices) == 0 {
		return s, &Error{s.Rejected}
	}
	return s, s.checkInterfaces(cfg.Interfaces)
}

// endpointsOf returns the endpoint types to try, the one that peers get first.
func endpointsOf(provider config.Provider, endpoint config.Endpoint) []config.Endpoint {
	switch {
	case endpoint != config.EndpointAuto:
		return []config.Endpoint{endpoint}
	case traits.Of(provider, config.EndpointRDM).Connected:
		return []config.Endpoint{config.EndpointMsg, config.EndpointRDM}
	}
	return []config.Endpoint{config.EndpointRDM}
}

func choose(cfg *config.Config, provider config.Provider, endpoint config.Endpoint, host hostnet.Host) (Choice, error) {
	t := traits.Of(provider, endpoint)
	devices, err := discover(provider, endpoint, netip.Addr{}, host)
	if err != nil {
		return Choice{}, err
	}
	bind, _ := cfg.Bind.AddrPort()
	bound := bind.IsValid() && !bind.Addr().IsUnspecified() && devices[0].Addr.IsValid()
	if bound {
		if devices, err = bindTo(devices, bind.Addr().Unmap(), t.OnDemand, host); err != nil {
			return Choice{}, err
		}
	}
	if len(cfg.Interfaces) > 0 && !t.HostLocal {
		if devices, err = named(devices, cfg.Interfaces); err != nil {
			return Choice{}, err
		}
	}
	c := Choice{Provider: provider, Endpoint: endpoint, Devices: oneAddressEach(devices), OnDemand: t.OnDemand && !bound && len(cfg.Interfaces) == 0}
	if t.HostLocal {
		c.Scope, err = shm.Scope()
	} else if strings.Contains(devices[0].Layers, ";") {
		c.Scope = devices[0].Layers
	}
	return c, err
}

// bindTo keeps the device at addr. If anywhere, the provider can use any address of the host.
func bindTo(devices []Device, addr netip.Addr, anywhere bool, host hostnet.Host) ([]Device, error) {
	var have []string
	for _, d := range devices {
		if d.Addr == addr {
			return []Device{d}, nil
		}
		have = append(have, d.Addr.String())
	}
	if _, local := host.Find(addr); local && anywhere {
		devices[0].moveTo(addr, host)
		return devices[:1], nil
	}
	return nil, fmt.Errorf("bind: no device has the address %v; those here have %s", addr, strings.Join(have, ", "))
}

// named keeps the devices that interfaces lists, in that order.
func named(devices []Device, interfaces []string) ([]Device, error) {
	var kept []Device
	for _, name := range interfaces {
		for _, d := range devices {
			if slices.Contains(d.names(), name) {
				kept = append(kept, d)
			}
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("interfaces: it has no device among %q; it has %q", interfaces, knownNames(devices))
	}
	return kept, nil
}

func knownNames(devices []Device) (names []string) {
	for _, d := range devices {
		names = append(names, d.names()[0])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// oneAddressEach keeps one entry for each device: its first IPv4 address if it has any.
func oneAddressEach(devices []Device) (kept []Device) {
	for _, d := range devices {
		if i := slices.IndexFunc(kept, func(k Device) bool { return k.Name == d.Name }); i < 0 {
			kept = append(kept, d)
		} else if d.Addr.Is4() && !kept[i].Addr.Is4() {
			kept[i] = d
		}
	}
	return kept
}

// checkInterfaces refuses a name that stands for nothing here. If a provider was
// rejected it lets that pass, since the name may be one of its absent devices.
func (s *Selection) checkInterfaces(interfaces []string) error {
	var known []string
	for _, c := range s.Choices {
		devices := c.Devices
		if len(interfaces) > 0 { // the error lists those that were not chosen too
			devices, _ = Discover(c.Provider, c.Endpoint)
		}
		for _, d := range devices {
			known = append(known, d.names()...)
		}
	}
	all, _ := net.Interfaces()
	for _, i := range all {
		known = append(known, i.Name)
	}
	slices.Sort(known)
	for _, name := range interfaces {
		if len(s.Rejected) == 0 && !slices.Contains(known, name) {
			return fmt.Errorf("interfaces: there is no %q; this host has %q", name, slices.Compact(known))
		}
	}
	return nil
}
