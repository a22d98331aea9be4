package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Foreign returns the path of weft-foreign, the plain C RMA peer that
// tools/baseline/README.md describes. It builds the program if it is out of date.
func Foreign(t testing.TB) string {
	t.Helper()
	return program(t, "bin/weft-foreign")
}

// Baseline returns the path of weft-baseline, the plain C benchmark, as [Foreign] does.
func Baseline(t testing.TB) string {
	t.Helper()
	return program(t, "bin/weft-baseline")
}

func program(t testing.TB, target string) string {
	t.Helper()
	root := Root(t)
	for _, tool := range []string{"make", "cc"} {
		if _, err := exec.LookPath(tool); err != nil {
			Missing(t, "a C compiler and make; run tools/setup/deps.sh apt build-essential")
		}
	}
	run := func(name string, args ...string) error {
		cmd := exec.CommandContext(t.Context(), name, args...)
		// The flags of a make that is running the tests are not meant for this one.
		cmd.Dir, cmd.Env = root, append(os.Environ(), "MAKEFLAGS=")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
		}
		return nil
	}
	// Headers that cannot be fetched are a missing prerequisite; code that does not compile is a failure.
	if err := run("tools/setup/headers.sh", "libfabric-1.17"); err != nil {
		Missing(t, fmt.Sprintf("libfabric's headers: %v", err))
	}
	if err := run("make", target); err != nil {
		t.Fatalf("make %s: %v", target, err)
	}
	return filepath.Join(root, target)
}

// ForeignTargetBytes returns what `weft-foreign target` fills its memory with.
func ForeignTargetBytes(length int) []byte { return pattern(length, 0) }

// ForeignWriteBytes returns what `weft-foreign write` writes.
func ForeignWriteBytes(length int) []byte { return pattern(length, 100) }

func pattern(length, shift int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(1 + (i+shift)%251)
	}
	return data
}
