//go:build cgo

package bench_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/bench/trial"
	"github.com/weft-fabric/weft/tools/rig"
	"github.com/weft-fabric/weft/tools/weft/internal/bench"
)

func contender(t *testing.T, provider config.Provider, endpoint config.Endpoint) bench.Contender {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	patience := config.Duration(time.Minute)
	return bench.Contender{Config: config.Config{
		Providers: []config.Provider{provider}, Endpoint: endpoint, Bind: "127.0.0.1", PeerTimeout: patience, ProgressDeadline: patience,
	}}
}

// play runs both sides in this process.
func play(t *testing.T, c trial.Contender, plan trial.Plan) (result trial.Result, initiatorErr, targetErr error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- trial.Serve(t.Context(), c, listener, nil) }()
	plan.Seconds = 0.02
	result, err = trial.Initiate(t.Context(), c, plan, listener.Addr().String(), nil)
	return result, err, <-served
}

var moving = map[string]trial.Plan{
	"write":          {Work: trial.Write},
	"small write":    {Work: trial.Write, Size: 100, CRC: true},
	"read":           {Work: trial.Read, Size: 4096},
	"read with CRC":  {Work: trial.Read, Size: 1<<20 + 1, Depth: 3, CRC: true},
	"one place":      {Work: trial.Write, Size: 4096, OnePlace: true},
	"pages":          {Work: trial.Read, Size: 1 << 18, Page: 4096},
	"pingpong":       {Work: trial.PingPong, Posted: 100},
	"large pingpong": {Work: trial.PingPong, Size: 300_000},
	"rate":           {Work: trial.Rate},
	"large rate":     {Work: trial.Rate, Size: 300_000, Depth: 3},
	"stream":         {Work: trial.Stream},
	"senders":        {Work: trial.Rate, Senders: 8},
}

func TestEveryBenchmarkPassesItsChecks(t *testing.T) {
	for _, on := range []struct {
		provider config.Provider
		endpoint config.Endpoint
	}{{config.TCP, config.EndpointMsg}, {config.TCP, config.EndpointRDM}, {config.SHM, config.EndpointRDM}} {
		for name, plan := range moving {
			t.Run(fmt.Sprintf("%s/%s/%s", on.provider, on.endpoint, name), func(t *testing.T) {
				r, err, targetErr := play(t, contender(t, on.provider, on.endpoint), plan)
				require.NoError(t, err)
				require.NoError(t, targetErr)
				assert.Equal(t, on.provider.String(), r.Provider)
				assert.Equal(t, on.endpoint.String(), r.Endpoint)
				assert.Contains(t, r.Stack, r.Provider)
				assert.GreaterOrEqual(t, r.Operations, uint64(r.Depth))
			})
		}
	}
}

// spoiler flips the last byte of all that a side sends, or lets be read.
type spoiler struct{ trial.Contender }

func spoil(side *trial.Side, err error) (*trial.Side, error) {
	if err == nil && side.Out != nil && side.Out.Size > trial.StampSize {
		for slot := range side.Out.Depth {
			side.Out.Slot(slot)[side.Out.Size-1] ^= 1
		}
	}
	return side, err
}

func (s spoiler) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	return spoil(s.Contender.Dial(ctx, plan, address))
}

func (s spoiler) Accept(ctx context.Context, plan trial.Plan, address string, listening func(net.Addr) error) (*trial.Side, error) {
	return spoil(s.Contender.Accept(ctx, plan, address, listening))
}

func TestOneWrongByteFailsTheBenchmark(t *testing.T) {
	for name, plan := range moving {
		t.Run(name, func(t *testing.T) {
			want := fmt.Sprintf("wrong data: byte %d of slot 0", plan.WithDefaults().Size-1)
			if plan.Work == trial.Read && plan.CRC {
				want = "checksum mismatch"
			}
			r, err, targetErr := play(t, spoiler{contender(t, config.TCP, config.EndpointAuto)}, plan)
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, targetErr, want)
			assert.Zero(t, r)
		})
	}
}

// boaster claims one operation more than it did.
type boaster struct{ trial.Contender }

func (b boaster) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	side, err := b.Contender.Dial(ctx, plan, address)
	if err != nil {
		return nil, err
	}
	run := side.Run
	side.Run = func(ctx context.Context, meter *trial.Meter) (uint64, error) {
		count, err := run(ctx, meter)
		return count + 1, err
	}
	return side, nil
}

func TestTheTargetCountsForItself(t *testing.T) {
	for _, work := range []trial.Work{trial.Write, trial.PingPong, trial.Rate} {
		_, err, _ := play(t, boaster{contender(t, config.TCP, config.EndpointAuto)}, trial.Plan{Work: work})
		assert.ErrorContains(t, err, "wrong data: the count of operations", work)
	}
}

func TestRegisterLeavesItsRegionsAsTheyWere(t *testing.T) {
	r, err, targetErr := play(t, contender(t, config.TCP, config.EndpointAuto), trial.Plan{Work: trial.Register, Regions: 100})
	require.NoError(t, err)
	require.NoError(t, targetErr)
	assert.Positive(t, r.Operations)
}

func TestDefaultDepthsAreTheCProgramsOwn(t *testing.T) {
	for _, work := range []trial.Work{trial.Write, trial.Rate} {
		for _, size := range []int{64, 64 << 10, 1 << 20, 4 << 20} {
			child := rig.Exec(t, rig.Baseline(t), rig.Args(string(work), "--size", strconv.Itoa(size), "--seconds", "0.001", "--json"))
			var c trial.Result
			require.NoError(t, json.Unmarshal([]byte(child.Line()), &c))
			require.NoError(t, child.Wait())
			assert.Equal(t, trial.Plan{Work: work, Size: size}.WithDefaults(), c.Plan)
		}
	}
}

func TestEveryAdditionIsCounted(t *testing.T) {
	r, err, targetErr := play(t, contender(t, config.TCP, config.EndpointMsg), trial.Plan{Work: trial.FetchAdd})
	require.NoError(t, err)
	require.NoError(t, targetErr)
	assert.Positive(t, r.Operations)
}
