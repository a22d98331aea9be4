package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/weft/internal/host"
)

var knownProviders = []config.Provider{config.TCP, config.SHM, config.EFADirect, config.EFA, config.Verbs}

func init() { subcommands = append(subcommands, newInfoCommand) }

func newInfoCommand(g *globals) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info",
		Short: "List this host's providers, devices and limits",
		Long: `List the libfabric that was loaded, and each provider's devices with their PCI
address, NUMA node, limits and stack: libfabric's provider, rdma-core's driver if
there is one, and the device. With --provider, list only that one. It opens no
endpoint.`,
		Example: `  weft info
  weft info --provider efa-direct --json | jq -r '.providers[].devices[].name'`,
		Args:              operands(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.config()
			if err != nil {
				return err
			}
			providers := cfg.Providers
			if g.provider == "" {
				others := slices.DeleteFunc(providers, func(p config.Provider) bool { return slices.Contains(knownProviders, p) })
				providers = slices.Concat(knownProviders, others)
			}
			found, err := takeInventory(host.Local(), providers)
			if err != nil {
				return err
			}
			if !asJSON {
				return found.print(cmd.OutOrStdout())
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(found)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// inventory is what weft info reports. Scripts read its JSON, so keys are only ever added.
type inventory struct {
	Version string `json:"version"`
	Library struct {
		Path    string `json:"path"`
		Version string `json:"version"`
		API     string `json:"api"`
	} `json:"library"`
	Host struct {
		EC2          bool   `json:"ec2"`
		InstanceType string `json:"instance_type,omitempty"`
		// LockedMemory is null if there is no limit.
		LockedMemory *uint64       `json:"locked_memory"`
		Devices      []host.Device `json:"rdma_devices"`
	} `json:"host"`
	Providers []providerEntry `json:"providers"`
}

type providerEntry struct {
	Name    config.Provider `json:"name"`
	Devices []deviceEntry   `json:"devices"`
	// Reason says why there are no devices.
	Reason string `json:"reason,omitempty"`
}

type deviceEntry struct {
	provider.Device
	Stack []string `json:"stack"`
}

func takeInventory(h host.Host, providers []config.Provider) (*inventory, error) {
	inv := &inventory{Version: buildVersion()}
	inv.Host.InstanceType, inv.Host.EC2 = h.EC2()
	inv.Host.Devices = append([]host.Device{}, h.Devices()...)
	if limit, limited := h.LockedMemory(); limited {
		inv.Host.LockedMemory = &limit
	}
	// Discovery comes first, so that the library is loaded the way the SDK loads it.
	for _, p := range providers {
		inv.Providers = append(inv.Providers, describeProvider(p, inv.Host.Devices))
	}
	library, err := sys.Library()
	if err != nil {
		return nil, err
	}
	inv.Library.Path, inv.Library.Version, inv.Library.API = library.Path, library.Version.String(), library.API.String()
	return inv, nil
}

func describeProvider(p config.Provider, hardware []host.Device) providerEntry {
	entry := providerEntry{Name: p, Devices: []deviceEntry{}}
	var reason error
	for _, endpoint := range []config.Endpoint{config.EndpointMsg, config.EndpointRDM} {
		var devices []provider.Device
		devices, reason = provider.Discover(p, endpoint)
		for _, d := range devices {
			entry.Devices = append(entry.Devices, deviceEntry{d, stackOf(d, hardware)})
		}
	}
	if len(entry.Devices) == 0 && reason != nil {
		entry.Reason = reason.Error()
	}
	return entry
}

// stackOf lists what lies between the SDK and the wire, from the top.
func stackOf(d provider.Device, hardware []host.Device) []string {
	stack := []string{"libfabric " + d.Layers}
	name := strings.TrimSuffix(d.Name, "-rdm")
	if i := slices.IndexFunc(hardware, func(h host.Device) bool { return h.Name == name }); i >= 0 {
		stack = append(stack, strings.TrimSpace("rdma-core "+hardware[i].Driver))
	}
	return append(stack, name)
}

func (inv *inventory) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "weft\t%s\n", inv.Version)
	fmt.Fprintf(w, "libfabric\t%s (API %s), %s\n", inv.Library.Version, inv.Library.API, inv.Library.Path)
	if inv.Host.EC2 {
		fmt.Fprintf(w, "host\tEC2 %s\n", inv.Host.InstanceType)
	}
	locked := "unlimited"
	if limit := inv.Host.LockedMemory; limit != nil {
		locked = humanize.IBytes(*limit)
	}
	fmt.Fprintf(w, "locked memory\t%s\n", locked)

	for _, p := range inv.Providers {
		if len(p.Devices) == 0 {
			fmt.Fprintf(w, "\n%s: not available\n  %s\n", p.Name, p.Reason)
			continue
		}
		fmt.Fprintf(w, "\n%s\n  ENDPOINT\tSTACK\tADDRESS\tPCI\tNUMA\tMAX OP\tINJECT\tTX/RX DEPTH\tATOMICS\n", p.Name)
		for _, d := range p.Devices {
			address, node, largest, atomics := "-", "-", "any", "by owner"
			if d.Addr.IsValid() {
				address = d.Addr.String()
			}
			if d.NUMANode >= 0 {
				node = strconv.Itoa(d.NUMANode)
			}
			if d.MaxTransfer < math.MaxInt {
				largest = humanize.IBytes(uint64(d.MaxTransfer))
			}
			if d.Atomics {
				atomics = "native"
			}
			fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\t%d\t%d/%d\t%s\n", d.Endpoint, strings.Join(d.Stack, " > "),
				address, cmp.Or(d.PCIAddress, "-"), node, largest, d.InjectSize, d.TransmitDepth, d.ReceiveDepth, atomics)
		}
	}
	return w.Flush()
}
