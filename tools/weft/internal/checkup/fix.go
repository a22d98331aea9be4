package checkup

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/tools/weft/internal/host"
)

// discover is a variable so that tests can describe hosts that this one is not.
var discover = provider.Discover

// fix names the first thing that stands between a rejected provider and its use.
func (e *Exam) fix(r provider.Rejection) string {
	p := r.Provider
	if _, err := discover(p, e.Config.Endpoint); err == nil {
		return fmt.Sprintf("correct or remove bind and interfaces; \"weft info --provider %s\" lists the devices", p)
	}
	if _, err := discover(p, config.EndpointAuto); err == nil {
		return `set endpoint = "auto"`
	}
	if filter := os.Getenv("FI_PROVIDER"); hides(filter, p.Name()) {
		return fmt.Sprintf("unset FI_PROVIDER, which is %q and hides this provider", filter)
	}
	if !IsEFA(p) && p != config.Verbs {
		return fmt.Sprintf("use a libfabric that was built with %s (\"fi_info -l\" lists its providers), through WEFT_LIBFABRIC; "+
			"FI_LOG_LEVEL=info shows why one finds no device", p.Name())
	}

	devices := e.hardwareFor(p)
	switch {
	case len(devices) == 0:
		return e.fixAbsentHardware(p)
	case p == config.EFADirect && !e.Library.AtLeast(2, 1):
		return fmt.Sprintf("efa-direct needs libfabric 2.1 or later, and this is %v: run AWS's EFA installer and set "+
			"WEFT_LIBFABRIC to its libfabric.so.1 under /opt/amazon/efa, or use the provider \"efa\"", e.Library)
	case slices.ContainsFunc(devices, func(d host.Device) bool { return host.Usable(d.File) != nil }),
		p == config.Verbs && host.Usable(e.Host.ConnectionManager()) != nil:
		return "make every device file usable, as above"
	case !slices.ContainsFunc(devices, func(d host.Device) bool { return d.Active }):
		return "bring a port up, as above"
	case p == config.Verbs:
		return "give the device's network interface an IP address (IPoIB on InfiniBand), install its driver " +
			"(apt install ibverbs-providers), and use a libfabric that was built with verbs"
	}
	return "use the libfabric and rdma-core of AWS's EFA installer, on an instance type whose EFA has RDMA read and write; " +
		"FI_LOG_LEVEL=info shows what the provider found"
}

func (e *Exam) fixAbsentHardware(p config.Provider) string {
	_, ec2 := e.Host.EC2()
	switch {
	case p == config.Verbs && len(e.hardwareFor(config.EFA)) > 0:
		return `this host's devices are EFA: use the provider "efa-direct"`
	case p == config.Verbs:
		return `this host has no InfiniBand or RoCE device: load its kernel driver, or list "tcp" in providers`
	case e.Host.AttachedEFAs() > 0:
		return "an EFA is attached but has no kernel driver: modprobe efa, or run AWS's EFA installer"
	case ec2:
		return "this instance has no EFA: attach a network interface of type efa, on an instance type that supports it"
	}
	return `EFA exists only on EC2, and this host is not there: list "tcp" in providers`
}

// hides reports whether a value of FI_PROVIDER leaves out a provider. It is a
// list of those to keep or, after a caret, of those to drop.
func hides(filter, name string) bool {
	list, negated := strings.CutPrefix(filter, "^")
	listed := slices.ContainsFunc(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' }),
		func(entry string) bool { return strings.EqualFold(entry, name) })
	return filter != "" && listed == negated
}
