package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	usage      = "usage: verbsvm test [flags] PACKAGE...\n       verbsvm run [flags] -- COMMAND [ARGUMENT...]"
	maxDevices = 8
)

// A stack is a libfabric and the rdma-core beneath it.
type stack string

const (
	systemStack stack = "system"
	condaStack  stack = "2.6"
)

// request is what the command line asks for.
type request struct {
	command   []string // for run
	packages  []string // for test
	testFlags []string

	stack           stack
	env             []string
	programs, files []string

	devices, cpus, memoryMiB int
	lockedKiB                string // as ulimit takes it
	unprivileged, console    bool
	timeout                  time.Duration
}

func parseRequest(args []string, help io.Writer) (*request, error) {
	if len(args) == 0 || args[0] != "test" && args[0] != "run" {
		return nil, errors.New("name a subcommand\n" + usage)
	}
	r := &request{stack: systemStack, lockedKiB: "unlimited"}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	r.defineGuestFlags(flags)
	operands := &r.command
	if args[0] == "test" {
		operands = &r.packages
		r.defineTestFlags(flags)
	}
	if err := flags.Parse(args[1:]); err != nil {
		flags.SetOutput(help)
		flags.PrintDefaults()
		return nil, fmt.Errorf("%w\n%s", err, usage)
	}
	*operands = flags.Args()
	for _, name := range r.packages {
		if strings.HasPrefix(name, "-") {
			return nil, fmt.Errorf("put %s before the packages", name)
		}
	}
	switch {
	case flags.NArg() == 0:
		return nil, errors.New("nothing to run\n" + usage)
	case r.devices < 1 || r.devices > maxDevices:
		return nil, fmt.Errorf("-devices must be from 1 to %d", maxDevices)
	case r.cpus < 1 || r.memoryMiB < 256 || r.timeout <= 0:
		return nil, errors.New("the guest needs a CPU, 256 MiB and a positive -timeout")
	}
	return r, nil
}

func (r *request) defineGuestFlags(flags *flag.FlagSet) {
	flags.IntVar(&r.devices, "devices", 1, "`number` of Soft-RoCE devices")
	flags.IntVar(&r.cpus, "cpus", 2, "`number` of CPUs")
	flags.IntVar(&r.memoryMiB, "memory", 2048, "memory, in `MiB`")
	flags.DurationVar(&r.timeout, "timeout", 10*time.Minute, "time limit of the guest, from power-on")
	flags.BoolVar(&r.unprivileged, "unprivileged", false, "run as an ordinary user")
	flags.BoolVar(&r.console, "console", false, "print the kernel's console at the end, even if all went well")
	flags.Func("memlock", "locked-memory limit, in `KiB`; implies -unprivileged, since root is exempt", func(s string) error {
		r.lockedKiB, r.unprivileged = s, true
		_, err := strconv.ParseUint(s, 10, 32)
		return err
	})
	flags.Func("libfabric", "`system`, or 2.6 with rdma-core 65 (default system)", func(s string) error {
		if r.stack = stack(s); r.stack != systemStack && r.stack != condaStack {
			return errors.New("want system or 2.6")
		}
		return nil
	})
	flags.Func("env", "`NAME=value` to set in the guest; may be repeated", func(s string) error {
		if strings.Index(s, "=") < 1 {
			return errors.New("want NAME=value")
		}
		r.env = append(r.env, s)
		return nil
	})
	flags.Func("program", "Go `package`, or program of this machine, to put on the guest's PATH; may be repeated", collect(&r.programs))
	flags.Func("file", "file or folder to copy to the same `path` in the guest; may be repeated", collect(&r.files))
}

func (r *request) defineTestFlags(flags *flag.FlagSet) {
	pass := func(name string) func(string) error {
		return func(value string) error {
			r.testFlags = append(r.testFlags, "-test."+name+"="+value)
			return nil
		}
	}
	for _, name := range []string{"run", "skip", "count", "parallel", "bench", "benchtime"} {
		flags.Func(name, "as in go test", pass(name))
	}
	for _, name := range []string{"v", "short", "failfast"} {
		flags.BoolFunc(name, "as in go test", pass(name))
	}
}

func collect(list *[]string) func(string) error {
	return func(s string) error {
		*list = append(*list, s)
		return nil
	}
}
