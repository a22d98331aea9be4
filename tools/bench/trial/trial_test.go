package trial_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// channels is a contender whose two sides share a process, so that a test can
// change what happens to the initiator's nth message.
type channels struct {
	there, back chan []byte
	tamper      func(nth int, message []byte) [][]byte
}

func newChannels() *channels {
	return &channels{there: make(chan []byte, 16), back: make(chan []byte, 16)}
}

func (c *channels) Dial(_ context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	if _, err := address(); err != nil {
		return nil, err
	}
	return (&channelPipe{send: c.there, receive: c.back, tamper: c.tamper}).side(plan, true)
}

func (c *channels) Accept(_ context.Context, plan trial.Plan, _ string, listening func(net.Addr) error) (*trial.Side, error) {
	if err := listening(&net.TCPAddr{}); err != nil {
		return nil, err
	}
	return (&channelPipe{send: c.back, receive: c.there}).side(plan, false)
}

type channelPipe struct {
	send, receive chan []byte
	in, out       *trial.Ring
	tamper        func(int, []byte) [][]byte
	sent          int
}

func (p *channelPipe) side(plan trial.Plan, initiator bool) (*trial.Side, error) {
	heap := func(length int) ([]byte, error) { return make([]byte, length), nil }
	in, out := plan.Shapes(initiator)
	var inErr, outErr error
	p.in, inErr = trial.NewRing(in.Size, in.Depth, heap)
	p.out, outErr = trial.NewRing(out.Size, out.Depth, heap)
	return &trial.Side{
		In: p.in, Out: p.out, Run: trial.Converse(plan, initiator, p, p.in, p.out), Close: func() error { return nil },
	}, errors.Join(inErr, outErr)
}

