package efaemu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

func pciBus(index int) int { return 16 + index }

// PCIAddress returns the PCI address of the device with the given index.
func PCIAddress(index int) string { return fmt.Sprintf("0000:%02x:1b.0", pciBus(index)) }

// GPUAddress returns the PCI address of the GPU under the switch with the given index.
func GPUAddress(index int) string { return fmt.Sprintf("0000:%02x:00.0", 0x40+index) }

// NUMANode returns the node of the device with the given index, or -1 if there are no nodes.
func (o Options) NUMANode(index int) int {
	if o.NUMANodes == 0 {
		return -1
	}
	return index * o.NUMANodes / o.devices()
}

// switchPort returns the folder of a downstream port, under a host bridge, a root port and the switch's upstream port.
func switchPort(index, port int) string {
	return fmt.Sprintf("devices/pci0000:%02x/0000:%02[1]x:00.0/0000:%02x:00.0/0000:%02x:%02x.0", 0x80+index, 0xa0+index, 0xc0+index, port)
}

// writeSysfs makes, under dir, the part of /sys that describes the devices, and
// returns its root. Processes with the same devices share one.
func writeSysfs(dir string, o Options) (string, error) {
	part := "0xefa2"
	if o.NeedsRxCQData {
		part = "0xefa1"
	}
	root := filepath.Join(dir, fmt.Sprintf("sys-%d-%d-%d-%s", o.devices(), o.NUMANodes, o.DevicesPerSwitch, part))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}

	const driver = "bus/pci/drivers/efa"
	files := map[string]string{"class/infiniband_verbs/abi_version": "6", driver + "/uevent": ""}
	links := map[string]string{}
	addFunction := func(pci, vendor, class string, node int) {
		files[pci+"/vendor"], files[pci+"/class"], files[pci+"/numa_node"] = vendor, class, strconv.Itoa(node)
		links["bus/pci/devices/"+filepath.Base(pci)] = pci
	}
	for i := range o.devices() {
		pci := "devices/pci0000:00/" + PCIAddress(i)
		if per := o.DevicesPerSwitch; per > 0 {
			pci = switchPort(i/per, i%per) + "/" + PCIAddress(i)
			addFunction(switchPort(i/per, per)+"/"+GPUAddress(i/per), "0x10de", "0x030200", o.NUMANode(i-i%per))
		}
		addFunction(pci, "0x1d0f", "0x020000", o.NUMANode(i))
		device, verbs := "class/infiniband/"+DeviceName(i), fmt.Sprintf("class/infiniband_verbs/uverbs%d", i)
		files[pci+"/device"] = part
		files[device+"/ports/1/state"] = "4: ACTIVE"
		files[verbs+"/ibdev"] = DeviceName(i)
		links[pci+"/driver"] = driver
		links[device+"/device"] = pci
		links[verbs+"/device"] = pci
	}

	// Another process may be reading root by now, so it appears whole or not at all.
	draft, err := os.MkdirTemp(dir, "draft-")
	if err != nil {
		return "", err
	}
	for name, line := range files {
		path := filepath.Join(draft, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(line+"\n"), 0o644))
	}
	for name, target := range links {
		path := filepath.Join(draft, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(filepath.Join(root, target), path))
	}
	if err == nil {
		if err = os.Rename(draft, root); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return root, errors.Join(err, os.RemoveAll(draft))
}
