//go:build linux

package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// gather has count peers dial a hub, from a few processes with one node each.
// On RDM the peers of one process share a socket, so the provider has less to do
// than with a process for each; the SDK has the same.
func gather(t testing.TB, hub *child, w way, peerTimeout time.Duration, processes, count int) []*child {
	t.Helper()
	crowd := make([]*child, processes)
	for i := range crowd {
		crowd[i] = spawn(t, w.config(peerTimeout))
		crowd[i].Tell(order{Verb: doCrowd, To: &hub.contact, Count: count / processes})
	}
	for _, c := range crowd {
		require.Empty(t, c.Hear().Err)
	}
	return crowd
}

func TestOneNodeHoldsAThousandPeers(t *testing.T) {
	// Not beside the other tests, whose short timeouts it could starve.
	for _, w := range withSHM(dialledWays) {
		t.Run(w.String(), func(t *testing.T) {
			hub := spawn(t, w.config(never))
			before := hub.measure()
			crowd := gather(t, hub, w, never, 2, 1000)
			require.NoError(t, hub.measure().hasPeers(1000))

			crowd[0].Kill()
			crowd[1].must(order{Verb: doEcho})
			eventually(t, func() error { return hub.measure().hasPeers(500) })
			crowd[1].must(order{Verb: doEcho})

			require.NoError(t, crowd[1].Wait())
			hub.requireBackTo(before)
			eventually(t, func() error {
				// A receive ring is 64 KiB for each peer, and one slab of each kind is kept.
				if kept := hub.must(order{Verb: doStats}).Stats.RegisteredBytes - windowSize; kept > 8<<20 {
					return fmt.Errorf("%d bytes of buffers are still registered", kept)
				}
				return nil
			})
		})
	}
}

// BenchmarkIdlePeers gives what idle peers cost the node that holds them, with
// the default peer_timeout. Memory is what it holds beyond a node with none.
func BenchmarkIdlePeers(b *testing.B) {
	const peerTimeout, watch = 5 * time.Second, 20 * time.Second // a whole number of heartbeats
	for _, w := range dialledWays {
		for _, peers := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%v/%d", w, peers), func(b *testing.B) {
				hub := spawn(b, w.config(peerTimeout))
				alone := hub.measure()
				gather(b, hub, w, peerTimeout, 10, peers)
				hub.measure() // so that the set-up's garbage is not collected on the clock

				began, first := time.Now(), hub.must(order{Verb: doClock}).Usage.CPU
				for b.Loop() {
					time.Sleep(watch)
				}
				used := hub.must(order{Verb: doClock}).Usage.CPU - first
				share := used.Seconds() / time.Since(began).Seconds()
				crowded := hub.measure()
				require.NoError(b, crowded.hasPeers(peers))

				b.ReportMetric(0, "ns/op")
				b.ReportMetric(100*share, "%core")
				b.ReportMetric(float64(crowded.Own-alone.Own)/1024/float64(peers), "sdk-KiB/peer")
				b.ReportMetric(float64(crowded.Resident-alone.Resident)/1024/float64(peers), "resident-KiB/peer")
			})
		}
	}
}

// BenchmarkDetection gives the time from a signal to the closing of Peer.Done,
// with the default peer_timeout.
func BenchmarkDetection(b *testing.B) {
	faults := []struct {
		name   string
		strike func(*child)
	}{
		{"killed", func(c *child) { c.Kill() }},
		{"silent", func(c *child) { c.Suspend() }},
	}
	for _, w := range tcpWays {
		for _, fault := range faults {
			b.Run(w.String()+"/"+fault.name, func(b *testing.B) {
				cfg := w.config(0)
				node := open(b, cfg)
				var took []time.Duration
				for b.Loop() {
					victim := spawn(b, cfg)
					peer := w.connect(b, node, victim.contact)
					noticed := make(chan time.Time, 1)
					go func() { <-peer.Done(); noticed <- time.Now() }()
					struck := time.Now()
					fault.strike(victim)
					took = append(took, await(b, "Done to close", noticed).Sub(struck))
					victim.Kill()
				}
				slices.Sort(took)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
				b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
			})
		}
	}
}

// With many peers, a node looks at the idle ones only now and then.
func TestSilenceIsNoticedInACrowd(t *testing.T) {
	timeout := 2 * brief()
	hub := spawn(t, dialledMsg.config(timeout))
	crowd := gather(t, hub, dialledMsg, timeout, 2, 200)
	crowd[0].Suspend()
	eventually(t, func() error { return hub.measure().hasPeers(100) })
	crowd[1].must(order{Verb: doEcho})
}
