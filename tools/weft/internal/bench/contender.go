// Package bench is Weft's part in the benchmarks of package trial. It uses the
// public API alone, as an application that cares for speed would.
package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

const (
	tagData sdk.Tag = iota + 1
	tagToken
	// tagUnused and those above it are never sent.
	tagUnused
)

// Contender opens a node for each side. It implements [trial.Contender].
type Contender struct {
	Config config.Config
	// Logger may be nil.
	Logger *slog.Logger
	// Credentials are for the handshake. Admitted, unless nil, is called on the target once a peer has passed that.
	Credentials []sdk.ConnOption
	Admitted    func()
}

// Dial implements [trial.Contender].
func (c Contender) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	return c.open(ctx, plan, true, func(s *side) error {
		target, err := address()
		if err != nil {
			return err
		}
		if plan.Work == trial.Stream {
			s.conn, err = fabnet.Dial(ctx, s.node, target, c.Credentials...)
		} else {
			s.peer, err = s.node.Dial(ctx, target, c.Credentials...)
		}
		return err
	})
}

// Accept implements [trial.Contender].
func (c Contender) Accept(ctx context.Context, plan trial.Plan, address string, listening func(net.Addr) error) (*trial.Side, error) {
	return c.open(ctx, plan, false, func(s *side) error {
		if plan.Work == trial.Stream {
			return s.acceptStream(ctx, address, c.Credentials, listening)
		}
		listener, err := s.node.Listen(address, c.Credentials...)
		if err != nil {
			return err
		}
		defer listener.Close()
		if err := listening(listener.Addr()); err != nil {
			return err
		}
		s.peer, err = listener.Accept(ctx)
		return err
	})
}

// side is a node, its one peer, and the buffers of a plan.
type side struct {
	plan      trial.Plan
	initiator bool
	node      *sdk.Node
	peer      *sdk.Peer
	conn      net.Conn // in place of the peer, in a stream
	in, out   ring
	regions   []*sdk.Region
}

// ring is a [trial.Ring] in registered memory.
type ring struct {
	*trial.Ring
	region *sdk.Region
	mirror []byte // the ring's memory, if the region is a GPU's
}

func (r ring) span(slot int) sdk.Span { return r.region.Span(r.Offset(slot), r.Size) }

func (c Contender) open(ctx context.Context, plan trial.Plan, initiator bool, connect func(*side) error) (*trial.Side, error) {
	var options []sdk.Option
	if c.Logger != nil {
		options = append(options, sdk.WithLogger(c.Logger))
	}
	if plan.Work == trial.Stream && len(c.Config.Providers) > 1 {
		return nil, errors.New("a stream cannot tell which of several providers it runs on; name one with --provider")
	}
	if plan.Memory == trial.CUDA {
		c.Config.GPUMemory = config.CUDA
	}
	node, err := sdk.Open(ctx, c.Config, options...)
	if err != nil {
		return nil, err
	}
	s := &side{plan: plan, initiator: initiator, node: node}
	var ready *trial.Side
	if err = connect(s); err == nil {
		if c.Admitted != nil {
			c.Admitted()
		}
		ready, err = s.prepare(ctx)
	}
	if err != nil {
		_ = s.close() // The first failure is the one to report.
		return nil, err
	}
	return ready, nil
}

func (s *side) prepare(ctx context.Context) (ready *trial.Side, err error) {
	in, out := s.plan.Shapes(s.initiator)
	if s.in, err = s.newRing(in); err != nil {
		return nil, err
	}
	if s.out, err = s.newRing(out); err != nil {
		return nil, err
	}
	ready = &trial.Side{In: s.in.Ring, Out: s.out.Ring, Close: s.close}
	if ready.Fabric, err = s.fabric(); err != nil {
		return nil, err
	}
	if s.plan.Memory == trial.CUDA {
		s.mirror(ready)
	}
	switch work := s.plan.Work; {
	case work == trial.Write || work == trial.Read || work == trial.FetchAdd:
		err = s.prepareRMA(ctx, ready)
	case work == trial.Register:
		err = s.prepareRegister(ready)
	case work == trial.Rate && s.plan.Senders == 0:
		err = s.prepareQueued(ctx, ready)
	case work == trial.Stream:
		s.prepareStream(ctx, ready)
	default:
		err = s.prepareBlocking(ctx, ready)
	}
	return ready, err
}

func (s *side) newRing(shape trial.Shape) (r ring, err error) {
	if shape.Depth == 0 {
		return ring{}, nil
	}
	if s.plan.Memory == trial.CUDA {
		return s.newGPURing(shape)
	}
	r.Ring, err = trial.NewRing(shape.Size, shape.Depth, func(length int) ([]byte, error) {
		if r.region, err = s.node.Alloc(length); err != nil {
			return nil, err
		}
		s.regions = append(s.regions, r.region)
		return r.region.Bytes(), nil
	})
	return r, err
}

func (s *side) fabric() (trial.Fabric, error) {
	version, err := sys.Version()
	f := trial.Fabric{Libfabric: fmt.Sprintf("%d.%d", sys.FI_MAJOR(version), sys.FI_MINOR(version))}
	for _, device := range s.node.Devices() {
		// A stream does not tell what it runs on, but its node has only the one provider.
		if s.peer == nil || device.Provider == s.peer.Provider() && device.Endpoint == s.peer.Endpoint() {
			f.Provider, f.Endpoint, f.Stack = device.Provider.String(), device.Endpoint.String(), device.Layers
		}
	}
	return f, err
}

func (s *side) close() error {
	err := s.node.Close()
	for _, region := range s.regions {
		err = errors.Join(err, region.Close())
	}
	return err
}
