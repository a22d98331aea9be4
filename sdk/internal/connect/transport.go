package connect

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/device/shm"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/provider"
)

// Transport is a provider and endpoint type that a node can use.
type Transport struct {
	provider.Choice
	Traits traits.Traits
	// Open opens one of the choice's devices. port is that of bind, or zero.
	Open func(info provider.Device, port uint16) (device.Device, error)

	port  uint16                 // from bind, if this transport gets it
	rails map[railKey]*rail.Rail // under Node.setup
}

type railKey struct {
	name string
	addr netip.Addr
}

func (t *Transport) wire() wire.Transport {
	name := t.Provider.String()
	if t.Traits.HostLocal {
		name = shm.Transport
	}
	return wire.Transport{Provider: name, Endpoint: t.Endpoint.String(), Scope: t.Scope}
}

// Discover returns the transports that a configuration allows on this host, and the providers that it does not.
func Discover(cfg config.Config) ([]*Transport, []provider.Rejection, error) {
	selection, err := provider.Select(cfg)
	var transports []*Transport
	for _, choice := range selection.Choices {
		transports = append(transports, &Transport{Choice: choice, Traits: traits.Of(choice.Provider, choice.Endpoint), Open: deviceOpener(cfg)})
	}
	return transports, selection.Rejected, err
}

func deviceOpener(cfg config.Config) func(provider.Device, uint16) (device.Device, error) {
	return func(info provider.Device, port uint16) (device.Device, error) {
		if info.Provider == config.SHM {
			return shm.Open()
		}
		source := ofi.Source{Domain: info.Name, Addr: netip.AddrPortFrom(info.Addr, port), GPU: cfg.GPUMemory == config.CUDA}
		w, err := ofi.Open(info.Provider, info.Endpoint, source)
		if err != nil {
			return nil, err
		}
		return w, nil
	}
}

// Use takes the node's transports. It opens the first, so that its faults show now and not at the first connection.
func (n *Node) Use(transports []*Transport, rejected []provider.Rejection) error {
	bind, _ := n.Config.Bind.AddrPort()
	port := bind.Port()
	for _, t := range transports {
		if slices.ContainsFunc(rejected, func(r provider.Rejection) bool { return r.Provider == t.Provider }) {
			continue
		}
		if t.rails = make(map[railKey]*rail.Rail); t.Traits.UsesIP {
			t.port = port // one socket can have it: that of the first transport with IP addresses
		}
		if len(n.transports) == 0 && !t.OnDemand {
			rails, err := n.openTransport(t, netip.Addr{})
			if err != nil {
				rejected = append(rejected, provider.Rejection{Provider: t.Provider, Reason: err})
				continue
			}
			unpin(rails)
		}
		port -= t.port
		n.transports = append(n.transports, t)
	}
	if len(n.transports) == 0 {
		return &provider.Error{Rejected: rejected}
	}
	n.Windows.OneProvider = n.transports[len(n.transports)-1].Provider == n.Provider()
	n.Registry.Sharing = n.sharing()
	for _, r := range rejected {
		n.Log.Warn("provider passed over", "provider", r.Provider, "reason", r.Reason, "using", n.Provider())
	}
	n.Log.Info("node open", "provider", n.Provider(), "endpoint", n.transports[0].Endpoint)
	return nil
}

// Provider returns that of the first transport.
func (n *Node) Provider() config.Provider { return n.transports[0].Provider }

// Candidates returns the devices of each transport, whether or not they are open.
func (n *Node) Candidates() (devices [][]provider.Device) {
	n.Scheduler.Lock(&n.setup)
	defer n.setup.Unlock()
	for _, t := range n.transports {
		devices = append(devices, t.Devices)
	}
	return devices
}

// openTransport returns the rails to use on t, opening them if need be. If
// they open on demand, local is the address that the connection leaves from.
// They come pinned: unpin them, unless their names are published.
func (n *Node) openTransport(t *Transport, local netip.Addr) ([]*rail.Rail, error) {
	rails, skipped := n.openRails(t, local)
	if len(rails) == 0 {
		return nil, skipped
	}
	if skipped != nil { // with no lock held, since the handler may call the node
		n.Log.Warn("device skipped", "provider", t.Provider, "reason", skipped)
	}
	for _, r := range rails {
		if r.Pin(); r.AtomicsFault != nil {
			n.Log.Debug("a device's atomics failed their test, and are not used", "device", r.Info.Name, "reason", r.AtomicsFault)
		}
	}
	return rails, nil
}

