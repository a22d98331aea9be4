package otelweft

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weft-fabric/weft/sdk"
)

// A healthy node on tcp leaves all of these at zero, so a scrape cannot tell them apart.
func TestFaultsAndPinnedMemoryComeFromTheRightFields(t *testing.T) {
	pins := sdk.DeviceStats{Pinned: 100}
	stats := sdk.Stats{Retries: 1, Resends: 2, Reroutes: 3, Dropped: 4, LinksLost: 5, RegisteredBytes: 100, Devices: []sdk.DeviceStats{pins, {}, pins}}
	stats.Undelivered, stats.Discarded, stats.QuarantinedBytes, stats.Served = 6, 7, 8, sdk.Served{Read: 9, Written: 10}
	peer := sdk.PeerStats{Read: sdk.OpStats{Count: 23, Errors: 11, Bytes: 13}, Served: sdk.Served{Read: 14, Written: 15}, Held: 16, Windows: 17}
	got := make(map[string]int64)
	for _, s := range statistics {
		s.read(&snapshot{stats, []peerSnapshot{{"a", peer}, {name: "idle"}}}, func(value int64, attributes ...attribute.KeyValue) {
			name := s.name
			for _, a := range attributes {
				name += " " + a.Value.AsString()
			}
			if value != 0 {
				got[name] = value
			}
		})
	}
	assert.Equal(t, map[string]int64{
		"weft.retries post": 1, "weft.retries packet": 2, "weft.retries rma": 3, "weft.packets.dropped": 4, "weft.links.lost": 5,
		"weft.peers.undelivered": 6, "weft.messages.discarded": 7, "weft.memory.registered": 100, "weft.memory.pinned": 200,
		"weft.memory.quarantined": 8, "weft.served read": 9, "weft.served write": 10,
		"weft.peer.operations read error a": 11, "weft.peer.operations read ok a": 12, "weft.peer.io read a": 13,
		"weft.peer.served read a": 14, "weft.peer.served write a": 15, "weft.peer.messages.held a": 16, "weft.peer.windows a": 17,
	}, got)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/observability.md")
	require.NoError(t, err)
	for _, s := range statistics {
		assert.Contains(t, string(manual), "`"+s.name+"`")
	}
}
