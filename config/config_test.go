package config_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
)

func TestEveryFieldHasOneKeyInEveryFormat(t *testing.T) {
	for field, value := range reflect.ValueOf(full()).Fields() {
		require.False(t, value.IsZero(), "the tests' sample must set %s", field.Name)
		key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		require.Contains(t, "\n"+full().TOML(), "\n"+key+" = ")
		require.Equal(t, key+",omitempty", field.Tag.Get("json"))
		require.Equal(t, key+",omitempty", field.Tag.Get("yaml"))
	}
}

func TestWithDefaultsSharesNoMemory(t *testing.T) {
	original := full()
	derived := original.WithDefaults()
	require.Equal(t, original, derived)
	derived.Providers[0], derived.Interfaces[0], *derived.QuiesceWrites = config.SHM, "lo", true
	require.Equal(t, full(), original)
}

func TestValidateNamesEachBadField(t *testing.T) {
	require.NoError(t, config.Config{}.Validate())
	require.NoError(t, full().Validate())
	err := config.Config{
		Providers: []config.Provider{""}, Endpoint: 7, Interfaces: []string{""}, Bind: "eth0",
		MaxInFlight: -1, CRCPoolThreads: 1 << 20, ProgressDeadline: 1000, PeerTimeout: -1, LivenessProbe: 1 << 62,
	}.Validate()
	require.Error(t, err)
	var keys []string
	for line := range strings.Lines(err.Error()) {
		key, _, _ := strings.Cut(line, ":")
		keys = append(keys, key)
	}
	require.Equal(t, []string{
		"providers", "endpoint", "interfaces", "bind", "max_in_flight", "crc_pool_threads",
		"progress_deadline", "peer_timeout", "liveness_probe",
	}, keys)
}

func TestProvidersKnowWhatToAskLibfabricFor(t *testing.T) {
	for _, c := range []struct {
		provider           config.Provider
		text, name, fabric string
		mode               uint64
	}{
		{config.TCP, "tcp", "tcp", "", 0},
		{config.SHM, "shm", "shm", "", 0},
		{config.EFADirect, "efa-direct", "efa", "efa-direct", 1<<52 | 1<<56},
		{config.EFA, "efa", "efa", "efa", 0},
		{config.Verbs, "verbs", "verbs", "", 1 << 56},
		{config.Other("cxi"), "other:cxi", "cxi", "", 0},
		{config.Other("udp;ofi_rxd"), "other:udp;ofi_rxd", "udp;ofi_rxd", "", 0},
		{config.Other("efa"), "efa", "efa", "efa", 0},
	} {
		parsed, err := config.ParseProvider(c.text)
		require.NoError(t, err)
		require.Equal(t, c.provider, parsed)
		require.Equal(t, c.text, c.provider.String())
		require.Equal(t, c.name, c.provider.Name())
		require.Equal(t, c.fabric, c.provider.Fabric())
		require.Equal(t, c.mode, uint64(c.provider.Mode()), c.text)
	}
}

func TestBindGivesItsAddress(t *testing.T) {
	for bind, want := range map[config.Bind]string{
		"127.0.0.1": "127.0.0.1:0", "10.0.0.5:7000": "10.0.0.5:7000", "0.0.0.0": "0.0.0.0:0",
		"::1": "[::1]:0", "[::1]": "[::1]:0", "[::1]:7000": "[::1]:7000", "fd00::5:70": "[fd00::5:70]:0",
		"fe80::1%ib0": "[fe80::1%ib0]:0", "::ffff:10.0.0.5": "10.0.0.5:0",
	} {
		got, ok := bind.AddrPort()
		require.True(t, ok, bind)
		require.Equal(t, want, got.String())
	}
	for _, bind := range []config.Bind{"", " ", "lo", ":7000", "10.0.0.5:", "10.0.0", "10.0.0.0/24", "010.0.0.5"} {
		_, ok := bind.AddrPort()
		require.False(t, ok, bind)
	}
}
