package simulation

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// farMemory returns a region of the first node's, and a window of the second's that is as large.
func (r *run) farMemory(size int) (*sdk.Region, *sdk.Remote) {
	var regions [2]*sdk.Region
	for i, n := range r.nodes[:2] {
		var err error
		regions[i], err = n.Alloc(size)
		r.must(err, "alloc")
		n.regions = append(n.regions, regions[i])
	}
	window, err := regions[1].Expose(0, size, sdk.ReadWrite)
	r.must(err, "expose")
	remote, err := r.nodes[0].peers[1].Attach(r.ctx, window.Token())
	r.must(err, "attach")
	return regions[0], remote
}

// A cut delivers late all that it held up, so the jobs' audits see any stale write.
func TestALinkThatFlapsUnderRandomWorkComesBack(t *testing.T) {
	for seed := range max(*seeds/20, 8) {
		w := sim.NewWorld(seed)
		p := randomPlan(w)
		p.Nodes, p.Rails, p.Trouble, p.Conditions.Loss = 2, max(p.Rails, 2), railLoss, 0
		p.profile.NoRead, p.profile.NoWrite = false, false
		_, err := play(w, p, nil, func(r *run) {
			for _, j := range r.jobs {
				order := r.Perm(2)
				j.start(r.route(r.nodes[order[0]], r.nodes[order[1]]))
			}
			r.lurk()
			outage := 2*peerTimeout + r.UpTo(4*peerTimeout)
			pick(r.World, pick(r.World, r.nodes...).devices...).Cut(outage)
			r.main.Sleep(outage - peerTimeout/10)
			local, remote := r.farMemory(maxSize * 8) // which has no key on that link
			r.work.Wait(r.main, sched.Forever)
			r.require(r.nodes[0].Stats().LinksLost > 0, "the link was not given up")

			everyRailCarries := func() bool {
				before := r.nodes[0].Stats().Devices
				r.must(remote.Read(r.ctx, local.All(), 0), "read")
				r.main.Sleep(peerTimeout / 2)
				return slices.EqualFunc(before, r.nodes[0].Stats().Devices, func(a, b sdk.DeviceStats) bool { return b.Bytes > a.Bytes })
			}
			for began := r.Elapsed(); !everyRailCarries(); {
				r.require(r.Elapsed()-began < 2*outage, "the link has not come back")
			}
		})
		require.NoError(t, err, "seed %d", seed)
	}
}

func TestAWriteThatADeviceStillRetriesKeepsLaterOnesOffItsBytes(t *testing.T) {
	const outage = 4 * peerTimeout
	p := quietPlan(fabric{"datagram", sim.Datagram})
	p.Rails, p.Trouble = 2, railLoss // the nodes have given out their addresses, so no endpoint is replaced
	_, err := play(sim.NewWorld(1), p, nil, func(r *run) {
		local, remote := r.farMemory(maxSize)
		r.nodes[1].devices[0].Cut(outage)
		err := remote.Write(r.ctx, local.All(), 0)
		r.require(errors.Is(err, sdk.ErrOutcomeUnknown), "the write that was cut off: %v", err)
		err = remote.Write(r.ctx, local.All(), 0)
		r.require(errors.Is(err, sdk.ErrQuarantined), "its repeat: %v", err)
		r.main.Sleep(outage)
		r.must(remote.Write(r.ctx, local.All(), 0), "its repeat, once the device has ended it")
	})
	require.NoError(t, err)
}

func TestAWindowAttachedWhileItsAtomicsLinkIsDownGetsThemBack(t *testing.T) {
	const outage = 4 * peerTimeout
	p := quietPlan(fabric{"datagram", sim.Datagram})
	p.Rails, p.Trouble, p.profile.NativeAtomics = 2, railLoss, atomics(device.Load, device.Add, device.CompareAndSwap)
	_, err := play(sim.NewWorld(1), p, nil, func(r *run) {
		r.nodes[1].devices[0].Cut(outage)
		r.main.Sleep(outage / 2)
		_, remote := r.farMemory(8)
		_, err := remote.Word64(0).Add(r.ctx, 1)
		r.require(err != nil && strings.Contains(err.Error(), "atomics, is down"), "an addition in the outage: %v", err)
		r.main.Sleep(3 * outage)
		old, err := remote.Word64(0).Add(r.ctx, 1)
		r.require(err == nil && old == 0, "an addition after it found %d: %v", old, err)
	})
	require.NoError(t, err)
}

// The clock is the world's, so the ratio is the same on any machine.
func TestUnequalLinksEachCarryTheirShare(t *testing.T) {
	const size, gbit = 2 << 20, 125_000_000
	for _, f := range fabrics {
		p := quietPlan(f)
		p.Rails, p.profile.MaxTransfer = 2, 1<<20
		_, err := play(sim.NewWorld(1), p, nil, func(r *run) {
			for _, n := range r.nodes {
				n.devices[0].Rate, n.devices[1].Rate = gbit, 4*gbit
			}
			local, remote := r.farMemory(size)
			repeat := func(count int) time.Duration {
				began := r.Elapsed()
				for range count {
					r.must(remote.Write(r.ctx, local.All(), 0), "write")
					r.must(remote.Read(r.ctx, local.All(), 0), "read")
				}
				return r.Elapsed() - began
			}
			repeat(6)
			share := 4 * size / repeat(2).Seconds() / (5 * gbit)
			t.Logf("%s: %.3f of the sum", f.name, share)
			assert.Greater(t, share, 0.9, f.name)
		})
		require.NoError(t, err)
	}
}

func TestARegionThatIsPlacedAwayFromAPeersOnlyLinkStillReachesIt(t *testing.T) {
	p := quietPlan(fabrics[1])
	p.lonely = true
	_, err := play(sim.NewWorld(1), p, nil, func(whole *run) {
		r := whole.route(whole.nodes[0], whole.nodes[1])
		window, queue := r.expose(64), r.from.NewQueue(1)
		remote := r.attach(window)
		for _, move := range []func(sdk.Span) error{
			func(s sdk.Span) error { return remote.Write(r.ctx, s, 0) },
			func(s sdk.Span) error { return remote.Read(r.ctx, s, 0) },
			func(s sdk.Span) error {
				_, err := queue.Submit(r.ctx, remote.WriteOp(0, s, 0))
				r.drain(queue)
				return err
			},
		} {
			region, err := r.from.AllocOn(64, sdk.OnDevices("lonely"))
			r.must(err, "alloc")
			r.from.regions = append(r.from.regions, region)
			copy(region.Bytes(), r.payload(64))
			r.must(move(region.All()), "transfer")
			r.require(slices.Equal(region.Bytes(), window.Bytes()), "the wrong bytes moved")
		}
	})
	require.NoError(t, err)
}
