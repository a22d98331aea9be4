// Command efaemu runs a program with emulated EFA devices, and exits as it does.
//
//	efaemu [flags] -- COMMAND [ARGUMENT...]
//
// The program and its children share a private network. Separate runs share one
// by naming the same folder in -network.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/tools/efaemu"
)

type invocation struct {
	options  efaemu.Options
	dir      string
	counters bool
	command  []string
}

func main() {
	status, err := parse(os.Args[1:]).run()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func parse(args []string) invocation {
	var in invocation
	o := &in.options
	flags := flag.NewFlagSet("efaemu", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "usage: efaemu [flags] -- COMMAND [ARGUMENT...]")
		flags.PrintDefaults()
	}
	flags.StringVar(&in.dir, "network", "", "share the network in this `folder` with other runs")
	flags.BoolVar(&in.counters, "counters", false, "print the network's counters at the end")
	flags.IntVar(&o.Devices, "devices", 1, "devices in each process, up to 32")
	var profile efaemu.Profile
	flags.Func("profile", "start from the devices of an instance `type`: p5, p5en, p4d or c7gn", func(s string) error {
		return profile.UnmarshalText([]byte(s))
	})
	flags.BoolVar(&o.NoRDMAWrite, "no-write", false, "emulate a device without RDMA write")
	flags.BoolVar(&o.NoRDMARead, "no-read", false, "emulate a device without RDMA read or write")
	flags.BoolVar(&o.WidensRights, "widen-rights", false, "give every registration every right, as libfabric does up to 2.4")
	flags.Func("zone", "`number` of the availability zone; other zones cannot be reached", func(s string) error {
		n, err := strconv.ParseUint(s, 0, 8)
		o.Zone = uint8(n)
		return err
	})
	flags.Func("registration-cost", "`time` that each registration takes", setDuration(&o.RegistrationCost))
	flags.Uint64Var(&o.Seed, "seed", 0, "seed of the delays and the reordering")
	flags.BoolVar(&o.NeedsRxCQData, "rx-cq-data", false, "emulate the older device, which needs FI_RX_CQ_DATA")
	flags.BoolVar(&o.NoCompletionChannel, "no-channel", false, "emulate a device that has no wait descriptor")
	flags.BoolVar(&o.LimitLockedMemory, "limit-locked-memory", false, "charge registrations against ulimit -l")
	flags.IntVar(&o.SendQueueDepth, "send-depth", 0, "send queue `entries` (default 4096)")
	flags.IntVar(&o.ReceiveQueueDepth, "receive-depth", 0, "receive queue `entries` (default 8192)")
	flags.Func("max-rma-size", "largest read or write, in `bytes` (default 1 GiB)", func(s string) error {
		n, err := strconv.ParseUint(s, 0, 32)
		o.MaxRMASize = uint32(n)
		return err
	})
	flags.Func("max-delay", "longest `delay` of an operation or completion (default 500µs)", setDuration(&o.MaxDelay))
	flags.Func("write-lag", "longest `time` from a write's completion to its bytes (default 5ms)", setDuration(&o.WriteLag))
	flags.Func("peer-timeout", "`time` that an operation waits for a silent peer (default 500ms)", setDuration(&o.PeerTimeout))
	flags.Func("read-hold", "`time` that a read waits for a silent peer (default 190s)", setDuration(&o.ReadHold))
	flags.Func("unopenable", "`index` of a device whose domain cannot be opened; may be repeated", addIndex(&o.Unopenable))
	flags.Func("denied", "`index` of a device that may not be opened at all; may be repeated", addIndex(&o.Denied))
	if flags.Parse(args) != nil || flags.NArg() == 0 {
		flags.Usage()
		os.Exit(2)
	}
	if profile != "" {
		*o = profile.Options()
		_ = flags.Parse(args) // it has passed once; now the other flags amend the profile
	}
	in.command = flags.Args()
	return in
}

// setDuration makes an explicit 0 mean no delay, rather than the default.
func setDuration(d *time.Duration) func(string) error {
	return func(s string) (err error) {
		if *d, err = time.ParseDuration(s); *d == 0 {
			*d = efaemu.None
		}
		return err
	}
}

func addIndex(indexes *[]int) func(string) error {
	return func(s string) error {
		index, err := strconv.Atoi(s)
		*indexes = append(*indexes, index)
		return err
	}
}

func (in invocation) run() (status int, err error) {
	var network *efaemu.Network
	if in.dir != "" {
		network, err = efaemu.Join(in.dir)
	} else if network, err = efaemu.NewNetwork(); err == nil {
		defer func() { err = errors.Join(err, network.Remove()) }()
	}
	if err != nil {
		return 0, err
	}
	env, err := network.Env(in.options)
	if err != nil {
		return 0, err
	}
	if status, err = execute(in.command, env); err != nil || !in.counters {
		return status, err
	}
	total, err := network.Total()
	fmt.Fprintf(os.Stderr, "efaemu: %+v\n", total)
	return status, err
}

// execute passes signals on, and so outlives the command to remove the network.
func execute(command, env []string) (status int, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	if err := cmd.Start(); err != nil {
		return 127, fmt.Errorf("efaemu: %w", err)
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // It may have ended already.
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("efaemu: %w", err)
	}
	if wait, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
