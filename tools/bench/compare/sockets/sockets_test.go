package sockets_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/compare/sockets"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// sender changes byte 9 of what the initiator sends by flip.
type sender struct {
	trial.Contender
	flip byte
}

func (s sender) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	side, err := s.Contender.Dial(ctx, plan, address)
	for slot := 0; err == nil && slot < side.Out.Depth; slot++ {
		side.Out.Slot(slot)[9] ^= s.flip
	}
	return side, err
}

func TestRightBytesPassAndWrongOnesFail(t *testing.T) {
	for _, contender := range []trial.Contender{sockets.TCP{}, sockets.TCP{Buffered: true}, sockets.GRPC{}} {
		for _, plan := range []trial.Plan{{Work: trial.PingPong}, {Work: trial.Rate}, {Work: trial.Rate, Size: 5<<20 + 1}} {
			for flip := range byte(2) {
				t.Run(fmt.Sprintf("%#v/%s/%d/%d", contender, plan.Work, plan.Size, flip), func(t *testing.T) {
					listener, err := net.Listen("tcp", "127.0.0.1:0")
					require.NoError(t, err)
					served := make(chan error, 1)
					go func() { served <- trial.Serve(t.Context(), contender, listener, nil) }()
					plan.Seconds = 0.01
					result, err := trial.Initiate(t.Context(), sender{contender, flip}, plan, listener.Addr().String(), nil)
					if flip != 0 {
						assert.ErrorContains(t, err, "wrong data: byte 9 of slot 0")
						assert.ErrorIs(t, <-served, trial.ErrWrongData)
						return
					}
					require.NoError(t, err)
					require.NoError(t, <-served)
					assert.Positive(t, result.Operations)
				})
			}
		}
	}
}
