package efaemu

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/tools/rig"
)

const rerunVariable = "WEFT_EFAEMU_TEST"

// Rerun runs the calling test or subtest again in a new process, on a new
// network, since the device has to be there when a process starts. In that
// process it returns the network. In the original it takes over the result, and
// returns nil:
//
//	network := efaemu.Rerun(t, efaemu.Options{Devices: 2})
//	if network == nil {
//		return
//	}
//
// Where the emulation is unavailable the test is skipped, or fails if CI=true.
// A subtest of a test that called Rerun must not call it again.
func Rerun(t *testing.T, o Options) *Network {
	t.Helper()
	switch outer := os.Getenv(rerunVariable); {
	case outer == t.Name():
		return Current()
	case strings.HasPrefix(t.Name(), outer+"/"):
		t.Fatalf("efaemu: %s has called Rerun already", outer)
	}
	network, env := Start(t, o)
	cmd := rig.Again(t.Context(), t, append(env, rerunVariable+"="+t.Name()), rerunFlags(t)...)
	output, err := cmd.CombinedOutput()
	reported := func(result string) bool { return bytes.Contains(output, []byte("--- "+result+": "+t.Name()+" (")) }
	switch {
	case err == nil && reported("SKIP"):
		t.Skipf("on the emulated device:\n%s", output)
	case err == nil && reported("PASS"):
		t.Logf("on the emulated device:\n%s", output)
	default:
		total, _ := network.Total()
		t.Fatalf("on the emulated device, with %+v: %v\n%s\ncounters: %+v", o, cmd.ProcessState, output, total)
	}
	return nil
}

// Start makes a network that lasts as long as the test. It also returns the
// result of [Network.Env], for the test's child processes. Where the emulation
// is unavailable the test is skipped, or fails if CI=true.
func Start(t testing.TB, o Options) (*Network, []string) {
	t.Helper()
	network := &Network{t.TempDir()}
	env, err := network.Env(o)
	if errors.Is(err, ErrUnavailable) {
		rig.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	return network, env
}

func rerunFlags(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	flags := []string{"-test.v", "-test.run=" + strings.Join(levels, "/"), fmt.Sprintf("-test.short=%t", testing.Short())}
	if deadline, ok := t.Deadline(); ok {
		// The child times out first, so that a hang is reported with its stacks.
		flags = append(flags, fmt.Sprintf("-test.timeout=%v", max(time.Until(deadline)*9/10, time.Millisecond)))
	}
	for _, name := range []string{"test.gocoverdir", "test.skip"} {
		if f := flag.Lookup(name); f != nil && f.Value.String() != "" {
			flags = append(flags, "-"+name+"="+f.Value.String())
		}
	}
	return flags
}
