//go:build linux

package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// outages take a site's link away, and return what brings it back.
var outages = map[string]func(site) (heal func()){
	"link down": func(s site) func() { s.inWest.Down(); return s.inWest.Up },
	"silent": func(s site) func() {
		s.inWest.Lose(100)
		s.inEast.Lose(100)
		return func() { s.inWest.Lose(0); s.inEast.Lose(0) }
	},
}

// weather runs faults, each for as long as no peer may be lost to, on idle peers and
// beside transfers. It returns the time from the last one's end until all had answered.
func weather(t testing.TB, w way, timeout time.Duration, peers int, faults ...func(site, *child) (heal func())) time.Duration {
	s, cfg := newSite(t).shaped(100*rig.Mbit), w.plain(timeout)
	owner := s.owner(cfg, mib)
	busy, crowd := s.clients(w, cfg, owner, 2), spawnAt(t, cfg, "127.0.0.1:0", rig.In(s.west))
	crowd.must(order{Verb: doCrowd, To: &owner.contact, Count: peers})
	// The peers' heartbeats are half-way to their next by the time of the fault.
	startAll(busy[:1], load{Lanes: 1, Size: mib, For: timeout})
	startAll(busy[1:], load{Write: true, Lanes: 1, Size: mib, For: timeout})
	var healed time.Time
	for _, fault := range faults {
		time.Sleep(timeout * 3 / 10)
		end := time.After(timeout * 3 / 4)
		heal := fault(s, owner)
		<-end
		heal()
		healed = time.Now()
	}
	crowd.must(order{Verb: doEcho})
	took := time.Since(healed)
	finishAll(t, owner, busy)
	require.Zero(t, crowd.must(order{Verb: doStats}).Stats.PeersLost)
	return took
}

func outage(name string) func(site, *child) func() {
	return func(s site, _ *child) func() { return outages[name](s) }
}

func pause(_ site, owner *child) func() { owner.Suspend(); return owner.Resume }

// usual is the default peer_timeout, or more on a loaded machine.
func usual() time.Duration { return brief() + 2*time.Second }

func TestAnOutageShorterThanTheTimeoutLosesNoOne(t *testing.T) {
	t.Parallel()
	for name := range outages {
		t.Run(name, func(t *testing.T) {
			each(t, []way{addedAuto, addedRDM}, func(t *testing.T, w way) { weather(t, w, usual(), 20, outage(name)) })
		})
	}
}

// TCP's retransmissions all miss the gap between the two.
func TestTwoOutagesInARowLoseNoOne(t *testing.T) {
	t.Parallel()
	weather(t, dialledMsg, usual(), 20, outage("silent"), outage("silent"))
}

// From 512 peers on, a node beats more slowly.
func TestAPauseOrAnOutageLosesNoOneAmongManyPeers(t *testing.T) {
	t.Parallel()
	weather(t, dialledMsg, usual(), 520, pause, outage("silent"))
}

// The kernel asks for a neighbour three times, a second apart. If the link comes back after
// the third, it still fails every connection that then waits for that neighbour.
func TestConnectingWorksAsSoonAsALinkIsBack(t *testing.T) {
	each(t, defaultWays, func(t *testing.T, w way) {
		s, cfg := newSite(t), w.plain(0)
		owner := s.owner(cfg, mib)
		early, late := spawnAt(t, cfg, "127.0.0.1:0", rig.In(s.west)), spawnAt(t, cfg, "127.0.0.1:0", rig.In(s.west))
		s.east.IP("link", "set", s.inEast.Name, "arp", "off")
		early.Tell(order{Verb: doReach, Way: w, To: &owner.contact})
		time.Sleep(2400 * time.Millisecond)
		s.east.IP("link", "set", s.inEast.Name, "arp", "on")
		late.must(order{Verb: doReach, Way: w, To: &owner.contact})
	})
}

