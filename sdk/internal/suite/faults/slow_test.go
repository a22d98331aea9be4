//go:build linux

package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig"
)

const mib = 1 << 20

// site is two hosts and the link between them.
type site struct {
	t              testing.TB
	west, east     *rig.Namespace
	inWest, inEast rig.Interface
}

func newSite(t testing.TB) site {
	s := site{t: t, west: rig.NewNamespace(t), east: rig.NewNamespace(t)}
	s.inWest, s.inEast = rig.Connect(s.west, s.east, 1)
	return s
}

func (s site) shaped(rate rig.Rate) site {
	s.inWest.Shape(rate)
	s.inEast.Shape(rate)
	return s
}

// plain has no setting but those that tell the ways apart, and peer_timeout unless that is zero.
func (w way) plain(peerTimeout time.Duration) config.Config {
	cfg := config.Config{Providers: []config.Provider{w.Provider}, PeerTimeout: config.Duration(peerTimeout)}
	if w.shares() {
		cfg.Endpoint = w.Endpoint
	}
	return cfg
}

// owner starts a node in the east whose window is size bytes of floodByte.
func (s site) owner(cfg config.Config, size int) *child {
	c := spawnAt(s.t, cfg, s.inEast.Addr.String()+":0", rig.In(s.east))
	c.Token = c.must(order{Verb: doExpose, Count: size}).Token
	return c
}

// clients starts nodes in the west, each connected to the owner.
func (s site) clients(w way, cfg config.Config, owner *child, count int) []*child {
	clients := make([]*child, count)
	for i := range clients {
		clients[i] = spawnAt(s.t, cfg, "127.0.0.1:0", rig.In(s.west))
		clients[i].must(order{Verb: doReach, Way: w, To: &owner.contact})
	}
	return clients
}

func startAll(clients []*child, l load) {
	for _, c := range clients {
		c.Tell(order{Verb: doLoad, Load: l})
	}
}

// finishAll returns the bytes a second that the clients' loads moved together, and
// fails if anyone lost a peer.
func finishAll(t testing.TB, owner *child, clients []*child) float64 {
	t.Helper()
	var bytes int64
	var times []time.Time
	for _, c := range clients {
		a := c.Hear()
		require.Empty(t, a.Err)
		bytes, times = bytes+a.Toll.Bytes, append(times, a.Toll.Began, a.Toll.End)
	}
	for _, c := range append([]*child{owner}, clients...) {
		require.Zero(t, c.must(order{Verb: doStats}).Stats.PeersLost)
	}
	return float64(bytes) / slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare)).Seconds()
}

// Each load outlasts the silence after which a peer is lost.
func TestABusyPeerIsNotLost(t *testing.T) {
	type row struct {
		rate    rig.Rate
		clients int
		load    load
	}
	rows := map[string]row{
		"reads in a loop":  {100 * rig.Mbit, 1, load{Lanes: 4, Size: 16 * mib, For: 7 * time.Second}},
		"a write":          {10 * rig.Mbit, 1, load{Write: true, Lanes: 1, Size: 10 * mib}},
		"a crowd's writes": {2 * rig.Mbit, 8, load{Write: true, Lanes: 1, Size: mib / 4}},
	}
	ways := []way{addedAuto, greetedRDM}
	if full {
		rows["fast reads in a loop"] = row{2 * rig.Gbit, 1, load{Lanes: 4, Size: 16 * mib, For: 10 * time.Second}}
		rows["one long read"] = row{rig.Gbit, 1, load{Lanes: 1, Size: 1 << 30}}
		rows["a crowd's reads"] = row{2 * rig.Mbit, 16, load{Lanes: 1, Size: mib / 2}}
		ways = []way{dialledMsg, greetedRDM}
	}
	t.Parallel()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			each(t, ways, func(t *testing.T, w way) {
				s, cfg := newSite(t).shaped(r.rate), w.plain(0)
				owner := s.owner(cfg, r.load.Size)
				clients := s.clients(w, cfg, owner, r.clients)
				startAll(clients, r.load)
				finishAll(t, owner, clients)
			})
		})
	}
}

