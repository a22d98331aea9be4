// Package topology says where devices sit in this host: their PCI addresses, the bridges
// above them and their NUMA nodes. It reads sysfs and opens no device. What sysfs does not
// say is unknown, which is never an error: virtual devices and many guests have no place.
package topology

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// PCIAddress is a PCI function's address as sysfs spells it, such as "0000:10:1b.0".
type PCIAddress string

// ParsePCIAddress also takes the spellings of CUDA and lspci: upper case, and a longer domain or none.
func ParsePCIAddress(text string) (PCIAddress, error) {
	fields := strings.Split(text, ":")
	if len(fields) == 2 {
		fields = []string{"0", fields[0], fields[1]}
	}
	if len(fields) == 3 {
		slot, function, _ := strings.Cut(fields[2], ".")
		d, errD := strconv.ParseUint(fields[0], 16, 32)
		b, errB := strconv.ParseUint(fields[1], 16, 8)
		s, errS := strconv.ParseUint(slot, 16, 5)
		f, errF := strconv.ParseUint(function, 16, 3)
		if cmp.Or(errD, errB, errS, errF) == nil {
			return PCIAddress(fmt.Sprintf("%04x:%02x:%02x.%x", d, b, s, f)), nil
		}
	}
	return "", fmt.Errorf("%q is not a PCI address, such as 0000:10:1b.0", text)
}

// NUMANode is the kernel's number for a NUMA node.
type NUMANode int

// NoNode stands for a node that is not known.
const NoNode NUMANode = -1

// Location is where a device sits.
type Location struct {
	// PCI is empty for a device that is on no PCI bus.
	PCI  PCIAddress
	Node NUMANode
	// Root names the host bridge, such as "pci0000:10", and Bridges are those below it, from the top.
	Root    string
	Bridges []PCIAddress
}

// Sysfs is the root of a sysfs tree.
type Sysfs string

// Local returns this host's tree. Like libibverbs, it lets SYSFS_PATH move it.
func Local() Sysfs { return Sysfs(cmp.Or(os.Getenv("SYSFS_PATH"), "/sys")) }

// Function locates a PCI function, such as a GPU.
func (s Sysfs) Function(address PCIAddress) Location {
	l := s.locate("bus/pci/devices", string(address))
	l.PCI = address
	return l
}

// NIC locates the device behind a libfabric domain: an RDMA device by the domain's
// name, and any other by its network interface, which may be empty.
func (s Sysfs) NIC(domain, netInterface string) Location {
	l := s.locate("class/infiniband", strings.TrimSuffix(domain, "-rdm"), "device")
	if l.PCI == "" && netInterface != "" {
		l = s.locate("class/net", netInterface, "device")
	}
	return l
}

// locate follows a link into the tree of devices, where a path is a device's ancestry. A
// child of a PCI function that is not one itself, such as virtio0, is where its parent is.
func (s Sysfs) locate(link ...string) Location {
	l := Location{Node: NoNode}
	path, err := filepath.EvalSymlinks(filepath.Join(string(s), filepath.Join(link...)))
	if err != nil {
		return l
	}
	dir, function := "", ""
	for name := range strings.SplitSeq(path, "/") {
		dir += name + "/"
		if l.Root == "" {
			if strings.HasPrefix(name, "pci") && strings.Contains(name, ":") {
				l.Root = name
			}
		} else if address, err := ParsePCIAddress(name); err == nil {
			if l.PCI != "" {
				l.Bridges = append(l.Bridges, l.PCI)
			}
			l.PCI, function = address, dir
		}
	}
	if l.PCI == "" {
		return Location{Node: NoNode}
	}
	text, _ := os.ReadFile(filepath.Join(function, "numa_node"))
	if node, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && node >= 0 {
		l.Node = NUMANode(node)
	}
	return l
}
