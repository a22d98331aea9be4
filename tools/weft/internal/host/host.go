// Package host reads what Linux says of this machine's RDMA hardware and limits.
// It reads sysfs, /proc and /dev, opens no device, and uses no network: EC2 is
// recognised by its firmware's strings, never by a metadata service.
package host

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Host is a machine, by the roots of its kernel's file systems.
type Host struct{ Sys, Dev, Proc string }

// Local returns this machine. Like libibverbs, it lets SYSFS_PATH move sysfs.
func Local() Host {
	return Host{Sys: cmp.Or(os.Getenv("SYSFS_PATH"), "/sys"), Dev: "/dev", Proc: "/proc"}
}

// attribute returns the text of a sysfs file, or "" if there is none.
func attribute(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

func (h Host) list(dir string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(h.Sys, dir))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(h.Sys, dir, entry.Name()))
	}
	return paths
}

// EC2 reports whether this is an EC2 instance, and its type if the firmware gives one.
func (h Host) EC2() (instanceType string, ok bool) {
	const dmi = "devices/virtual/dmi/id"
	if attribute(h.Sys, dmi, "sys_vendor") == "Amazon EC2" {
		return attribute(h.Sys, dmi, "product_name"), true
	}
	// The older instances run on Xen.
	return "", strings.HasPrefix(attribute(h.Sys, "hypervisor/uuid"), "ec2") &&
		strings.Contains(attribute(h.Sys, dmi, "bios_version"), "amazon")
}

// isEFA reports whether the PCI function at path is an Elastic Fabric Adapter.
func isEFA(path string) bool {
	return attribute(path, "vendor") == "0x1d0f" && strings.HasPrefix(attribute(path, "device"), "0xefa")
}

// AttachedEFAs counts the EFA devices on the PCI bus, with a driver or without.
func (h Host) AttachedEFAs() (count int) {
	for _, path := range h.list("bus/pci/devices") {
		if isEFA(path) {
			count++
		}
	}
	return count
}

// Device is an RDMA device that the kernel has a driver for.
type Device struct {
	Name string `json:"name"`
	// Driver is the name of its user-mode driver in rdma-core, if that is known.
	Driver string `json:"driver,omitempty"`
	EFA    bool   `json:"efa"`
	// Active says that one of its ports is up.
	Active bool `json:"active"`
	// File is its device file. It is empty if the kernel offers none.
	File string `json:"file,omitempty"`
}

// userDrivers holds the kernel drivers whose counterpart in rdma-core has another name.
var userDrivers = map[string]string{
	"mlx4_core": "mlx4", "mlx5_core": "mlx5", "mlx5_core.sf": "mlx5", "bnxt_en": "bnxt_re",
	"ice": "irdma", "i40e": "irdma", "qede": "qedr", "hns3": "hns", "hfi1": "hfi1verbs",
}

// Devices lists the RDMA devices by name.
func (h Host) Devices() (devices []Device) {
	files := map[string]string{}
	for _, path := range h.list("class/infiniband_verbs") {
		files[attribute(path, "ibdev")] = filepath.Join(h.Dev, "infiniband", filepath.Base(path))
	}
	for _, path := range h.list("class/infiniband") {
		d := Device{Name: filepath.Base(path), EFA: isEFA(filepath.Join(path, "device"))}
		d.File = files[d.Name]
		if link, err := os.Readlink(filepath.Join(path, "device/driver")); err == nil {
			d.Driver = cmp.Or(userDrivers[filepath.Base(link)], filepath.Base(link))
		} else if attribute(path, "node_desc") == "rxe" {
			d.Driver = "rxe"
		}
		for _, port := range h.list(filepath.Join("class/infiniband", d.Name, "ports")) {
			d.Active = d.Active || strings.HasSuffix(attribute(port, "state"), " ACTIVE")
		}
		devices = append(devices, d)
	}
	return devices
}

// ConnectionManager returns the device file through which the verbs provider connects.
func (h Host) ConnectionManager() string { return filepath.Join(h.Dev, "infiniband/rdma_cm") }

// Usable returns nil if this user may read and write the file.
func Usable(file string) error { return unix.Access(file, unix.R_OK|unix.W_OK) }
