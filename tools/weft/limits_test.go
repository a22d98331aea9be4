//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
)

// Variables by which a test lowers a limit of the command's process.
const (
	fileSizeLimit     = "TEST_RLIMIT_FSIZE"
	lockedMemoryLimit = "TEST_RLIMIT_MEMLOCK"
	userID            = "TEST_UID"
)

func applyLimits() error {
	for name, resource := range map[string]int{fileSizeLimit: unix.RLIMIT_FSIZE, lockedMemoryLimit: unix.RLIMIT_MEMLOCK} {
		if limit, err := strconv.ParseUint(os.Getenv(name), 10, 64); err == nil {
			if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if id, err := strconv.Atoi(os.Getenv(userID)); err == nil {
		// The library may lie where only root can read.
		return errors.Join(sys.Load(), unix.Setuid(id))
	}
	return nil
}

// boundedContext only tells a hang from a loaded machine.
func boundedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}
