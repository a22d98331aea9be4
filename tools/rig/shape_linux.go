package rig

import (
	"fmt"
	"os/exec"
)

// Rate is the speed of a link, in bits a second.
type Rate int64

// The units of a Rate.
const (
	Mbit Rate = 1e6
	Gbit Rate = 1e9
)

func (r Rate) String() string {
	if r >= Gbit {
		return fmt.Sprintf("%gGbit", float64(r)/float64(Gbit))
	}
	return fmt.Sprintf("%gMbit", float64(r)/float64(Mbit))
}

// Bytes returns the rate in bytes a second.
func (r Rate) Bytes() float64 { return float64(r) / 8 }

// ShapeCommand returns the command that holds what an interface sends to a rate, headers
// included, behind a queue of 50 ms. Its bucket holds 4 ms, and always a whole packet.
func ShapeCommand(name string, rate Rate, mtu int) []string {
	burst := max(int(rate.Bytes()/250), 4*mtu)
	// Under a new handle the queue is new too. A packet larger than the new bucket would block the old one for good.
	handle := fmt.Sprintf("%x:", 1+int64(rate/Mbit)%0x7fff)
	return []string{
		"tc", "qdisc", "replace", "dev", name, "root", "handle", handle, "tbf", "rate", fmt.Sprint(int64(rate)), "burst", fmt.Sprint(burst), "latency", "50ms",
	}
}

// LossRules returns the nftables script that drops this share of what arrives on an
// interface, with no word to either side. It replaces an earlier one.
func LossRules(name string, percent float64) string {
	test := fmt.Sprint("<= ", int(100*percent))
	if percent == 0 {
		test = "> 10000"
	}
	return fmt.Sprintf(`table inet loss_%[1]s {}
		flush table inet loss_%[1]s
		table inet loss_%[1]s { chain in { type filter hook prerouting priority 0; iifname %[1]q numgen random mod 10000 offset 1 %[2]s drop; }; }`,
		name, test)
}

const ethernetMTU = 1500

// Shape holds what the interface sends to a rate: see [ShapeCommand].
func (i Interface) Shape(rate Rate) {
	i.ns.t.Helper()
	i.ns.run("", "iproute2", ShapeCommand(i.Name, rate, ethernetMTU)...)
}

// Lose drops a share of what arrives on the interface. 100 is an outage that
// neither host is told of, as one behind a switch, and 0 ends it.
func (i Interface) Lose(percent float64) {
	i.ns.t.Helper()
	i.ns.Filter(LossRules(i.Name, percent))
}

// Filter runs an nftables script in the namespace.
func (ns *Namespace) Filter(script string) {
	ns.t.Helper()
	ns.run(script, "nftables", "nft", "-f", "-")
}

func (ns *Namespace) run(input, debianPackage string, command ...string) {
	ns.t.Helper()
	if _, err := exec.LookPath(command[0]); err != nil {
		Missing(ns.t, fmt.Sprintf("the %s program; run tools/setup/deps.sh apt %s", command[0], debianPackage))
	}
	ns.output(input, command[0], command[1:]...)
}
