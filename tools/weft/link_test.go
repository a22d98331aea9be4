//go:build linux && cgo

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// sendOver sends a file between two hosts with no setting, and returns how long the sender ran.
func sendOver(t testing.TB, rate rig.Rate, size int) time.Duration {
	west, east := rig.NewNamespace(t), rig.NewNamespace(t)
	inWest, inEast := rig.Connect(west, east, 1)
	inWest.Shape(rate)
	inEast.Shape(rate)
	data, in, out := randomBytes(size), filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
	require.NoError(t, os.WriteFile(in, data, 0o644))

	recv := rig.Start(t, "weft", rig.In(east), rig.Args("recv", "--listen", inEast.Addr.String()+":0", out))
	address, began := recv.Expect("listening on"), time.Now()
	require.NoError(t, rig.Start(t, "weft", rig.In(west), rig.Args("send", "--to", address, in)).Wait())
	took := time.Since(began)
	require.NoError(t, recv.Wait())
	holdsOnly(t, out, data)
	return took
}

func TestAFileCrossesASlowLink(t *testing.T) {
	t.Parallel()
	sendOver(t, 2*rig.Mbit, 3<<20)
}

// BenchmarkSendOverShapedLinks gives the share of a link's rate that weft send reaches,
// from its start to its exit, with a file that takes the link ten seconds.
func BenchmarkSendOverShapedLinks(b *testing.B) {
	for _, rate := range []rig.Rate{2 * rig.Mbit, 100 * rig.Mbit, rig.Gbit} {
		b.Run(rate.String(), func(b *testing.B) {
			const seconds = 10
			var took time.Duration
			for b.Loop() {
				took = sendOver(b, rate, seconds*int(rate.Bytes()))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds/took.Seconds(), "of-link")
		})
	}
}
