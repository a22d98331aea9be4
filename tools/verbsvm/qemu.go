package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

var errTimedOut = errors.New("the guest ran out of time")

// A panic restarts the guest at once, which -no-reboot turns into an exit.
// The timer check and the watchdogs misfire when the host is loaded.
const kernelArguments = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable nowatchdog " +
	"cryptomgr.notests init_on_alloc=0 rcupdate.rcu_cpu_stall_suppress=1"

func (g *guest) boot(ctx context.Context, out io.Writer) (int, error) {
	if err := g.image.save(filepath.Join(g.work, "initramfs")); err != nil {
		return 0, fmt.Errorf("write the guest's image: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, g.timeout, fmt.Errorf("%w (-timeout %v)", errTimedOut, g.timeout))
	defer cancel()
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64",
		"-accel", "tcg", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
		// This model has the CRC-32C instruction and no AVX, which is slow to emulate.
		"-cpu", "Nehalem", "-smp", strconv.Itoa(g.cpus), "-m", strconv.Itoa(g.memoryMiB),
		"-kernel", filepath.Join(g.parts, "kernel"), "-initrd", "initramfs", "-append", kernelArguments,
		"-serial", "file:console", "-serial", "stdio", "-serial", "file:status")
	qemu.Dir = g.work
	// QEMU makes its output non-blocking, so it gets a pipe rather than our own descriptor.
	qemu.Stdout, qemu.Stderr = struct{ io.Writer }{out}, os.Stderr
	err := qemu.Run()

	report, _ := os.ReadFile(filepath.Join(g.work, "status"))
	console, _ := os.ReadFile(filepath.Join(g.work, "console"))
	status, unreported := strconv.Atoi(strings.TrimSpace(string(report)))
	if g.console || unreported != nil {
		fmt.Fprintf(os.Stderr, "verbsvm: the guest's console:\n%s", console)
	}
	switch {
	case unreported == nil:
		return status, nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil:
		return 0, fmt.Errorf("run QEMU: %w", err)
	default:
		return 0, errors.New("the guest stopped before its job ended")
	}
}
