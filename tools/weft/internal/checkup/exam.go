package checkup

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/weft/internal/host"
)

// Exam judges one configuration on one host. What it finds of the host is at
// worst a Warning: whether a provider works is for libfabric to say.
type Exam struct {
	*Report
	Host      host.Host
	Config    config.Config
	Library   sys.Release
	Selection provider.Selection
}

// IsEFA reports whether p runs on an Elastic Fabric Adapter.
func IsEFA(p config.Provider) bool { return p == config.EFADirect || p == config.EFA }

// hardwareFor returns the RDMA devices that any of the providers runs on.
func (e *Exam) hardwareFor(providers ...config.Provider) []host.Device {
	efa, verbs := slices.ContainsFunc(providers, IsEFA), slices.Contains(providers, config.Verbs)
	return slices.DeleteFunc(e.Host.Devices(), func(d host.Device) bool { return d.EFA && !efa || !d.EFA && !verbs })
}

// Hardware describes the host, and points out devices that the configuration leaves idle.
func (e *Exam) Hardware() {
	text := "no RDMA device"
	if devices := e.Host.Devices(); len(devices) > 0 {
		names := make([]string, len(devices))
		for i, d := range devices {
			names[i] = d.Name
		}
		text = "RDMA devices " + strings.Join(names, ", ")
	}
	if instanceType, ok := e.Host.EC2(); ok {
		text = strings.TrimSpace("EC2 "+instanceType) + ", " + text
	}
	e.Add(OK, "host", text, "")
	if len(e.hardwareFor(e.Config.Providers...)) > 0 {
		return
	}
	for _, p := range []config.Provider{config.EFADirect, config.Verbs} {
		if len(e.hardwareFor(p)) > 0 {
			e.Add(Warning, "host", "the configuration uses none of these devices", fmt.Sprintf("list %q first in providers", p))
			return
		}
	}
}

// DeviceFiles checks the devices that the configuration's providers run on.
func (e *Exam) DeviceFiles() {
	for _, d := range e.hardwareFor(e.Config.Providers...) {
		if d.File == "" {
			e.Add(Warning, d.Name, "the kernel offers no device file for it", "modprobe ib_uverbs")
		} else {
			e.deviceFile(d.Name, d.File, "ib_uverbs")
		}
		if !d.Active {
			e.Add(Warning, d.Name, "none of its ports is active", "check the cable, the interface (ip link) and, on InfiniBand, the subnet manager")
		}
	}
	if slices.Contains(e.Config.Providers, config.Verbs) && len(e.hardwareFor(config.Verbs)) > 0 {
		e.deviceFile("rdma_cm", e.Host.ConnectionManager(), "rdma_ucm")
	}
}

func (e *Exam) deviceFile(subject, file, module string) {
	switch err := host.Usable(file); {
	case err == nil:
		e.Add(OK, subject, file, "")
	case errors.Is(err, fs.ErrNotExist):
		e.Add(Warning, subject, file+" is missing", fmt.Sprintf("modprobe %s; in a container, pass --device %s", module, file))
	default:
		e.Add(Warning, subject, fmt.Sprintf("%s: %v", file, err), "chmod a+rw "+file+", which rdma-core's udev rules do at boot")
	}
}

// Memory checks locked memory, and shared memory if the configuration has shm.
func (e *Exam) Memory() {
	pins := len(e.hardwareFor(e.Config.Providers...)) > 0 ||
		slices.ContainsFunc(e.Selection.Choices, func(c provider.Choice) bool { return c.Devices[0].PinsMemory })
	switch limit, limited := e.Host.LockedMemory(); {
	case !limited:
		e.Add(OK, "locked memory", "unlimited", "")
	case !pins:
		e.Add(OK, "locked memory", humanize.IBytes(limit)+"; nothing in this configuration pins memory here", "")
	case e.Host.MayExceedLockedMemory():
		e.Add(OK, "locked memory", humanize.IBytes(limit)+", which CAP_IPC_LOCK lifts for this user alone", "")
	default:
		e.Add(Warning, "locked memory", humanize.IBytes(limit)+"; each region and window counts against it, once for each device",
			"ulimit -l unlimited (after \"* - memlock unlimited\" in /etc/security/limits.conf),\n"+
				"     LimitMEMLOCK=infinity in a systemd unit, or docker run --ulimit memlock=-1")
	}

	if !slices.Contains(e.Config.Providers, config.SHM) {
		return
	}
	if dir, err := e.Host.SharedMemory(); err != nil {
		e.Add(Warning, "shared memory", fmt.Sprintf("%s: %v", dir, err), "mount a tmpfs there, with mode 1777")
	} else {
		e.Add(OK, "shared memory", "peers meet in "+dir, "")
	}
}

// Providers says of each provider why it is or is not usable.
func (e *Exam) Providers() {
	verdict := Warning
	if len(e.Selection.Choices) == 0 {
		verdict = Failure
	}
	for _, p := range e.Config.Providers {
		for _, c := range e.Selection.Choices {
			if c.Provider == p {
				e.Add(OK, p.String(), describe(c), "")
			}
		}
		e.efaRights(p)
		for _, r := range e.Selection.Rejected {
			if r.Provider == p {
				e.Add(verdict, p.String(), "not usable: "+r.Reason.Error(), e.fix(r))
			}
		}
	}
}

// efaRights warns of a libfabric that gives every registration on EFA every right.
func (e *Exam) efaRights(p config.Provider) {
	usable := slices.ContainsFunc(e.Selection.Choices, func(c provider.Choice) bool { return c.Provider == p })
	if usable && IsEFA(p) && uint32(e.Library) < sys.FI_VERSION(2, 5) {
		e.Add(Warning, p.String(), fmt.Sprintf("libfabric %v lets peers write to all registered memory: only Weft's own check keeps "+
			"a ReadOnly window unwritten, and read-only mappings cannot be registered", e.Library), "install libfabric 2.5 or later")
	}
}

func describe(c provider.Choice) string {
	names := make([]string, len(c.Devices))
	for i, d := range c.Devices {
		if names[i] = d.Name; d.Addr.IsValid() {
			names[i] += " (" + d.Addr.String() + ")"
		}
	}
	return fmt.Sprintf("usable with %v endpoints on %s", c.Endpoint, strings.Join(names, ", "))
}
