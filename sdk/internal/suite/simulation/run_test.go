package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// hangLimit is by the world's clock.
const hangLimit = 2 * time.Minute

// run is one world, and the nodes in it.
type run struct {
	*sim.World
	plan
	ctx     context.Context
	log     io.Writer
	main    *sim.Process
	network *sim.Network
	nodes   []*node

	work   sched.Group
	audits []func() // checks for when the work has ended, and the network is quiet
	tags   sdk.Tag
	// over says that the regions are being closed.
	over bool
	// outcomes counts operations by how they ended.
	outcomes map[outcome]int
}

// route is a node's view of a peer.
type route struct {
	*run
	from, to *node
	peer     *sdk.Peer
}

func (r *run) route(from, to *node) route { return route{r, from, to, from.peers[to.index]} }
func (r route) back() route               { return r.route(r.to, r.from) }

// doomed reports whether either end has been done away with.
func (r route) doomed() bool { return r.from.doomed || r.to.doomed }

// play opens and connects the nodes, runs script, and then checks and closes them.
func play(w *sim.World, p plan, log io.Writer, script func(*run)) (*run, error) {
	r := &run{World: w, plan: p, ctx: context.Background(), log: log, main: w.NewProcess("test"), outcomes: make(map[outcome]int)}
	r.network = w.NewNetwork(p.profile)
	r.main.Go(func() {
		r.connect()
		script(r)
		r.work.Wait(r.main, sched.Forever)
		r.audit()
		r.close()
	})
	if err := w.Run(hangLimit); err != nil {
		return r, fmt.Errorf("%w\nthe plan: %+v", err, p.summary())
	}
	return r, nil
}

func (p plan) summary() string {
	var names []string
	for _, j := range p.jobs {
		names = append(names, j.name)
	}
	return fmt.Sprintf("%s, dialled %t, %d nodes, %d rails, %d cores, credit %d, window %d, %+v, %s, cancels %v, %v",
		p.Fabric, p.Dialled, p.Nodes, p.Rails, p.Cores, p.Credit, p.profile.Window, p.Conditions, p.Trouble, p.Cancels, names)
}

// randomWork starts the plan's jobs between random nodes, and its trouble.
func randomWork(r *run) {
	for _, j := range r.jobs {
		order := r.Perm(len(r.nodes))
		j.start(r.route(r.nodes[order[0]], r.nodes[order[1]]))
	}
	r.work.Go(r.main, r.strike)
}

// soon returns a time within which much of the work happens.
func (r *run) soon() time.Duration {
	return r.UpTo(pick[time.Duration](r.World, 2, 10, 40) * (r.Conditions.Latency + r.Conditions.Jitter + 20*time.Microsecond))
}

// lurk waits for a moment at which something is likely to be under way.
func (r *run) lurk() {
	ctx, cancel := r.WithSteps(r.ctx, r.IntN(pick(r.World, 100, 400)))
	defer cancel()
	sched.Sleep(ctx, r.main, 4*r.soon())
}

func (r *run) strike() {
	r.lurk()
	victim := pick(r.World, r.nodes...)
	switch r.Trouble {
	case resets:
		for range 1 + r.IntN(3) {
			if other := pick(r.World, r.nodes...); other != victim {
				rail := r.Rails - 1 // a connection of a link's own stays broken, so the others are spared
				if r.profile.Shared {
					rail = r.IntN(r.Rails)
				}
				victim.devices[rail].Reset(other.devices[rail])
			}
			r.lurk()
		}
	case silence:
		pause := r.UpTo(tolerated)
		if r.Chance(0.5) {
			victim.process.Suspend(pause)
			return
		}
		for _, d := range victim.devices {
			d.Cut(pause)
		}
	case railLoss:
		pick(r.World, victim.devices...).Unplug()
	case killing, powerLoss:
		victim.doomed = true
		for _, d := range victim.devices {
			if r.Trouble == killing {
				d.Kill()
			}
			d.Unplug()
		}
	case closing:
		victim.doomed = true
		r.spawn(victim, func() {
			if r.Chance(0.5) {
				ctx, cancel := r.WithTimeout(r.ctx, r.UpTo(2*peerTimeout))
				defer cancel()
				_ = victim.Shutdown(ctx) // the work goes on, so it may well lose some
			}
			victim.shut()
		})
	}
}

// spawn runs f in a node's process, as part of the work.
func (r *run) spawn(n *node, f func()) { r.work.Go(n.process, f) }