func (p *channelPipe) Send(ctx context.Context, slot int, _ bool) error {
	messages := [][]byte{append([]byte(nil), p.out.Slot(slot)...)}
	if p.tamper != nil {
		messages = p.tamper(p.sent, messages[0])
		p.sent++
	}
	for _, message := range messages {
		select {
		case p.send <- message:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *channelPipe) Recv(ctx context.Context, slot int) (int, error) {
	select {
	case message := <-p.receive:
		return copy(p.in.Slot(slot), message), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func serve(t *testing.T, contender trial.Contender) (address string, served <-chan error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- trial.Serve(t.Context(), contender, listener, nil) }()
	return listener.Addr().String(), done
}

func TestFiguresFollowFromTheCountAndTheTime(t *testing.T) {
	for name, plan := range map[string]trial.Plan{
		"pingpong": {Work: trial.PingPong},
		"pause":    {Work: trial.PingPong, Pause: 5 * time.Millisecond},
		"idle":     {Work: trial.Idle},
		"rate":     {Work: trial.Rate, Size: 100},
		"senders":  {Work: trial.Rate, Senders: 7, Depth: 3},
		"stream":   {Work: trial.Stream, Size: 70_000},
	} {
		t.Run(name, func(t *testing.T) {
			plan.Seconds = 0.02
			c := newChannels()
			address, served := serve(t, c)
			r, err := trial.Initiate(t.Context(), c, plan, address, nil)
			require.NoError(t, err)
			require.NoError(t, <-served)

			assert.GreaterOrEqual(t, r.Operations, uint64(r.Depth))
			assert.GreaterOrEqual(t, r.Elapsed, plan.Seconds*0.99)
			assert.InEpsilon(t, float64(r.Operations)/r.Elapsed, r.OpsPerS, 1e-9)
			assert.InEpsilon(t, r.OpsPerS*float64(r.Size)/1e9, r.GBPerS, 1e-9)
			assert.Positive(t, r.LatencyP50)
			assert.GreaterOrEqual(t, r.LatencyP99, r.LatencyP50)
			assert.GreaterOrEqual(t, r.AllocsPerOp, 1.0, "this contender allocates each message")
			if plan.Pause > 0 {
				assert.LessOrEqual(t, r.Operations, uint64(2*4), "four pauses fill the run")
			}
			if plan.Work == trial.Idle {
				assert.EqualValues(t, 2, r.Operations)
			}
		})
	}
}

func TestAFaultyContenderFailsOnBothSides(t *testing.T) {
	fifth := func(change func([]byte) [][]byte) func(int, []byte) [][]byte {
		return func(nth int, message []byte) [][]byte {
			if nth == 4 {
				return change(message)
			}
			return [][]byte{message}
		}
	}
	for _, test := range []struct {
		name   string
		work   trial.Work
		tamper func(int, []byte) [][]byte
		want   string
	}{
		{"a lost message", trial.Rate, fifth(func([]byte) [][]byte { return nil }), "the stamp of a message is 5, want 4"},
		{"a repeated message", trial.Rate, fifth(func(m []byte) [][]byte { return [][]byte{m, m} }), "the stamp of a message is 4, want 5"},
		{"a short message", trial.PingPong, fifth(func(m []byte) [][]byte { return [][]byte{m[:63]} }), "the length of a message is 63, want 64"},
		{"a wrong stamp", trial.PingPong, fifth(func(m []byte) [][]byte { m[0] = 9; return [][]byte{m} }), "the stamp of a message is 9, want 4"},
		{"an unknown sender", trial.Rate, fifth(func(m []byte) [][]byte { m[6] = 1; return [][]byte{m} }), "the sender of a message is 1"},
		{"a wrong last byte", trial.Rate, func(_ int, m []byte) [][]byte { m[63]++; return [][]byte{m} }, "byte 63 of slot 0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newChannels()
			c.tamper = test.tamper
			address, served := serve(t, c)
			r, err := trial.Initiate(t.Context(), c, trial.Plan{Work: test.work, Seconds: 0.02}, address, nil)
			assert.ErrorContains(t, err, "the target failed: wrong data: "+test.want)
			assert.Zero(t, r)
			assert.ErrorIs(t, <-served, trial.ErrWrongData)
		})
	}
}

func TestATargetRefusesWhatItCannotRun(t *testing.T) {
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":      "does not speak",
		`{"protocol":"weft bench 0"}`: "does not speak",
		`{"protocol":"weft bench 1","plan":{"benchmark":"write","size":1073741824,"depth":5,"planned_seconds":1}}`: "over 4 GiB",
		`{"protocol":"weft bench 1","plan":{"benchmark":"rate","size":-1,"depth":1,"planned_seconds":1}}`:          "--size is -1",
		`{"protocol":"weft bench 1"}`: "unknown benchmark",
	} {
		address, served := serve(t, newChannels())
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		_, err = io.WriteString(conn, request)
		require.NoError(t, err)
		_, err = conn.Read(make([]byte, 1))
		require.NoError(t, errors.Join(err, conn.Close()))
		assert.ErrorContains(t, <-served, want)
	}
}

func TestCancellingTheInitiatorEndsTheTarget(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := newChannels()
	c.tamper = func(int, []byte) [][]byte { cancel(); return nil }
	address, served := serve(t, c)
	_, err := trial.Initiate(ctx, c, trial.Plan{Work: trial.PingPong, Seconds: 3600}, address, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, <-served, "the initiator failed")
}

func TestBytesReadsWhatItPrints(t *testing.T) {
	for text, want := range map[string]trial.Bytes{"8": 8, "64B": 64, "4k": 4000, "4 KiB": 4096, "1.5MiB": 3 << 19, "1G": 1e9, "1GB": 1e9, "1025": 1025} {
		var got, again trial.Bytes
		require.NoError(t, got.Set(text))
		require.NoError(t, again.Set(got.String()))
		assert.Equal(t, []trial.Bytes{want, want}, []trial.Bytes{got, again}, text)
	}
	for _, text := range []string{"", "0", "-1", "0.5", "KiB", "1kKiB", "9999999999999G"} {
		assert.Error(t, new(trial.Bytes).Set(text), text)
	}
}
