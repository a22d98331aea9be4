package main

import (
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
	"path/filepath"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/internal/child"
)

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
	receiver, err := child.Start(childCtx, child.Command{
		Args: []string{"recv", "--config", configFile, "--listen", "127.0.0.1:0", out},
		// An empty variable leaves the file's value in force.
		Env: []string{secretVariable + "=" + secret, "WEFT_PROVIDERS=", "WEFT_BIND=", "WEFT_INTERFACES="},
	})
	if err != nil {
		return "", fmt.Errorf("the receiver did not start: %w", err)
	}
	s := sending{config: cfg, to: []string{receiver.Address}, dialer: dialer{log: log, options: []sdk.ConnOption{sdk.WithSecret([]byte(secret))}}}
	results, err := s.send(ctx, in)
	if err == nil {
		err = results[0].err
	}
	if err != nil {
		stop()
	}
	if exit := receiver.Wait(); err == nil && exit != nil {
		err = fmt.Errorf("the receiver failed: %w", exit)
	}
	if err != nil {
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
	return results[0].String(), nil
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
