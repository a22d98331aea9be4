package efaemu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func pciBus(index int) int { return 16 + index }

// writeSysfs makes, under dir, the part of /sys that describes the devices, and
// returns its root. Processes with the same devices share one.
func writeSysfs(dir string, o Options) (string, error) {
	part := "0xefa2"
	if o.NeedsRxCQData {
		part = "0xefa1"
	}
	root := filepath.Join(dir, fmt.Sprintf("sys-%d-%s", o.devices(), part))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}

	const driver = "bus/pci/drivers/efa"
	files := map[string]string{"class/infiniband_verbs/abi_version": "6", driver + "/uevent": ""}
	links := map[string]string{}
	for i := range o.devices() {
		pci := fmt.Sprintf("devices/pci0000:00/0000:%02x:1b.0", pciBus(i))
		device, verbs := "class/infiniband/"+DeviceName(i), fmt.Sprintf("class/infiniband_verbs/uverbs%d", i)
		files[pci+"/vendor"] = "0x1d0f"
		files[pci+"/device"] = part
		files[pci+"/numa_node"] = "-1"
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
		err = errors.Join(err, os.Symlink(filepath.Join(root, target), filepath.Join(draft, name)))
	}
	if err == nil {
		if err = os.Rename(draft, root); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return root, errors.Join(err, os.RemoveAll(draft))
}
