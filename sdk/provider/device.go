// Package provider finds out which libfabric providers and devices this host has,
// which of them a configuration selects, and why the others were rejected. It
// asks libfabric and reads the host's interfaces and sysfs; it opens nothing.
// sdk.Open calls it, so an application needs it only to diagnose.
package provider

import (
	"net/netip"
	"strings"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/hostnet"
	"github.com/weft-fabric/weft/sdk/internal/topology"
)

// Device is a libfabric domain at one address, on one type of endpoint, or Weft's own device for shm.
type Device struct {
	// Provider and Endpoint are what it was found for. Endpoint is never EndpointAuto.
	Provider config.Provider `json:"provider"`
	Endpoint config.Endpoint `json:"endpoint"`
	// Name is the domain's, such as "lo", "mlx5_0" or "rdmap16s27-rdm".
	Name string `json:"name"`
	// Fabric is the name of its fabric.
	Fabric string `json:"fabric"`
	// Layers is libfabric's stack of providers, the core first, such as "tcp;ofi_rxm".
	Layers string `json:"layers"`
	// Driver is the device's driver, if the provider names one.
	Driver string `json:"driver,omitempty"`

	// Addr is its IP address, Interface the one that has it and Subnet its
	// network, if the provider uses IP addresses.
	Addr      netip.Addr   `json:"addr,omitzero"`
	Interface string       `json:"interface,omitempty"`
	Subnet    netip.Prefix `json:"subnet,omitzero"`

	// PCIAddress is where it is on the PCI bus, such as "0000:10:1b.0". A virtual device has none.
	PCIAddress string `json:"pci_address,omitempty"`
	// NUMANode is the NUMA node that it is attached to, or -1 if the kernel names none.
	NUMANode int `json:"numa_node"`

	// MaxTransfer is the provider's largest operation in bytes. The SDK splits larger ones.
	MaxTransfer int `json:"max_transfer"`
	// InjectSize is its largest send that needs no completion.
	InjectSize int `json:"inject_size"`
	// TransmitDepth and ReceiveDepth are the depths of an endpoint's queues.
	TransmitDepth int `json:"transmit_depth"`
	ReceiveDepth  int `json:"receive_depth"`
	// Atomics says that the SDK may use the provider's own atomics.
	Atomics bool `json:"atomics"`
	// PinsMemory says that regions count against the locked-memory limit.
	PinsMemory bool `json:"pins_memory"`
}

// Discover lists a provider's devices, with an entry for each address, in the
// provider's own order. EndpointAuto stands for the type that peers get.
// If there are none, the error says which of the SDK's needs was refused.
func Discover(provider config.Provider, endpoint config.Endpoint) ([]Device, error) {
	return discover(provider, endpointsOf(provider, endpoint)[0], netip.Addr{}, hostnet.Local())
}

func discover(provider config.Provider, endpoint config.Endpoint, bind netip.Addr, host hostnet.Host) ([]Device, error) {
	if provider == config.SHM {
		return discoverSHM(endpoint)
	}
	found, err := ofi.Discover(provider, endpoint, ofi.Source{Addr: netip.AddrPortFrom(bind, 0)})
	if err != nil {
		return nil, err
	}
	devices := make([]Device, len(found))
	for i, d := range found {
		devices[i] = Device{
			Provider: provider, Endpoint: endpoint, Name: d.Domain, Fabric: d.Fabric, Layers: d.Stack, Driver: d.Driver,
			MaxTransfer: d.MaxTransfer, InjectSize: d.Inject, TransmitDepth: d.TransmitDepth, ReceiveDepth: d.ReceiveDepth,
			Atomics: d.Atomics, PinsMemory: d.Pins,
		}
		devices[i].moveTo(d.Addr, host)
	}
	return devices, nil
}

func (d *Device) moveTo(addr netip.Addr, host hostnet.Host) {
	local, _ := host.Find(addr)
	d.Addr, d.Interface, d.Subnet = addr, local.Interface, local.Prefix.Masked()
	if d.Provider == config.TCP && local.Interface != "" {
		d.Name = local.Interface
	}
	place := topology.Local().NIC(d.Name, d.Interface)
	d.PCIAddress, d.NUMANode = string(place.PCI), int(place.Node)
}

// names returns what the interfaces key may call the device.
func (d *Device) names() []string {
	names := []string{strings.TrimSuffix(d.Name, "-rdm"), d.Name}
	if d.Interface != "" {
		names = append(names, d.Interface)
	}
	return names
}
