//go:build linux

package checkup

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/weft/internal/host"
)

// tree maps paths to contents, or to "-> target" for a link.
type tree map[string]string

var (
	ec2 = tree{"sys/devices/virtual/dmi/id/sys_vendor": "Amazon EC2", "sys/devices/virtual/dmi/id/product_name": "p5.48xlarge"}
	// The network adapter beside it has the same vendor.
	ena      = tree{"sys/bus/pci/devices/0000:00:05.0/vendor": "0x1d0f", "sys/bus/pci/devices/0000:00:05.0/device": "0xec20"}
	efaOnBus = tree{"sys/bus/pci/devices/0000:10:1b.0/vendor": "0x1d0f", "sys/bus/pci/devices/0000:10:1b.0/device": "0xefa1"}
	efa      = tree{
		"sys/class/infiniband/rdmap16s27/device/vendor": "0x1d0f", "sys/class/infiniband/rdmap16s27/device/device": "0xefa1",
		"sys/class/infiniband/rdmap16s27/ports/1/state": "4: ACTIVE", "sys/class/infiniband_verbs/uverbs0/ibdev": "rdmap16s27",
	}
	mlx5 = tree{
		"sys/class/infiniband/mlx5_0/device/driver": "-> ../../drivers/mlx5_core",
		"sys/class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE", "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0",
	}
	portDown    = tree{"sys/class/infiniband/mlx5_0/ports/1/state": "1: DOWN"}
	uverbs      = tree{"dev/infiniband/uverbs0": ""}
	rdmaCM      = tree{"dev/infiniband/rdma_cm": ""}
	ipcLock     = tree{"proc/self/status": "CapEff:\t0000000000004000", "proc/self/uid_map": "0 0 4294967295"}
	inNamespace = tree{"proc/self/uid_map": "0 1000 1"}
)

func hostOf(t *testing.T, parts ...tree) host.Host {
	t.Helper()
	root, all := t.TempDir(), tree{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	for name, content := range all {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content+"\n"), 0o644))
		}
	}
	return host.Host{Sys: filepath.Join(root, "sys"), Dev: filepath.Join(root, "dev"), Proc: filepath.Join(root, "proc")}
}

func TestTheFixFitsTheHost(t *testing.T) {
	refused := errors.New("refused")
	discover = func(config.Provider, config.Endpoint) ([]provider.Device, error) { return nil, refused }
	defer func() { discover = provider.Discover }()
	t.Setenv("FI_PROVIDER", "")
	var memlock unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &memlock))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: memlock.Max}))
	defer func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &memlock)) }()

	for name, c := range map[string]struct {
		provider config.Provider
		host     []tree
		old      bool
		want     string
	}{
		"a laptop":             {config.EFADirect, nil, false, "fix: EFA exists only on EC2"},
		"EC2 without EFA":      {config.EFADirect, []tree{ec2, ena}, false, `(?s)EC2 p5.48xlarge, no RDMA.*fix: this instance has no EFA`},
		"EFA without a driver": {config.EFA, []tree{ec2, efaOnBus}, false, "fix: an EFA is attached .* modprobe efa"},
		"an old libfabric":     {config.EFADirect, []tree{ec2, efa, uverbs}, true, "fix: efa-direct needs libfabric 2.1 or later, and this is 1.17"},
		"a container":          {config.EFADirect, []tree{ec2, efa}, false, `(?s)uverbs0 is missing.*--device .*fix: make every device file usable`},
		"EFA without RDMA":     {config.EFADirect, []tree{ec2, efa, uverbs}, false, "fix: use the libfabric and rdma-core of AWS"},
		"verbs on EFA":         {config.Verbs, []tree{ec2, efa, uverbs}, false, `fix: this host's devices are EFA`},
		"tcp beside EFA":       {config.TCP, []tree{ec2, efa}, false, `uses none of these devices\n +fix: list "efa-direct"`},
		"verbs on a laptop":    {config.Verbs, nil, false, "fix: this host has no InfiniBand or RoCE device"},
		"no rdma_cm":           {config.Verbs, []tree{mlx5, uverbs}, false, "fix: modprobe rdma_ucm"},
		"a port that is down":  {config.Verbs, []tree{mlx5, uverbs, rdmaCM, portDown}, false, "fix: bring a port up"},
		"no IP address":        {config.Verbs, []tree{mlx5, uverbs, rdmaCM}, false, "fix: give the device's network interface an IP address"},
		"no /dev/shm":          {config.SHM, nil, false, "fix: mount a tmpfs"},

		"a limit that matters":     {config.Verbs, []tree{mlx5}, false, `warn +locked memory +64 KiB.*\n +fix: ulimit -l unlimited`},
		"a limit that does not":    {config.TCP, []tree{mlx5}, false, `ok +locked memory +64 KiB`},
		"root":                     {config.Verbs, []tree{mlx5, ipcLock}, false, `ok +locked memory .*CAP_IPC_LOCK`},
		"root of a user namespace": {config.Verbs, []tree{mlx5, ipcLock, inNamespace}, false, `warn +locked memory`},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			e := Exam{
				Report: NewReport(&out), Host: hostOf(t, c.host...), Library: sys.Release(sys.FI_VERSION(2, 6)),
				Config:    config.Config{Providers: []config.Provider{c.provider}},
				Selection: provider.Selection{Rejected: []provider.Rejection{{Provider: c.provider, Reason: refused}}},
			}
			if c.old {
				e.Library = sys.Release(sys.FI_VERSION(1, 17))
			}
			e.Hardware()
			e.DeviceFiles()
			e.Memory()
			e.Providers()
			assert.Regexp(t, c.want, out.String())
			assert.Error(t, e.Conclude())
		})
	}
}

func TestSysfsNamesTheUserModeDriver(t *testing.T) {
	h := hostOf(t, mlx5)
	assert.Equal(t, []host.Device{{Name: "mlx5_0", Driver: "mlx5", Active: true, File: filepath.Join(h.Dev, "infiniband/uverbs0")}}, h.Devices())
}

func TestFIProviderKeepsOrDrops(t *testing.T) {
	for filter, want := range map[string]bool{"": false, "efa": false, "tcp,EFA": false, "^tcp": false, "tcp": true, "^shm,efa": true} {
		assert.Equal(t, want, hides(filter, "efa"), filter)
	}
}

func TestALibfabricThatWidensRightsOnEFAIsPointedOut(t *testing.T) {
	for minor, warned := range map[uint32]bool{4: true, 5: false} {
		var out strings.Builder
		e := Exam{
			Report: NewReport(&out), Library: sys.Release(sys.FI_VERSION(2, minor)),
			Config:    config.Config{Providers: []config.Provider{config.EFADirect}},
			Selection: provider.Selection{Choices: []provider.Choice{{Provider: config.EFADirect}}},
		}
		e.Providers()
		assert.Equal(t, warned, strings.Contains(out.String(), "install libfabric 2.5 or later"), out.String())
	}
}
