package simulation

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

// seriesSlot is the place of one transfer of a series, in its region and in its window.
const seriesSlot = 512

// seriesOf returns reads and writes of whole slots, with long stretches of each kind.
func (r route) seriesOf(remote *sdk.Remote, region *sdk.Region, writes bool) (ops []sdk.Op) {
	for at := 0; at < region.Len(); at += seriesSlot {
		id, span := sdk.OpID(len(ops)), region.Span(at, seriesSlot)
		if writes = writes != r.Chance(0.1); writes {
			ops = append(ops, remote.WriteOp(id, span, int64(at)))
		} else {
			ops = append(ops, remote.ReadOp(id, span, int64(at)))
		}
	}
	return ops
}

// transferSeries queues small transfers of one region, while their window, region or queue may be taken away.
func transferSeries(r route) {
	count := 2 + r.IntN(20)
	window := r.expose(count * seriesSlot)
	region, err := r.from.Alloc(count * seriesSlot)
	if r.judge(r.ctx, "alloc", err) != done {
		return
	}
	if r.from.regions = append(r.from.regions, region); window == nil {
		return
	}
	here, there := region.Bytes(), window.Bytes()
	copy(here, r.payload(len(here)))
	original, mine := bytes.Clone(there), bytes.Clone(here)
	r.spawn(r.from, func() {
		remote := r.attach(window)
		if remote == nil {
			return
		}
		defer remote.Detach()
		queue := r.from.NewQueue(pick(r.World, count, 1+r.IntN(count)))
		defer queue.Close()
		var excuses []error
		revoked, closing := false, false
		switch r.IntN(6) {
		case 0:
			excuses = []error{sdk.ErrRevoked}
			r.spawn(r.to, func() {
				r.lurk()
				if revoked = r.judge(r.ctx, "revoke", window.Revoke(r.ctx), r.mayFail(sdk.OpWrite)...) == done; revoked {
					r.scribble("a revoked window", there)
				}
			})
		case 1:
			excuses = []error{sdk.ErrClosed}
			disturb := pick(r.World, remote.Detach, func() { _ = queue.Close() }, func() {
				closing = true
				r.judge(r.ctx, "close region", region.Close(), r.mayFail(sdk.OpWrite)...)
			})
			r.spawn(r.from, func() {
				r.lurk()
				disturb()
			})
		}
		ctx, cancel := r.fickle()
		defer cancel()
		left, err := queue.Submit(ctx, r.seriesOf(remote, region, r.Chance(0.5))...)
		r.judge(ctx, "submit", err, excuses...)
		r.takeAll(queue, left, count, func(end sdk.Completion) {
			slot := func(of []byte) []byte { return of[end.ID*seriesSlot:][:seriesSlot] }
			switch o := r.judge(ctx, "a series' "+end.Kind.String(), end.Err, append(r.mayFail(end.Kind), excuses...)...); {
			case o == done && end.N != seriesSlot:
				r.require(false, "a series' %v moved %d bytes", end.Kind, end.N)
			case r.doomed():
			case end.Kind == sdk.OpRead:
				r.require(o != done || closing || bytes.Equal(slot(here), slot(original)), "a series' read has the wrong bytes")
			case o == done:
				r.require(revoked || bytes.Equal(slot(there), slot(mine)), "a series' write ended before it was in place")
			case o == notDone:
				r.audits = append(r.audits, func() {
					r.require(revoked || r.doomed() || bytes.Equal(slot(there), slot(original)), "a series' write that never started has landed: %v", end.Err)
				})
			}
		})
	})
}

// onDatagrams plays a script for many seeds, between two nodes whose devices post series and deliver out of order.
func onDatagrams(t *testing.T, script func(route)) {
	for seed := range *seeds / 8 {
		p := quietPlan(fabrics[1])
		p.Rails, p.Conditions.Jitter = 1+int(seed%2), 50*p.Conditions.Latency
		_, err := play(sim.NewWorld(seed), p, nil, func(r *run) { script(r.route(r.nodes[0], r.nodes[1])) })
		require.NoError(t, err, "seed %d", seed)
	}
}