// libfabric 1.17 would free that read's record twice, and then give it to two operations at once.
func TestAPeerLostInTheMiddleOfAReadHarmsNoLaterOne(t *testing.T) {
	t.Parallel()
	s, cfg := newSite(t).shaped(4*rig.Mbit), dialledMsg.plain(brief()/2)
	s.east.IP("link", "set", s.inEast.Name, "gso_max_segs", "1") // or veth delivers each answer whole
	owner := s.owner(cfg, mib)
	client := s.clients(dialledMsg, cfg, owner, 1)[0]
	for range 3 {
		client.Tell(order{Verb: doLoad, Load: load{Lanes: 4, Size: mib, For: time.Minute}})
		time.Sleep(300 * time.Millisecond)
		heal := outages["silent"](s)
		require.True(t, client.Hear().Lost)
		heal()
		client.must(order{Verb: doReach, Way: dialledMsg, To: &owner.contact})
		for _, write := range []bool{false, true} {
			client.must(order{Verb: doLoad, Load: load{Write: write, Lanes: 8, Size: 4 << 10}})
		}
	}
}

func TestAPeerThatWasGivenUpIsToldSo(t *testing.T) {
	each(t, defaultWays, func(t *testing.T, w way) {
		node, sleeper := open(t, w.config(brief())), spawn(t, w.config(never))
		sleeper.connect(w, serve(t, node, w.config(0)).contact)
		sleeper.Suspend()
		requirePeers(t, node, 0)
		await(t, "a moment to pass", within(t, moment).Done())
		sleeper.Resume()
		require.Contains(t, sleeper.Ask(order{Verb: doDone}).Err, "it gave this node up")
	})
}

func TestAConnectionThatEndsIsNotCalledADeath(t *testing.T) {
	t.Parallel()
	s := newScene(t, dialledMsg, dialledMsg.config(never))
	s.victim.Kill()
	requireLost(t, s.client.Peer)
	require.EqualError(t, s.client.Err(), "peer lost: its connection ended with no goodbye")
}

// A message that is not acknowledged soon has the sender try the peer's port.
func TestAFirewallThatRefusesNewConnectionsLosesNoOne(t *testing.T) {
	t.Parallel()
	s, cfg := newSite(t), greetedRDM.plain(never)
	owner := s.owner(cfg, windowSize)
	sender := s.clients(greetedRDM, cfg, owner, 1)[0]
	s.east.Filter(`table inet wall { chain in { type filter hook input priority 0; tcp flags syn counter reject with tcp reset; }; }`)
	owner.Suspend()
	sender.Tell(order{Verb: doExercise})
	time.Sleep(2 * time.Second)
	owner.Resume()
	require.Empty(t, sender.Hear().Err)
}

func TestAPeerWhoseFabricIsCutOffIsLostThoughItsProcessAnswers(t *testing.T) {
	t.Parallel()
	s, cfg := newSite(t), dialledMsg.plain(brief()/2)
	cfg.Bind = "0.0.0.0:7001"
	owner := s.owner(cfg, mib)
	cfg.Bind = ""
	client := s.clients(dialledMsg, cfg, owner, 1)[0]
	s.east.Filter(`table inet wall { chain in { type filter hook input priority 0; tcp dport 7001 drop; }; }`)
	a := client.Ask(order{Verb: doLoad, Load: load{Lanes: 1, Size: mib}})
	require.True(t, a.Lost, a.Err)
	require.Regexp(t, `over tcp for .*; is the fabric's traffic blocked\?|it gave this node up`, a.Err)
}

// BenchmarkOutage gives how long after an outage of three quarters of the default
// peer_timeout the last of 20 peers has answered. TCP's backoff decides that.
func BenchmarkOutage(b *testing.B) {
	for name := range outages {
		b.Run(name, func(b *testing.B) {
			var took time.Duration
			for b.Loop() {
				took = weather(b, dialledMsg, 5*time.Second, 20, outage(name))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took.Seconds(), "resumed-s")
		})
	}
}
