package main

import (
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
)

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
