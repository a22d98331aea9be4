package efaemu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const dirVariable = "WEFT_EFAEMU_DIR"

// Network is a private folder through which processes reach each other's
// devices. It is safe for concurrent use.
type Network struct{ dir string }

// NewNetwork makes an empty network in the folder for temporary files.
func NewNetwork() (*Network, error) {
	dir, err := os.MkdirTemp("", "efaemu-")
	if err != nil {
		return nil, fmt.Errorf("efaemu: make a network: %w", err)
	}
	return Join(dir)
}

// Join returns the network whose folder is dir, and makes the folder if need be.
func Join(dir string) (*Network, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("efaemu: join a network: %w", err)
	}
	return &Network{dir}, nil
}

// Current returns the network that this process runs on, or nil if it does not
// run under the emulation.
func Current() *Network {
	if dir := os.Getenv(dirVariable); dir != "" {
		return &Network{dir}
	}
	return nil
}

// LacksRDMAWrite reports whether this process runs on emulated devices that cannot write.
func LacksRDMAWrite() bool { return os.Getenv("WEFT_EFAEMU_NO_RDMA_WRITE") == "1" }

// Remove deletes the network's folder. Its processes should have ended.
func (n *Network) Remove() error { return os.RemoveAll(n.dir) }

// Env returns the NAME=value entries that put a new process on the network, to
// be appended to [os.Environ]. The process's own children inherit them, and each
// is another host with the same options. The first call builds the device.
func (n *Network) Env(o Options) ([]string, error) {
	env, err := o.variables()
	if err != nil {
		return nil, err
	}
	found, err := findLibraries()
	if err != nil {
		return nil, err
	}
	sysfs, err := writeSysfs(n.dir, o)
	if err != nil {
		return nil, fmt.Errorf("efaemu: describe the devices: %w", err)
	}
	preload := strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
	if !slices.Contains(preload, found.device) {
		preload = append(preload, found.device)
	}
	return append(env,
		dirVariable+"="+n.dir,
		"LD_PRELOAD="+strings.Join(preload, ":"),
		"SYSFS_PATH="+sysfs,
		"WEFT_LIBFABRIC="+found.libfabric,
	), nil
}

// Self returns the host that this process is.
func (n *Network) Self() Host { return n.Host(os.Getpid()) }

// Host returns the host that the process pid is, was, or is about to be.
func (n *Network) Host(pid int) Host {
	return Host{filepath.Join(n.dir, controlPrefix+strconv.Itoa(pid))}
}

// Total adds up the counters of every device of every process that has been on
// the network, living or not.
func (n *Network) Total() (Counters, error) {
	entries, err := os.ReadDir(n.dir)
	var total Counters
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), controlPrefix) {
			continue
		}
		devices, readErr := Host{filepath.Join(n.dir, entry.Name())}.Counters()
		err = errors.Join(err, readErr)
		for _, device := range devices {
			total.add(device)
		}
	}
	return total, err
}
