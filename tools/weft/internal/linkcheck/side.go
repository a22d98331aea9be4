package linkcheck

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
)

// stepLimit only tells a hang from a slow step.
const stepLimit = 30 * time.Second

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no end within %v", limit))
}

// Host is what each side tells the other of itself.
type Host struct {
	// Findings is its own checkup, as printed.
	Findings string `json:"findings"`
	// Choices is what its configuration selects.
	Choices []provider.Choice `json:"choices"`
}

// choice returns the devices that a dialled peer gets on a provider.
func (h *Host) choice(p config.Provider) (provider.Choice, bool) {
	if i := slices.IndexFunc(h.Choices, func(c provider.Choice) bool { return c.Provider == p && len(c.Devices) > 0 }); i >= 0 {
		return h.Choices[i], true
	}
	return provider.Choice{}, false
}

// Side is one host's part.
type Side struct {
	Host   Host
	Config config.Config
	// Credentials guard every connection.
	Credentials []sdk.ConnOption
	Report      *checkup.Report
	Log         *slog.Logger
}

// OpenControl opens the node that carries the conversation. It offers the configured providers
// after tcp, for a host whose libfabric hides tcp, unless one of them fails to open.
func (s *Side) OpenControl(ctx context.Context) (*sdk.Node, error) {
	cfg := config.Config{Providers: []config.Provider{config.TCP}, PeerTimeout: config.Duration(stepLimit)}
	if bind, ok := s.Config.Bind.AddrPort(); ok {
		cfg.Bind = config.Bind(bind.Addr().String()) // The port is for the nodes under test.
	}
	wide := cfg
	for _, p := range s.Config.Providers {
		if p != config.TCP && p != config.SHM {
			wide.Providers = append(wide.Providers, p)
		}
	}
	if node, err := sdk.Open(ctx, wide, sdk.WithLogger(s.Log)); err == nil {
		return node, nil
	}
	return sdk.Open(ctx, cfg, sdk.WithLogger(s.Log))
}

func (s *Side) introduce(other *Host, peer *sdk.Peer) {
	s.Report.Section(fmt.Sprintf("The other host, %v", peer.RemoteAddr()))
	s.Report.Quote(other.Findings)
	s.Report.Section("Between them, from the host with --to")
}
