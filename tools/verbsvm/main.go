// Command verbsvm runs programs and Go tests on a real verbs device: Soft-RoCE,
// in a QEMU guest that has no network card and shares no folder with the host.
//
//	verbsvm test [flags] PACKAGE...
//	verbsvm run [flags] -- COMMAND [ARGUMENT...]
//
// It installs what it needs on first use, streams the guest's output, and exits
// with the job's status: 124 if time ran out, and 125 if the rig itself failed.
// Tests are built with the tag verbsvm, and run in their package's folder with
// its testdata. The guest has busybox, ip, rdma, and rdma-core's stock programs.
// Device rxeN has the address 10.77.N.1, and WEFT_TEST_BIND holds rxe0's.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

const (
	statusUsage    = 2
	statusTimedOut = 124
	statusBroken   = 125
)

func main() {
	req, err := parseRequest(os.Args[1:], os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbsvm:", err)
		os.Exit(statusUsage)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status, err := req.execute(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbsvm:", err)
		status = statusBroken
		if errors.Is(err, errTimedOut) {
			status = statusTimedOut
		}
	}
	os.Exit(status)
}
