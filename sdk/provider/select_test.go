package provider_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

var absent = config.Other("nonesuch")

func listing(providers ...config.Provider) config.Config { return config.Config{Providers: providers} }

func choices(t *testing.T, cfg config.Config) (names []string) {
	t.Helper()
	s, err := provider.Select(cfg)
	require.NoError(t, err)
	for _, c := range s.Choices {
		names = append(names, c.Provider.String()+"/"+c.Endpoint.String())
	}
	return names
}

func TestDiscoverDescribesEachDevice(t *testing.T) {
	for _, row := range []struct {
		provider    config.Provider
		asked, want config.Endpoint
	}{
		{config.TCP, config.EndpointAuto, config.EndpointMsg},
		{config.TCP, config.EndpointRDM, config.EndpointRDM},
		{config.SHM, config.EndpointAuto, config.EndpointRDM},
	} {
		devices, err := provider.Discover(row.provider, row.asked)
		require.NoError(t, err)
		var addresses []string
		for _, d := range devices {
			assert.Equal(t, row.provider, d.Provider)
			assert.Equal(t, row.want, d.Endpoint)
			assert.Regexp(t, "^"+row.provider.Name(), d.Layers)
			assert.Positive(t, min(d.MaxTransfer, d.InjectSize, d.TransmitDepth, d.ReceiveDepth))
			assert.False(t, d.Atomics)
			assert.False(t, d.PinsMemory)
			addresses = append(addresses, d.Interface+" "+d.Addr.String()+" "+d.Subnet.String())
		}
		if row.provider == config.TCP {
			assert.Contains(t, addresses, "lo 127.0.0.1 127.0.0.0/8")
		} else {
			assert.Len(t, devices, 1)
		}
	}
}

func TestDiscoverSaysWhichNeedWasRefused(t *testing.T) {
	_, err := provider.Discover(absent, config.EndpointAuto)
	assert.ErrorContains(t, err, `no provider "nonesuch"`)
	assert.ErrorIs(t, err, sys.FI_ENODATA)
	_, err = provider.Discover(config.SHM, config.EndpointMsg)
	assert.ErrorContains(t, err, "no FI_EP_MSG endpoint")
}

func TestSelectKeepsTheOrderOfPreference(t *testing.T) {
	assert.Equal(t, []string{"tcp/msg", "tcp/rdm"}, choices(t, config.Config{}))
	assert.Equal(t, []string{"shm/rdm", "tcp/msg", "tcp/rdm"}, choices(t, listing(config.SHM, absent, config.TCP)))
	cfg := listing(config.SHM, config.TCP)
	cfg.Endpoint = config.EndpointMsg
	assert.Equal(t, []string{"tcp/msg"}, choices(t, cfg))
}

func TestSelectSaysWhyEachProviderWasRejected(t *testing.T) {
	cfg := listing(absent, config.SHM)
	cfg.Endpoint = config.EndpointMsg
	s, err := provider.Select(cfg)
	var why *provider.Error
	require.ErrorAs(t, err, &why)
	assert.Equal(t, why.Rejected, s.Rejected)
	assert.Empty(t, s.Choices)
	assert.Regexp(t, `other:nonesuch: .*no provider.*; shm: .*FI_EP_MSG`, err.Error())
	assert.ErrorIs(t, err, sys.FI_ENODATA)

	_, err = provider.Select(config.Config{MaxInFlight: -1})
	assert.ErrorAs(t, err, new(*config.Error))
}

func TestTCPOpensOnDemandUnlessBindOrInterfacesChoose(t *testing.T) {
	s, err := provider.Select(config.Config{})
	require.NoError(t, err)
	assert.True(t, s.Choices[0].OnDemand)
	assert.Equal(t, "lo", s.Choices[0].DeviceAt(netip.MustParseAddr("127.0.0.1")).Name)

	for want, cfg := range map[string]config.Config{"127.0.0.1": {Interfaces: []string{"lo"}}, "127.0.0.9": {Bind: "127.0.0.9:7000"}} {
		s, err := provider.Select(cfg)
		require.NoError(t, err)
		for _, c := range s.Choices {
			assert.False(t, c.OnDemand)
			require.Len(t, c.Devices, 1)
			assert.Equal(t, "lo", c.Devices[0].Name)
			assert.Equal(t, want, c.Devices[0].Addr.String())
		}
	}
}

func TestAnUnknownInterfaceOrAddressListsThoseThatExist(t *testing.T) {
	for want, cfg := range map[string]config.Config{
		`"eth9".*"lo"`:            {Interfaces: []string{"eth9"}},
		`no "eth9".*"lo"`:         {Interfaces: []string{"lo", "eth9"}},
		`203.0.113.77.*127.0.0.1`: {Bind: "203.0.113.77"},
	} {
		_, err := provider.Select(cfg)
		require.Error(t, err)
		assert.Regexp(t, want, err.Error())
	}
}

func TestEachEFAFabricIsPinnedAndANICNamesItsDomain(t *testing.T) {
	if efaemu.Rerun(t, efaemu.Options{Devices: 2, NeedsRxCQData: true}) == nil {
		return
	}
	cfg := listing(config.EFADirect, config.EFA)
	for want, interfaces := range map[int][]string{2: nil, 1: {"rdmap16s27"}} {
		cfg.Interfaces = interfaces
		s, err := provider.Select(cfg)
		require.NoError(t, err)
		require.Len(t, s.Choices, 2)
		for i, c := range s.Choices {
			require.Len(t, c.Devices, want)
			assert.Equal(t, "rdmap16s27-rdm", c.Devices[0].Name)
			assert.Equal(t, []string{"efa-direct", "efa"}[i], c.Devices[0].Fabric)
			assert.True(t, c.Devices[0].PinsMemory)
		}
	}
}
