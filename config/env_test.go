package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

func TestEveryKeyHasAVariable(t *testing.T) {
	for name, text := range map[string]string{
		"WEFT_PROVIDERS": "verbs, efa-direct,other:cxi", "WEFT_ENDPOINT": `"RDM"`,
		"WEFT_INTERFACES": `["ib0", "rdmap16s27"]`, "WEFT_BIND": "[fd00::5]:7100\r",
		"WEFT_MAX_IN_FLIGHT": "2000", "WEFT_CRC_POOL_THREADS": "3",
		"WEFT_PROGRESS_DEADLINE": "2.25s", "WEFT_PEER_TIMEOUT": "90s",
		"WEFT_QUIESCE_WRITES": "0", "WEFT_LIVENESS_PROBE": "40ms",
		"WEFT_GPU_MEMORY": "CUDA", "WEFT_GPU_BOUNCE": "off", "WEFT_GPU_BOUNCE_MIB": "16",
	} {
		t.Setenv(name, text)
	}
	got, err := config.FromEnv()
	require.NoError(t, err)
	diff.Require(t, full(), got)
}

func TestVariablesOverrideTheFileAndLeaveTheRest(t *testing.T) {
	t.Setenv("WEFT_PROVIDERS", "shm")
	t.Setenv("WEFT_INTERFACES", "[]")
	t.Setenv("WEFT_QUIESCE_WRITES", "true")
	t.Setenv("WEFT_LIVENESS_PROBE", "0")
	t.Setenv("WEFT_BIND", "")
	want := full()
	want.Providers, want.Interfaces, want.QuiesceWrites, want.LivenessProbe = []config.Provider{config.SHM}, nil, new(true), 0

	got, err := load(t, "weft.toml", fullTOML)
	require.NoError(t, err)
	diff.Require(t, want, got)

	embedded := full()
	got, err = embedded.WithEnv()
	require.NoError(t, err)
	diff.Require(t, want, got)
	require.Equal(t, full(), embedded, "the receiver")
}

func TestOtherVariablesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"LIBFABRIC", "HEADERS", "CACHE", "SECRET", "CONFIG", "TEST_PROVIDERS", "EFAEMU_SEED", "BIN", "PORT", ""} {
		t.Setenv("WEFT_"+name, "anything")
	}
	got, err := config.FromEnv()
	require.NoError(t, err)
	diff.Require(t, config.Default(), got)
}

func TestBadVariablesAreNamed(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"WEFT_PROVIDER", "shm", "unknown variable; did you mean WEFT_PROVIDERS?"},
		{"WEFT_MAX_INFLIGHT", "8", "unknown variable; did you mean WEFT_MAX_IN_FLIGHT?"},
		{"WEFT_bind", "::1", "unknown variable; did you mean WEFT_BIND?"},
		{"WEFT_MAX_IN_FLIGHT", "0", "0 is out of range"},
		{"WEFT_PEER_TIMEOUT", "5", "5 has no unit"},
		{"WEFT_PROVIDERS", "tcp,smh", `unknown provider "smh"; did you mean "shm"?`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.name, c.text)
			_, err := config.FromEnv()
			require.ErrorContains(t, err, c.name+": "+c.want)
		})
	}
}