func unpin(rails []*rail.Rail) {
	for _, r := range rails {
		r.Unpin()
	}
}

func (n *Node) openRails(t *Transport, local netip.Addr) (rails []*rail.Rail, skipped error) {
	n.Scheduler.Lock(&n.setup)
	defer n.setup.Unlock()
	wanted := t.Devices[:min(len(t.Devices), n.railsFor(t))]
	if t.OnDemand {
		wanted = []provider.Device{t.DeviceAt(local)}
	}
	var faults []error
	for _, info := range wanted {
		key := railKey{info.Name, info.Addr}
		if t.rails[key] == nil {
			r, err := n.openRail(t, info)
			if err != nil {
				faults = append(faults, fmt.Errorf("device %s: %w", info.Name, err))
				continue
			}
			t.rails[key] = r
		}
		rails = append(rails, t.rails[key])
	}
	if len(rails) > 0 && len(faults) > 0 {
		t.Devices = nil
		for _, r := range rails {
			t.Devices = append(t.Devices, r.Info)
		}
	}
	return rails, errors.Join(faults...)
}

// railsFor returns the most devices that t may open. Two fabrics on 32 NICs each would take
// all of a node's rails, so the second to open leaves some for the transports that have yet to.
func (n *Node) railsFor(t *Transport) int {
	const spare = 16
	switch {
	case len(t.rails) > 0:
		return len(t.rails)
	case slices.ContainsFunc(n.transports, func(other *Transport) bool { return other != t && (other.OnDemand || len(other.rails) == 0) }):
		return min(max(rail.MaxRails-n.Rails.Len()-spare, 1), wire.MaxLinks)
	}
	return wire.MaxLinks
}

func (n *Node) openRail(t *Transport, info provider.Device) (*rail.Rail, error) {
	if n.Rails.Len() == rail.MaxRails {
		return nil, fmt.Errorf("a node opens at most %d devices", rail.MaxRails)
	}
	if n.closed {
		return nil, op.ErrClosed
	}
	d, err := t.Open(info, t.port)
	if err != nil {
		return nil, err
	}
	r, err := rail.New(rail.Config{
		Index: n.Rails.Len(), Info: info, Device: d, Host: host{n, t}, Table: n.Common.Table, Registry: n.Registry,
		MaxInFlight: n.Config.MaxInFlight, ProgressDeadline: time.Duration(n.Config.ProgressDeadline),
	})
	if err == nil {
		n.Opened(r)
		n.Rails.Add(r)
	}
	return r, err
}

// host is the node, as the rails of one transport see it.
type host struct {
	*Node
	transport *Transport
}

// sharedTransports returns those that a peer known only by its fabric address can use.
func (n *Node) sharedTransports() ([]*Transport, error) {
	rdm := slices.DeleteFunc(slices.Clone(n.transports), func(t *Transport) bool { return t.Endpoint != config.EndpointRDM })
	if len(rdm) == 0 {
		return nil, op.Unsupported(`peers known only by their fabric address need an RDM endpoint; set endpoint to "auto" or "rdm", or use Dial`)
	}
	return rdm, nil
}

// ipTransports returns those on which peers by address meet with a handshake.
func (n *Node) ipTransports() []*Transport {
	return slices.DeleteFunc(slices.Clone(n.transports), func(t *Transport) bool { return !t.Traits.UsesIP })
}

// openToward opens the rails of t from which the endpoint name can be reached.
func (n *Node) openToward(t *Transport, name wire.Name) ([]*rail.Rail, error) {
	if err := ofi.CheckName(t.Provider, name); err != nil {
		return nil, op.Invalid(err.Error())
	}
	var local netip.Addr
	if remote, ok := name.IP(); ok && t.OnDemand {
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

func wireTransports(transports []*Transport) (names []wire.Transport) {
	for _, t := range transports {
		names = append(names, t.wire())
	}
	return names
}

// pairRails chooses links so that every device on either side is used, as
// evenly as may be. Where some devices share a subnet, only those are paired.
func pairRails(local []*rail.Rail, remote []wire.Name) []wire.Pair {
	subnets := make([]netip.Prefix, len(local))
	for i, d := range local {
		subnets[i] = d.Info.Subnet
	}
	addrs := make([]netip.Addr, len(remote))
	for j, name := range remote {
		if ip, ok := name.IP(); ok && local[0].Info.Addr.IsValid() {
			addrs[j] = ip.Addr()
		}
	}
	return wire.ChoosePairs(subnets, addrs)
}
