// The conformance suite: what package sdk promises, checked on every provider
// and endpoint type.
//
//	WEFT_TEST_PROVIDERS  what to run on; the default is tcp/msg,tcp/rdm,shm
//	WEFT_TEST_BIND       the fabric's IP address; the default is 127.0.0.1
//	WEFT_TEST_FULL=1     larger counts and sizes, and the tests that mount a disk
//	-short               the subset for slow rigs, at smaller sizes
package sdk_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(childRoles)
	// Only tests that wait run in parallel, so more can than there are cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

var childRoles = rig.Roles{
	"owner":     playOwner,
	"contender": playContender,
	"signals":   playSignals,
	"limited":   playLimited,
}

// hangLimit only tells a hang from a loaded machine.
const hangLimit = 90 * time.Second

// fabric is a provider and an endpoint type, as WEFT_TEST_PROVIDERS spells them.
type fabric struct {
	provider config.Provider
	endpoint config.Endpoint
}

func parseFabric(text string) (f fabric, err error) {
	name, endpoint, _ := strings.Cut(text, "/")
	if f.provider, err = config.ParseProvider(name); err == nil {
		err = f.endpoint.UnmarshalText([]byte(cmp.Or(endpoint, "auto")))
	}
	return f, err
}

func (f fabric) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%v/%v", f.provider, f.endpoint), "/auto")
}

// config has timeouts that a loaded machine never reaches.
func (f fabric) config() config.Config {
	return config.Config{
		Providers: []config.Provider{f.provider}, Endpoint: f.endpoint,
		Bind:        config.Bind(cmp.Or(os.Getenv("WEFT_TEST_BIND"), "127.0.0.1")),
		PeerTimeout: config.Duration(20 * time.Second), ProgressDeadline: config.Duration(20 * time.Second),
	}
}

// dialled returns the endpoint type that dialled peers get.
func (f fabric) dialled() config.Endpoint {
	switch {
	case f.endpoint != config.EndpointAuto:
		return f.endpoint
	case f.provider == config.TCP || f.provider == config.Verbs:
		return config.EndpointMsg
	}
	return config.EndpointRDM
}

func (f fabric) takesForeignPeers() bool {
	return f.endpoint != config.EndpointMsg && f.provider != config.SHM
}

// another returns a provider that every host has, and that is not f's.
func (f fabric) another() config.Provider {
	if f.provider == config.TCP {
		return config.SHM
	}
	return config.TCP
}

// conform runs a test on every fabric, except under -short.
func conform(t *testing.T, test func(*trial)) {
	if testing.Short() {
		t.Skip("not in the short subset")
	}
	conformAlways(t, test)
}

// conformAlways runs a test on every fabric, also under -short.
func conformAlways(t *testing.T, test func(*trial)) {
	for text := range strings.SplitSeq(cmp.Or(os.Getenv("WEFT_TEST_PROVIDERS"), "tcp/msg,tcp/rdm,shm"), ",") {
		f, err := parseFabric(text)
		if err != nil {
			t.Fatalf("WEFT_TEST_PROVIDERS: %v", err)
		}
		t.Run(strings.ReplaceAll(f.String(), "/", "-"), func(t *testing.T) { test(newTrial(t, f)) })
	}
}

// conformWaiting is conform for a test that mostly waits, and looks at nothing that the whole
// process shares. Such tests run together, after the others.
func conformWaiting(t *testing.T, test func(*trial)) {
	t.Parallel()
	conform(t, test)
}

// scaled picks the value for -short, for an ordinary run, or for WEFT_TEST_FULL=1. A test that is
// repeated on a GPU gets the first, unless that is the zero of a test that -short leaves out.
func scaled[T any](short, usual, full T) T {
	switch repeated := prepareTrial != nil; {
	case testing.Short(), repeated && !reflect.ValueOf(short).IsZero():
		return short
	case os.Getenv("WEFT_TEST_FULL") == "1" && !repeated:
		return full
	}
	return usual
}
