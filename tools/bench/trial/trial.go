package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"runtime/pprof"
	"time"
)

const (
	warmUpShare = 10
	// grace is what a trial may take beyond its runs, before it counts as hung.
	grace = 2 * time.Minute
)

// Contender is a way of moving bytes.
type Contender interface {
	// Dial makes the initiator's side. address waits until the target listens, and says where.
	Dial(ctx context.Context, plan Plan, address func() (string, error)) (*Side, error)
	// Accept makes the target's side. It listens at address, tells listening
	// where that turned out to be, and waits for the initiator.
	Accept(ctx context.Context, plan Plan, address string, listening func(net.Addr) error) (*Side, error)
}

// Side is one process's part in a trial.
type Side struct {
	Fabric Fabric
	// In and Out have the shapes that the plan gives, and are nil where it gives none.
	In, Out *Ring
	// Run does one run and counts its operations. It uses each slot of In at least
	// once. It is nil on a target that takes no part, as in RMA.
	Run func(ctx context.Context, meter *Meter) (uint64, error)
	// Audit, unless nil, makes further checks after each run, outside the timing.
	Audit func() error
	// Upload and Download, unless nil, copy the rings to where they really are before each run, and back after it.
	Upload, Download func() error
	// Close frees the side.
	Close func() error
}

// Initiate runs a plan against the target that listens at address. It returns
// a result only if the checks of both sides have passed. A CPU profile of the
// timed run goes to profile, unless that is nil.
func Initiate(ctx context.Context, contender Contender, plan Plan, address string, profile io.Writer) (Result, error) {
	plan = plan.WithDefaults()
	if err := plan.Validate(); err != nil {
		return Result{}, err
	}
	ctx, cancel := bound(ctx, plan)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return Result{}, err
	}
	ctx, control := openControl(ctx, conn, "the target")
	t := &trial{plan: plan, control: control, initiator: true, profile: profile}
	err = t.play(ctx, func() (*Side, error) {
		if err := control.tell(note{Plan: plan}); err != nil {
			return nil, err
		}
		return contender.Dial(ctx, plan, func() (string, error) {
			reply, err := control.hear(ctx)
			return net.JoinHostPort(host(conn.RemoteAddr()), reply.Port), err
		})
	})
	if err != nil {
		return Result{}, err
	}
	return t.result(), nil
}

// Serve is the target of one trial: that of the first initiator to connect, whose plan it follows.
func Serve(ctx context.Context, contender Contender, listener net.Listener, profile io.Writer) error {
	conn, err := AcceptOne(ctx, listener, func(net.Addr) error { return nil })
	if err != nil {
		return err
	}
	return ServeConn(ctx, contender, conn, profile)
}

// ServeConn is [Serve] for an initiator that has connected. It closes conn.
func ServeConn(ctx context.Context, contender Contender, conn net.Conn, profile io.Writer) error {
	ctx, control := openControl(ctx, conn, "the initiator")
	greeting, cancel := bound(ctx, Plan{})
	defer cancel()
	request, err := control.hear(greeting)
	if err == nil {
		err = request.Plan.Validate()
	}
	if err != nil {
		return control.fail(ctx, err)
	}
	ctx, cancel = bound(ctx, request.Plan)
	defer cancel()
	t := &trial{plan: request.Plan, control: control, profile: profile}
	return t.play(ctx, func() (*Side, error) {
		return contender.Accept(ctx, t.plan, net.JoinHostPort(host(conn.LocalAddr()), "0"), func(at net.Addr) error {
			_, port, err := net.SplitHostPort(at.String())
			return errors.Join(err, control.tell(note{Port: port}))
		})
	})
}

func bound(ctx context.Context, plan Plan) (context.Context, context.CancelFunc) {
	limit := 2*plan.duration() + grace
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the benchmark did not end within %v", limit))
}

func host(address net.Addr) string {
	host, _, _ := net.SplitHostPort(address.String()) // A TCP address has both parts.
	return host
}

