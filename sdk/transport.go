package sdk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

// transport is a provider and endpoint type that the node can use.
type transport struct {
	provider.Choice
	traits traits.Traits
	port   uint16                 // from bind, if this transport gets it
	open   map[ofi.Source]*device // under Node.setup
}

func (t *transport) wire() wire.Transport {
	return wire.Transport{Provider: t.Provider.String(), Endpoint: t.Endpoint.String(), Scope: t.Scope}
}

// selectTransports finds what the configuration allows here, and opens the
// first choice so that its faults show now, not at the first connection.
func (n *Node) selectTransports() error {
	if n.log.Enabled(context.Background(), slog.LevelDebug) {
		ofi.CaptureLog()
	}
	selection, err := provider.Select(n.cfg)
	if err != nil {
		return err
	}
	bind, _ := n.cfg.Bind.AddrPort()
	port, rejected := bind.Port(), selection.Rejected
	for _, choice := range selection.Choices {
		if slices.ContainsFunc(rejected, func(r provider.Rejection) bool { return r.Provider == choice.Provider }) {
			continue
		}
		t := &transport{Choice: choice, traits: traits.Of(choice.Provider, choice.Endpoint), open: make(map[ofi.Source]*device)}
		if t.traits.UsesIP {
			t.port = port // one socket can have it: that of the first transport with IP addresses
		}
		if len(n.transports) == 0 && !t.OnDemand {
			devices, err := n.openTransport(t, netip.Addr{})
			if err != nil {
				rejected = append(rejected, provider.Rejection{Provider: choice.Provider, Reason: err})
				continue
			}
			n.unpin(devices)
		}
		port -= t.port
		n.transports = append(n.transports, t)
	}
	if len(n.transports) == 0 {
		return &provider.Error{Rejected: rejected}
	}
	for _, r := range rejected {
		n.log.Warn("provider passed over", "provider", r.Provider, "reason", r.Reason, "using", n.Provider())
	}
	n.log.Info("node open", "provider", n.Provider(), "endpoint", n.transports[0].Endpoint)
	return nil
}

// openTransport returns the devices to use on t, opening them if need be. If
// they open on demand, local is the address that the connection leaves from.
// They come pinned: unpin them, unless their names are published.
func (n *Node) openTransport(t *transport, local netip.Addr) ([]*device, error) {
	devices, skipped := n.openDevices(t, local)
	if len(devices) == 0 {
		return nil, skipped
	}
	if skipped != nil { // with no lock held, since the handler may call the node
		n.log.Warn("device skipped", "provider", t.Provider, "reason", skipped)
	}
	return devices, nil
}

func (n *Node) openDevices(t *transport, local netip.Addr) (devices []*device, skipped error) {
	n.setup.Lock()
	defer n.setup.Unlock()
	wanted := t.Devices[:min(len(t.Devices), wire.MaxLinks)]
	if t.OnDemand {
		wanted = []provider.Device{t.DeviceAt(local)}
	}
	var faults []error
	for _, info := range wanted {
		source := ofi.Source{Domain: info.Name, Addr: netip.AddrPortFrom(info.Addr, t.port)}
		d := t.open[source]
		if d == nil {
			var err error
			if d, err = n.openDevice(t, info, source); err != nil {
				faults = append(faults, fmt.Errorf("device %s: %w", info.Name, err))
				continue
			}
			t.open[source] = d
		}
		devices = append(devices, d)
	}
	if len(devices) > 0 && len(faults) > 0 {
		t.Devices = nil
		for _, d := range devices {
			t.Devices = append(t.Devices, d.info)
		}
	}
	n.pin(devices)
	return devices, errors.Join(faults...)
}

// sharedTransports returns the transports that a peer known only by its fabric
// address can use.
func (n *Node) sharedTransports() ([]*transport, error) {
	rdm := slices.DeleteFunc(slices.Clone(n.transports), func(t *transport) bool { return t.Endpoint != config.EndpointRDM })
	if len(rdm) == 0 {
		return nil, unsupported(`peers known only by their fabric address need an RDM endpoint; set endpoint to "auto" or "rdm", or use Dial`)
	}
	return rdm, nil
}

// openToward opens the devices of t from which the endpoint name can be reached.
func (n *Node) openToward(t *transport, name wire.Name) ([]*device, error) {
	if err := ofi.CheckName(t.Provider, name); err != nil {
		return nil, invalid(err.Error())
	}
	var local netip.Addr
	if remote, ok := ofi.IP(name); ok && t.OnDemand {
		// Connecting a UDP socket sends nothing: it only asks for the route.
		probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(remote))
		if err != nil {
			return nil, err
		}
		local = localIP(probe)
		_ = probe.Close()
	}
	return n.openTransport(t, local)
}

func localIP(conn net.Conn) netip.Addr { return addrPortOf(conn.LocalAddr()).Addr() }

func addrPortOf(addr net.Addr) netip.AddrPort {
	port, _ := netip.ParseAddrPort(addr.String())
	return netip.AddrPortFrom(port.Addr().Unmap(), port.Port())
}

func wireTransports(transports []*transport) (names []wire.Transport) {
	for _, t := range transports {
		names = append(names, t.wire())
	}
	return names
}

// pairDevices chooses links so that every device on either side is used, as
// evenly as may be. Where some devices share a subnet, only those are paired.
func pairDevices(local []*device, remote []wire.Name) []wire.Pair {
	subnets := make([]netip.Prefix, len(local))
	for i, d := range local {
		subnets[i] = d.info.Subnet
	}
	addrs := make([]netip.Addr, len(remote))
	for j, name := range remote {
		if ip, ok := ofi.IP(name); ok && local[0].info.Addr.IsValid() {
			addrs[j] = ip.Addr()
		}
	}
	return wire.ChoosePairs(subnets, addrs)
}
