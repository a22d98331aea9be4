package multirail

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig"
)

// BenchmarkUnequalLinks moves one transfer at a time over links of 1 and 4 Gbit/s, each alone and
// then both. It reports the rate of both as a share of the sum of the other two.
func BenchmarkUnequalLinks(b *testing.B) {
	near, far := rig.NewNamespace(b), rig.NewNamespace(b)
	slow, farSlow := rig.Connect(near, far, 1)
	fast, farFast := rig.Connect(near, far, 2)
	for i, rate := range map[rig.Interface]rig.Rate{slow: rig.Gbit, farSlow: rig.Gbit, fast: 4 * rig.Gbit, farFast: 4 * rig.Gbit} {
		i.Shape(rate)
	}
	for _, verb := range []string{"write", "read"} {
		for _, size := range []int{4 * mib, 64 * mib} {
			b.Run(fmt.Sprintf("%s/%dMiB", verb, size/mib), func(b *testing.B) {
				rateOver := func(interfaces ...string) (rate float64) {
					cfg := settings(config.TCP)
					cfg.Bind, cfg.Interfaces = "", interfaces
					h := startHost(b, hostSpec{Config: cfg, Listen: farFast.Addr.String() + ":0", Extra: size}, rig.In(far))
					defer h.Kill()
					c := rig.Start(b, "streamer", rig.In(near), rig.Spec(streamerSpec{cfg, h.card, verb == "write", size}))
					_, err := fmt.Sscan(c.Line(), &rate)
					require.NoError(b, err)
					require.NoError(b, c.Wait())
					return rate
				}
				var sum, both float64
				for b.Loop() {
					sum += rateOver(slow.Name) + rateOver(fast.Name)
					both += rateOver(slow.Name, fast.Name)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(8*both/1e9/float64(b.N), "Gbit/s")
				b.ReportMetric(both/sum, "of-sum")
			})
		}
	}
}

// streamerSpec describes a process that repeats one transfer, and prints its bytes a second.
type streamerSpec struct {
	Config config.Config
	Host   card
	Write  bool
	Size   int
}

func playStreamer(parent *rig.Parent) error {
	const warmUp, span = 200 * time.Millisecond, 600 * time.Millisecond
	spec, err := rig.ReadSpec[streamerSpec](parent)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c := openClient(ctx, exiting{}, spec.Config)
	c.dial(spec.Host)
	local, transfer := c.filled(hostSeed, spec.Size), c.remote.Read
	if spec.Write {
		transfer = c.remote.Write
	}
	repeat := func(span time.Duration) float64 {
		began, bytes := time.Now(), 0
		for ; time.Since(began) < span; bytes += spec.Size {
			require.NoError(c.t, transfer(ctx, local.All(), 0))
		}
		return float64(bytes) / time.Since(began).Seconds()
	}
	repeat(warmUp)
	parent.Send("%f", repeat(span))
	return c.node.Close()
}