func TestALinkThatTurnsSlowOrLossyLosesNoOne(t *testing.T) {
	each(t, []way{dialledMsg}, func(t *testing.T, w way) {
		s, cfg := newSite(t).shaped(200*rig.Mbit), w.plain(0)
		owner := s.owner(cfg, mib)
		clients := s.clients(w, cfg, owner, 2)
		startAll(clients[:1], load{Lanes: 1, Size: mib, For: 8 * time.Second})
		startAll(clients[1:], load{Write: true, Lanes: 1, Size: mib, For: 8 * time.Second})
		time.Sleep(time.Second)
		s.shaped(4 * rig.Mbit)
		s.inWest.Lose(3)
		s.inEast.Lose(3)
		finishAll(t, owner, clients)
	})
}

// The target's provider sits in each page fault, and can send no heartbeat meanwhile.
func TestATargetThatIsSlowToTouchItsPagesIsNotLost(t *testing.T) {
	each(t, []way{dialledMsg, greetedRDM, dialledSHM}, func(t *testing.T, w way) {
		const size, pages = mib, mib >> 12
		timeout := brief()
		cfg := w.config(timeout)
		cfg.ProgressDeadline = 0
		owner, writer := spawn(t, cfg), spawn(t, cfg)
		owner.Token = owner.exposeSlow(size, 5*timeout/2/pages)
		writer.must(order{Verb: doReach, Way: w, To: &owner.contact})
		startAll([]*child{writer}, load{Write: true, Lanes: 1, Size: size})
		finishAll(t, owner, []*child{writer})
	})
}

// BenchmarkShapedLinks gives the share of a link's rate that four clients of one owner
// reach with no setting. The headers of Ethernet, IP and TCP take 0.044 of it.
func BenchmarkShapedLinks(b *testing.B) {
	measure := func(name string, rate rig.Rate, loss float64, write bool) {
		b.Run(fmt.Sprintf("%s/write=%v", name, write), func(b *testing.B) {
			s, cfg := newSite(b).shaped(rate), dialledMsg.plain(0)
			if loss > 0 {
				s.inWest.Lose(loss)
				s.inEast.Lose(loss)
			}
			l := load{Write: write, Lanes: 1, Size: min(max(int(rate.Bytes())/16, 128<<10), 16*mib), For: 4 * time.Second}
			if rate < 10*rig.Mbit {
				l.For *= 5 // the last client's last retransmission would weigh too much
			}
			owner := s.owner(cfg, l.Size)
			clients := s.clients(dialledMsg, cfg, owner, 4)
			var share float64
			for b.Loop() {
				startAll(clients, l)
				share = finishAll(b, owner, clients) / rate.Bytes()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(share, "of-link")
		})
	}
	for _, write := range []bool{false, true} {
		for _, rate := range []rig.Rate{2 * rig.Mbit, 100 * rig.Mbit, rig.Gbit, 5 * rig.Gbit} {
			measure(rate.String(), rate, 0, write)
		}
		measure("100Mbit-1%-loss", 100*rig.Mbit, 1, write)
	}
}

// BenchmarkRoundTripBesideTransfers gives the time of a small message and its answer,
// on loopback, while the same two nodes have four transfers of 64 MiB under way.
func BenchmarkRoundTripBesideTransfers(b *testing.B) {
	for _, write := range []bool{false, true} {
		b.Run(fmt.Sprint("write=", write), func(b *testing.B) {
			cfg := dialledMsg.config(0)
			owner, client := spawn(b, cfg), spawn(b, cfg)
			owner.Token = owner.must(order{Verb: doExpose, Count: 64 * mib}).Token
			client.must(order{Verb: doReach, Way: dialledMsg, To: &owner.contact})
			var t toll
			for b.Loop() {
				t = client.must(order{Verb: doLoad, Load: load{Write: write, Lanes: 4, Size: 64 * mib, For: 4 * time.Second, Echo: true}}).Toll
			}
			b.ReportMetric(0, "ns/op")
			for name, share := range map[string]int{"median-ms": 50, "p90-ms": 90, "p99-ms": 99} {
				b.ReportMetric(t.Trips[len(t.Trips)*share/100].Seconds()*1000, name)
			}
			b.ReportMetric(float64(t.Bytes)/1e9/t.End.Sub(t.Began).Seconds(), "GB/s")
		})
	}
}
