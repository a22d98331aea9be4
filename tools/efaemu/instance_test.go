//go:build linux && cgo

package efaemu_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestTheLastOfThirtyTwoDevicesWorksAndHasAPlaceInTheTree(t *testing.T) {
	emulated(t, efaemu.P5.Options(), func(host efaemu.Host) {
		a, b := connect(t, setup{rxCQData: true}, setup{device: 31, rxCQData: true})
		assert.Equal(t, success, a.do(t, op{kind: read, local: a.register(t, 8, anyAccess).whole(), remote: b.register(t, 8, anyAccess).at(0)}))
		assert.EqualValues(t, 8, counters(t, host, 31).ServedBytes)

		folder := func(address string) string {
			path, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("SYSFS_PATH"), "bus/pci/devices", address))
			require.NoError(t, err)
			return path
		}
		switchOf := func(address string) string { return filepath.Dir(filepath.Dir(folder(address))) }
		assert.Equal(t, switchOf(efaemu.GPUAddress(7)), switchOf(efaemu.PCIAddress(28)))
		assert.NotEqual(t, switchOf(efaemu.PCIAddress(27)), switchOf(efaemu.PCIAddress(28)))
		for index, want := range map[int]string{15: "0\n", 16: "1\n"} {
			node, err := os.ReadFile(folder(efaemu.PCIAddress(index)) + "/numa_node")
			require.NoError(t, err)
			assert.Equal(t, want, string(node))
		}
	})
}

func TestPlainEFADoesInSoftwareWhatTheDeviceLacks(t *testing.T) {
	for name, o := range map[string]efaemu.Options{"write": {NoRDMAWrite: true}, "read": {NoRDMARead: true}} {
		t.Run(name, func(t *testing.T) {
			emulated(t, o, func(host efaemu.Host) {
				a, b := connect(t, setup{fabric: plain}, setup{fabric: plain})
				local, target := a.register(t, 64, anyAccess), b.register(t, 64, anyAccess)
				assert.Equal(t, success, a.do(t, op{kind: write, local: local.whole(), remote: target.at(0)}))
				assert.Equal(t, success, a.do(t, op{kind: read, local: local.whole(), remote: target.at(0)}))
				assert.Zero(t, counters(t, host, 0).Writes)
				assert.Equal(t, o.NoRDMARead, counters(t, host, 0).Reads == 0)
			})
		})
	}
}

func TestRegistrationTakesTimeAndPages(t *testing.T) {
	const cost = 5 * time.Millisecond
	emulated(t, efaemu.Options{WritablePages: 100, DevicePages: 250, RegistrationCost: cost}, func(host efaemu.Host) {
		n, page := open(t, setup{}), os.Getpagesize()
		memory, err := mapMemory(200 * page)
		require.NoError(t, err)
		before, start := counters(t, host, 0).Registrations, time.Now()
		_, err = n.tryRegister(memory[:101*page], sys.FI_REMOTE_WRITE)
		assert.ErrorIs(t, err, sys.FI_ENOMEM)
		first := n.registerBytes(t, memory[:100*page], sys.FI_REMOTE_WRITE)
		_, err = n.tryRegister(memory, sys.FI_REMOTE_READ)
		assert.ErrorIs(t, err, sys.FI_ENOMEM)
		first.close(t)
		n.registerBytes(t, memory, sys.FI_REMOTE_READ)
		assert.Equal(t, before+4, counters(t, host, 0).Registrations)
		assert.GreaterOrEqual(t, time.Since(start), 4*cost)
	})
}

func TestWidenedRightsNeedWritableMemory(t *testing.T) {
	emulated(t, efaemu.Options{WidensRights: true}, func(efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		target := b.register(t, 64, sys.FI_REMOTE_READ)
		assert.Equal(t, success, a.do(t, op{kind: write, local: a.register(t, 64, anyAccess).whole(), remote: target.at(0)}))
		readOnly, err := unix.Mmap(-1, 0, 64, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
		require.NoError(t, err)
		_, err = b.tryRegister(readOnly, sys.FI_REMOTE_READ)
		assert.ErrorIs(t, err, sys.FI_EFAULT)
	})
}
