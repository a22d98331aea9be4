//go:build unix

package topology_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/topology"
)

type tree struct {
	*testing.T
	topology.Sysfs
}

func newTree(t *testing.T) tree { return tree{t, topology.Sysfs(t.TempDir())} }

// add makes a device at path under devices, and a link to it.
func (t tree) add(path string, node int, link string) {
	dir, link := filepath.Join(string(t.Sysfs), "devices", path), filepath.Join(string(t.Sysfs), link)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "numa_node"), fmt.Appendln(nil, node), 0o644))
	require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
	require.NoError(t, os.Symlink(dir, link))
}

func TestPCIAddressesTakeTheSpellingOfSysfs(t *testing.T) {
	for text, want := range map[string]topology.PCIAddress{
		"0000:10:1b.0": "0000:10:1b.0", "00000000:A0:1C.7": "0000:a0:1c.7", "53:00.0": "0000:53:00.0", "10001:01:00.0": "10001:01:00.0",
		"": "", "eth0": "", "0000:10:1b": "", "0000:10:20.0": "", "0000:100:00.0": "", "0:0:0:0.0": "",
	} {
		got, err := topology.ParsePCIAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestADeviceIsLocatedByItsPath(t *testing.T) {
	sys := newTree(t)
	sys.add("pci0000:44/0000:44:00.0/0000:45:00.0/0000:4f:00.0", 1, "class/infiniband/rdmap79s0/device")
	sys.add("pci0000:00/0000:00:03.0", 0, "bus/pci/devices/0000:00:03.0")
	sys.add("pci0000:00/0000:00:03.0/virtio0", 7, "class/net/eth0/device")
	sys.add("pci0000:00/0000:00:04.0", -1, "class/net/eth1/device")
	sys.add("platform/soc/ethernet", 0, "class/net/eth2/device")

	assert.Equal(t, topology.Location{PCI: "0000:4f:00.0", Node: 1, Root: "pci0000:44", Bridges: []topology.PCIAddress{"0000:44:00.0", "0000:45:00.0"}},
		sys.NIC("rdmap79s0-rdm", "eth0"))
	virtio := topology.Location{PCI: "0000:00:03.0", Node: 0, Root: "pci0000:00"}
	assert.Equal(t, virtio, sys.NIC("rxe0", "eth0"))
	assert.Equal(t, virtio, sys.Function("0000:00:03.0"))
	assert.Equal(t, topology.Location{PCI: "0000:00:04.0", Node: topology.NoNode, Root: "pci0000:00"}, sys.NIC("eth1", "eth1"))
	assert.Equal(t, topology.Location{Node: topology.NoNode}, sys.NIC("eth2", "eth2"))
	assert.Equal(t, topology.Location{Node: topology.NoNode}, sys.NIC("lo", "lo"))
	assert.Equal(t, topology.Location{PCI: "0000:99:00.0", Node: topology.NoNode}, sys.Function("0000:99:00.0"))
}

func TestTheNearestNICsShareMostWithTheTarget(t *testing.T) {
	sys := newTree(t)
	place := func(path string, node int) topology.Location {
		sys.add(path, node, "bus/pci/devices/"+filepath.Base(path))
		return sys.Function(topology.PCIAddress(filepath.Base(path)))
	}
	nics := []topology.Location{
		place("pci0000:10/0000:10:00.0/0000:11:00.0/0000:12:00.0/0000:13:00.0", 0),
		place("pci0000:10/0000:10:00.0/0000:11:00.0/0000:12:01.0/0000:14:00.0", 0),
		place("pci0000:10/0000:10:01.0/0000:18:00.0", 0),
		place("pci0000:20/0000:20:1b.0", 0),
		place("pci0000:00/0000:00:05.0", 1),
		sys.NIC("lo", "lo"),
	}
	for name, c := range map[string]struct {
		target topology.Location
		want   []int
	}{
		"a switch":                      {place("pci0000:10/0000:10:00.0/0000:11:00.0/0000:12:02.0/0000:15:00.0", 0), []int{0, 1}},
		"a host bridge":                 {place("pci0000:20/0000:20:1c.0", 0), []int{3}},
		"a node":                        {place("pci0000:30/0000:30:1c.0", 1), []int{4}},
		"a node before a guest's bus 0": {place("pci0000:00/0000:00:06.0", 0), []int{0, 1, 2, 3}},
		"nothing":                       {sys.Function("0000:99:00.0"), []int{0, 1, 2, 3, 4, 5}},
	} {
		assert.Equal(t, c.want, topology.Nearest(c.target, nics), name)
	}
	assert.Equal(t, []int{4}, topology.OnNode(1, nics))
	assert.Len(t, topology.OnNode(2, nics), len(nics))
	assert.Empty(t, topology.OnNode(0, nil))
}