// require ends the run unless ok. It does not return then.
func (r *run) require(ok bool, format string, args ...any) {
	if !ok {
		r.Failf(format, args...)
		r.main.Sleep(sched.Forever)
	}
}

func (r *run) must(err error, what string) { r.require(err == nil, "%s: %v", what, err) }

// eventually polls for what the engine does in its own time.
func (r *run) eventually(limit time.Duration, holds func() bool) bool {
	for end, pause := r.Elapsed()+limit, time.Millisecond; !holds(); pause = min(2*pause, limit/50) {
		if r.Elapsed() > end {
			return false
		}
		r.main.Sleep(pause)
	}
	return true
}

// fickle returns the context for one operation, which may end at any step of it.
func (r *run) fickle() (context.Context, context.CancelFunc) {
	switch {
	case !r.Chance(r.Cancels):
		return r.ctx, func() {}
	case r.CancelStep > 0:
		return r.WithSteps(r.ctx, r.CancelStep)
	case r.Chance(0.5):
		return r.WithSteps(r.ctx, r.IntN(pick(r.World, 8, 60)))
	}
	return r.WithTimeout(r.ctx, r.soon())
}

// outcome is what an operation's error says of its effect.
type outcome string

const (
	done    outcome = "done"
	notDone outcome = "not done"
	unknown outcome = "unknown"
)

// judge ends the run if an operation failed that had no reason to.
func (r route) judge(ctx context.Context, what string, err error, allowed ...error) outcome {
	is := func(target error) bool { return errors.Is(err, target) }
	o := done
	if is(sdk.ErrOutcomeUnknown) {
		o = unknown
	} else if err != nil {
		o = notDone
	}
	r.outcomes[o]++
	r.Note(uint64(len(o)))
	excused := err == nil || r.doomed() || is(context.Canceled) && ctx.Err() != nil || slices.ContainsFunc(allowed, is)
	r.require(excused, "%s from %v to %v: %v", what, r.from, r.to, err)
	return o
}

// audit checks the results, and that the nodes have lost all their dead peers and no other.
func (r *run) audit() {
	if slices.ContainsFunc(r.nodes, func(n *node) bool { return n.doomed }) || r.Chance(0.1) {
		r.main.Sleep(peerTimeout * 8 / 5)
	}
	for _, from := range r.nodes {
		for _, to := range r.nodes {
			if way := r.route(from, to); from != to {
				r.require(way.doomed() == (way.peer.Err() != nil), "%v says of %v: %v", from, to, way.peer.Err())
			}
		}
	}
	for _, check := range r.audits {
		check()
	}
	for _, n := range r.nodes {
		r.require(n.Stats().Operations == 0, "%v has %d operations left", n, n.Stats().Operations)
	}
}

// noise is what payloads are cut from, each at a place of its own.
var noise = func() []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}()

// payload returns bytes that must not be changed.
func (r *run) payload(size int) []byte { return noise[r.IntN(len(noise)-size):][:size:size] }

func (r *run) size() int {
	return 8 + r.IntN(pick(r.World, 16, 200, eager, eager+eager/8, maxSize-8))
}

// scribble overwrites memory that the engine must be done with, and checks at the end that it stayed so.
func (r *run) scribble(what string, data []byte) {
	want := r.payload(len(data))
	copy(data, want)
	r.audits = append(r.audits, func() { r.require(bytes.Equal(data, want), "%s was changed afterwards", what) })
}

// buffer returns a plain slice or a span of a new region, which holds data.
func (r route) buffer(data []byte) buffer {
	if r.Chance(0.5) {
		region, err := r.from.Alloc(len(data))
		if r.judge(r.ctx, "alloc", err) == done {
			r.from.regions = append(r.from.regions, region)
			copy(region.Bytes(), data)
			return buffer{region.All(), region, region.Bytes()}
		}
	}
	return plain(data)
}

func plain(data []byte) buffer {
	own := bytes.Clone(data)
	return buffer{sdk.Bytes(own), nil, own}
}

type buffer struct {
	sdk.Span
	region *sdk.Region
	data   []byte
}

// reuse takes a buffer back after its operation, as the manual says to.
func (r route) reuse(what string, b buffer, o outcome) {
	if o != done && b.region != nil {
		if r.Trouble == railLoss || r.judge(r.ctx, "settle", b.region.Settle(r.ctx)) != done {
			return
		}
	}
	r.scribble("the buffer of a "+what, b.data)
}