// trial is the state of one side.
type trial struct {
	plan      Plan
	initiator bool
	control   *control
	profile   io.Writer
	side      *Side

	// Of the latest run.
	meter      *Meter
	own, other usage
}

func (t *trial) play(ctx context.Context, connect func() (*Side, error)) (err error) {
	if t.side, err = connect(); err != nil {
		return t.control.fail(ctx, err)
	}
	if err = t.run(ctx, t.plan.duration()/warmUpShare, nil); err == nil {
		err = t.run(ctx, t.plan.duration(), t.profile)
	}
	if err == nil {
		_, err = t.control.meet(ctx, note{}) // Both sides' checks have passed.
	}
	if err != nil {
		err = t.control.fail(ctx, err)
		_ = t.side.Close() // The first failure is the one to report.
		return err
	}
	return errors.Join(t.side.Close(), t.control.conn.Close())
}

func (t *trial) run(ctx context.Context, duration time.Duration, profile io.Writer) error {
	if t.side.In != nil {
		clear(t.side.In.memory) // so that only this run's bytes can pass the check after it
	}
	if t.side.Upload != nil {
		if err := t.side.Upload(); err != nil {
			return err
		}
	}
	t.meter = newMeter(t.plan, duration)
	runtime.GC() // so that what setting up left is not collected during the run
	if profile != nil {
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if err := t.work(ctx); err != nil {
		return err
	}
	return t.check()
}

func (t *trial) work(ctx context.Context) error {
	busy := startLoad(t.plan.Busy)
	defer busy.stop()
	theirs, err := t.control.meet(ctx, note{})
	if err != nil {
		return err
	}
	passive := t.side.Run == nil
	t.own, err = measure(busy, func() (uint64, error) {
		if passive {
			var err error
			theirs, err = t.control.hear(ctx)
			return 0, err
		}
		t.meter.began = time.Now()
		return t.side.Run(ctx, t.meter)
	})
	if err != nil {
		return err
	}
	if passive {
		err = t.control.tell(note{Usage: t.own})
	} else {
		theirs, err = t.control.meet(ctx, note{Usage: t.own})
	}
	t.other = theirs.Usage
	return err
}

func (t *trial) check() (err error) {
	if t.side.Download != nil {
		if err := t.side.Download(); err != nil {
			return err
		}
	}
	if t.side.In != nil {
		if err := t.side.In.verify(); err != nil {
			return err
		}
	}
	if t.side.Audit != nil {
		if err := t.side.Audit(); err != nil {
			return err
		}
	}
	if t.initiator || t.plan.Work == Read || t.plan.Work == Register || t.plan.Work == Write && t.plan.OnePlace {
		return nil
	}
	count := t.own.Operations
	if t.plan.Work == FetchAdd {
		count = t.side.In.Stamp(0)
	}
	if t.plan.Work == Write {
		if count, err = t.side.In.countWrites(); err != nil {
			return err
		}
	}
	return Expect("the count of operations", count, t.other.Operations)
}

func (t *trial) result() Result {
	r := Result{
		Plan:          t.plan,
		Fabric:        t.side.Fabric,
		Operations:    t.own.Operations,
		Elapsed:       t.own.Elapsed.Seconds(),
		AllocsPerOp:   float64(t.own.Allocs+t.other.Allocs) / float64(t.own.Operations),
		CPU:           t.own.cpuPercent(),
		TargetCPU:     t.other.cpuPercent(),
		BusyLoopsPerS: t.own.busyLoopsPerS() + t.other.busyLoopsPerS(),
	}
	r.OpsPerS = float64(r.Operations) / r.Elapsed
	r.GBPerS = r.OpsPerS * float64(r.Size) / 1e9
	r.LatencyP50, r.LatencyP99 = t.meter.percentiles()
	if t.plan.roundTrips() {
		r.LatencyP50, r.LatencyP99 = r.LatencyP50/2, r.LatencyP99/2
	}
	return r
}
