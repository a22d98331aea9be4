package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/provider"
)

// receiverGrace is how long a receiver that was told to stop has before it is killed.
const receiverGrace = 10 * time.Second

// confined returns cfg for one provider, changed so that its traffic stays on
// this host. A provider with a loopback device gets that. Any other talks to
// its own devices.
func confined(cfg config.Config, p config.Provider) config.Config {
	cfg.Providers = []config.Provider{p}
	devices, _ := provider.Discover(p, cfg.Endpoint) // Opening the node reports why there are none.
	if p == config.TCP || slices.ContainsFunc(devices, func(d provider.Device) bool { return d.Addr.IsLoopback() }) {
		cfg.Bind, cfg.Interfaces = "127.0.0.1", nil
	} else if bind, ok := cfg.Bind.AddrPort(); ok {
		cfg.Bind = config.Bind(bind.Addr().String()) // Two processes cannot share a port.
	}
	return cfg
}

// transferOnThisHost sends a file of random bytes to a "weft recv" that it
// starts, compares the two files, and returns the outcome. cfg must be confined.
func transferOnThisHost(ctx context.Context, cfg config.Config, size int64, log *slog.Logger) (string, error) {
	dir, err := os.MkdirTemp("", "weft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	in, out, configFile := filepath.Join(dir, "in"), filepath.Join(dir, "out"), filepath.Join(dir, "weft.toml")
	if err := errors.Join(os.WriteFile(configFile, []byte(cfg.TOML()), 0o600), writeRandom(ctx, in, size)); err != nil {
		return "", err
	}

	secret := rand.Text()
	childCtx, stop := context.WithCancel(ctx)
	defer stop()
	receiver, err := startReceiver(childCtx, secret, "--config", configFile, "--listen", "127.0.0.1:0", out)
	if err != nil {
		return "", err
	}
	s := sending{config: cfg, log: log, to: receiver.address, options: []sdk.ConnOption{sdk.WithSecret([]byte(secret))}}
	summary, peer, err := s.send(ctx, in)
	if err != nil {
		stop()
	}
	if err := cmp.Or(err, receiver.wait()); err != nil {
		return "", err
	}

	want, errIn := digest(in)
	got, errOut := digest(out)
	if err := errors.Join(errIn, errOut); err != nil {
		return "", err
	}
	if !bytes.Equal(want, got) {
		return "", errors.New("the file that arrived differs from the one that was sent")
	}
	return outcome(summary, peer), nil
}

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

func writeRandom(ctx context.Context, path string, size int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // It never fails.
	random := mathrand.NewChaCha8(seed)
	for n := int64(0); size > 0 && err == nil; size -= n {
		n, err = io.CopyN(file, random, min(size, 16<<20))
		err = cmp.Or(err, ctx.Err())
	}
	return errors.Join(err, file.Close())
}

func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}
