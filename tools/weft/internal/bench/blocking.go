package bench

import (
	"context"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// copyLimit is the largest message that goes by plain Send and Recv. Larger ones
// go as spans, which are not copied.
const copyLimit = 4 << 10

func (s *side) prepareBlocking(ctx context.Context, ready *trial.Side) error {
	var pipe trial.Pipe = plainPipe{s}
	if s.plan.Size > copyLimit {
		pipe = spanPipe{s}
	}
	ready.Run = trial.Converse(s.plan, s.initiator, pipe, s.in.Ring, s.out.Ring)
	if s.plan.Posted == 0 {
		return nil
	}
	queue := s.node.NewQueue(s.plan.Posted) // It closes with the node.
	for i := range s.plan.Posted {
		if _, err := queue.Submit(ctx, s.peer.RecvOp(sdk.OpID(i), tagUnused+sdk.Tag(i), sdk.Span{})); err != nil {
			return err
		}
	}
	ready.Audit = func() error {
		waiting := min(s.node.Stats().Operations, s.plan.Posted)
		return trial.Expect("the number of receives still posted", uint64(waiting), uint64(s.plan.Posted))
	}
	return nil
}

type plainPipe struct{ *side }

func (p plainPipe) Send(ctx context.Context, slot int, _ bool) error {
	return p.peer.Send(ctx, tagData, p.out.Slot(slot))
}

func (p plainPipe) Recv(ctx context.Context, slot int) (int, error) {
	message, err := p.peer.Recv(ctx, tagData, p.in.Slot(slot))
	return message.N, err
}

type spanPipe struct{ *side }

func (p spanPipe) Send(ctx context.Context, slot int, _ bool) error {
	return p.peer.SendSpan(ctx, tagData, p.out.span(slot))
}

func (p spanPipe) Recv(ctx context.Context, slot int) (int, error) {
	message, err := p.peer.RecvSpan(ctx, tagData, p.in.span(slot))
	return message.N, err
}
