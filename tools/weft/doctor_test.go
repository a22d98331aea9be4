//go:build linux && cgo

package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestDoctorExplainsAndGivesTheFix(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env  []string
		efa  *efaemu.Options
		code int
		want []string
	}{
		"a fallback": {env: []string{"WEFT_PROVIDERS=other:absent,shm,tcp"}, want: []string{
			`warn +other:absent +not usable: .*hint fabric_attr.prov_name.*\n +fix: `,
			`ok +transfer .* over shm`, `ok +transfer .* over tcp`, "works here, but see the warnings"}},
		"no library": {env: []string{"WEFT_LIBFABRIC=/absent.so"}, code: exitFailure, want: []string{
			`FAIL +libfabric .*/absent.so.*\n +fix: install libfabric`}},
		"a bad value": {env: []string{"WEFT_ENDPOINT=dgram"}, code: exitFailure, want: []string{`FAIL +config +WEFT_ENDPOINT`}},
		"a refused hint": {env: []string{"WEFT_PROVIDERS=shm", "WEFT_ENDPOINT=msg"}, code: exitFailure, want: []string{
			`FAIL +shm .*FI_EP_MSG.*\n +fix: set endpoint = "auto"`}},
		"an absent interface": {env: []string{"WEFT_INTERFACES=eth99"}, code: exitFailure, want: []string{
			`FAIL +tcp .*eth99.*"lo".*\n +fix: correct or remove bind and interfaces`}},
		"a hidden provider":        {env: []string{"FI_PROVIDER=shm"}, code: exitFailure, want: []string{`fix: unset FI_PROVIDER`}},
		"no room for the transfer": {env: []string{"TMPDIR=/absent"}, code: exitFailure, want: []string{`FAIL +transfer +tcp: .*/absent`}},
		"emulated EFA": {env: []string{"WEFT_PROVIDERS=efa-direct"}, efa: &efaemu.Options{Devices: 2}, want: []string{
			`ok +efa-direct +usable .*rdmap16s27-rdm, rdmap17s27-rdm`, `ok +transfer .* over efa-direct`}},
		"emulated EFA that may not be opened": {env: []string{"WEFT_PROVIDERS=efa-direct"}, efa: &efaemu.Options{Denied: []int{0}},
			code: exitFailure, want: []string{`FAIL +efa-direct +not usable.*\n +fix: `}},
		"emulated EFA with little locked memory": {env: []string{"WEFT_PROVIDERS=efa-direct", lockedMemoryLimit + "=65536"},
			efa: &efaemu.Options{LimitLockedMemory: true}, code: exitFailure, want: []string{`FAIL +transfer .*64 KiB.*ulimit -l`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.efa != nil {
				_, env := efaemu.Start(t, *c.efa)
				c.env = append(c.env, env...)
			}
			got := runWeft(t, c.env, "doctor")
			assert.Equal(t, c.code, got.code, "%s%s", got.stdout, got.stderr)
			for _, want := range c.want {
				assert.Regexp(t, want, got.stdout)
			}
		})
	}
}

// listing is the part of weft info's JSON that the tests read, spelled as a script would.
type listing struct {
	Library   struct{ Path, Version string }
	Providers []struct {
		Name, Reason string
		Devices      []struct {
			Name, Endpoint string
			Stack          []string
			MaxTransfer    int    `json:"max_transfer"`
			PCIAddress     string `json:"pci_address"`
			NUMANode       *int   `json:"numa_node"`
		}
	}
}

func listingOf(t *testing.T, env []string, args ...string) (l listing) {
	t.Helper()
	got := runWeft(t, env, append([]string{"info", "--json"}, args...)...)
	require.Zero(t, got.code, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &l))
	return l
}

func TestInfoListsTheLibraryAndEveryProvider(t *testing.T) {
	t.Parallel()
	l := listingOf(t, []string{"WEFT_PROVIDERS=other:absent"})
	assert.FileExists(t, l.Library.Path)
	assert.Regexp(t, `^\d+\.\d+$`, l.Library.Version)
	var names []string
	for _, p := range l.Providers {
		names = append(names, p.Name)
		assert.NotEqual(t, p.Reason == "", len(p.Devices) == 0, "%s has either devices or a reason", p.Name)
	}
	assert.Equal(t, []string{"tcp", "shm", "efa-direct", "efa", "verbs", "other:absent"}, names)

	text := runWeft(t, nil, "info").stdout
	assert.Contains(t, text, l.Library.Path)
	assert.Regexp(t, `msg +libfabric tcp > lo +127.0.0.1 +- +- `, text)

	got := runWeft(t, []string{"WEFT_LIBFABRIC=/absent.so"}, "info", "--json")
	assert.Equal(t, exitFailure, got.code)
	assert.Contains(t, got.stderr, sys.ErrNoLibrary.Error())
}

func TestInfoShowsTheStackOfAnEmulatedEFA(t *testing.T) {
	t.Parallel()
	_, env := efaemu.Start(t, efaemu.Options{MaxRMASize: 1 << 20})
	l := listingOf(t, env, "--provider", "efa-direct")
	require.Len(t, l.Providers, 1)
	require.Len(t, l.Providers[0].Devices, 1)
	device := l.Providers[0].Devices[0]
	assert.Equal(t, []string{"libfabric efa", "rdma-core efa", "rdmap16s27"}, device.Stack)
	assert.Equal(t, 1<<20, device.MaxTransfer)
	assert.Equal(t, "0000:10:1b.0", device.PCIAddress)
	assert.NotNil(t, device.NUMANode)
	assert.Equal(t, "2.6", l.Library.Version)
}
