package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// receiverGrace is how long a receiver that was told to stop has before it is killed.
const receiverGrace = 10 * time.Second

// receiverProcess is a "weft recv" that listens.
type receiverProcess struct {
	cmd     *exec.Cmd
	stderr  strings.Builder
	address string
}

func startReceiver(ctx context.Context, secret string, args ...string) (*receiverProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &receiverProcess{cmd: exec.CommandContext(ctx, self, append([]string{"recv"}, args...)...)}
	// An empty variable leaves the file's value in force.
	r.cmd.Env = append(os.Environ(), secretVariable+"="+secret, "WEFT_PROVIDERS=", "WEFT_BIND=", "WEFT_INTERFACES=")
	r.cmd.Stderr, r.cmd.SysProcAttr = &r.stderr, endWithParent()
	r.cmd.Cancel = func() error { return r.cmd.Process.Signal(syscall.SIGTERM) }
	r.cmd.WaitDelay = receiverGrace
	stdout, err := r.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if address, ok := strings.CutPrefix(lines.Text(), listeningPrefix); ok {
			r.address = address
			return r, nil
		}
	}
	return nil, cmp.Or(r.wait(), errors.New("the receiver ended without listening"))
}

func (r *receiverProcess) wait() error {
	if err := r.cmd.Wait(); err != nil {
		return fmt.Errorf("the receiver failed (%w): %s", err, strings.TrimSpace(r.stderr.String()))
	}
	return nil
}