// writeSeries submits a write for each slot of a window, and then more. It returns their bytes.
func (r route) writeSeries(queue *sdk.Queue, remote *sdk.Remote, more ...sdk.Op) []byte {
	region, err := r.from.Alloc(int(remote.Len()))
	r.must(err, "alloc")
	r.from.regions = append(r.from.regions, region)
	copy(region.Bytes(), r.payload(region.Len()))
	var ops []sdk.Op
	for at := 0; at < region.Len(); at += seriesSlot {
		ops = append(ops, remote.WriteOp(0, region.Span(at, seriesSlot), int64(at)))
	}
	_, err = queue.Submit(r.ctx, append(ops, more...)...)
	r.must(err, "submit")
	return region.Bytes()
}

// drain takes a queue's completions, which must all be good, and returns the kind of the last.
func (r route) drain(queue *sdk.Queue) sdk.OpKind {
	var last [1]sdk.Completion
	for queue.Pending() > 0 {
		_, err := queue.Wait(r.ctx, last[:])
		r.must(err, "wait")
		r.must(last[0].Err, "a queued operation")
	}
	return last[0].Kind
}

func TestAFlushEndsAfterTheSeriesBeforeIt(t *testing.T) {
	const size = 16 * seriesSlot
	file, err := os.Create(filepath.Join(t.TempDir(), "window"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	onDatagrams(t, func(r route) {
		region, err := r.to.MapFile(file, size)
		r.must(err, "map")
		r.to.regions = append(r.to.regions, region)
		window, err := region.Expose(0, size, sdk.ReadWrite)
		r.must(err, "expose")
		remote, queue := r.attach(window), r.from.NewQueue(32)
		r.writeSeries(queue, remote, remote.FlushOp(0, 0, size))
		r.require(r.drain(queue) == sdk.OpFlush, "a flush overtook a write")
	})
}

func TestADetachedWindowIsNotRevokedUnderItsSeries(t *testing.T) {
	onDatagrams(t, func(r route) {
		window := r.expose(16 * seriesSlot)
		remote, queue, memory := r.attach(window), r.from.NewQueue(32), window.Bytes()
		sent := r.writeSeries(queue, remote)
		remote.Detach()
		r.must(window.Revoke(r.ctx), "revoke")
		r.require(bytes.Equal(sent, memory), "Revoke returned with writes in flight")
		r.drain(queue)
	})
}

func TestASeriesWaitsForAWriteThatWasCancelled(t *testing.T) {
	onDatagrams(t, func(r route) {
		window := r.expose(16 * seriesSlot)
		remote, queue := r.attach(window), r.from.NewQueue(32)
		for range 8 {
			ctx, cancel := r.WithSteps(r.ctx, r.IntN(20))
			r.judge(ctx, "write", remote.Write(ctx, sdk.Bytes(r.payload(len(window.Bytes()))), 0))
			cancel()
			sent := r.writeSeries(queue, remote)
			r.drain(queue)
			r.main.Sleep(r.soon())
			r.require(bytes.Equal(sent, window.Bytes()), "a cancelled write landed over a series")
		}
	})
}

// The owner gives a window new keys once it has lost a writer.
func TestASeriesOutlastsAChangeOfKeys(t *testing.T) {
	for seed := range *seeds / 40 {
		p := quietPlan(fabrics[1])
		p.Nodes, p.Conditions.Latency, p.Conditions.Jitter = 3, time.Millisecond, 50*time.Millisecond
		_, err := play(sim.NewWorld(seed), p, nil, func(whole *run) {
			owner, lost := whole.nodes[1], whole.nodes[2]
			r := whole.route(whole.nodes[0], owner)
			window := r.expose(16 * seriesSlot)
			remote, queue := r.attach(window), r.from.NewQueue(32)
			whole.route(lost, owner).attach(window)
			lost.doomed = true
			lost.devices[0].Unplug()
			for end := r.Elapsed() + 2*peerTimeout; r.Elapsed() < end; {
				sent := r.writeSeries(queue, remote)
				r.drain(queue)
				r.require(bytes.Equal(sent, window.Bytes()), "a series ended before it was in place")
			}
		})
		require.NoError(t, err, "seed %d", seed)
	}
}
