package linkcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/weft-fabric/weft/sdk"
)

// Serve is the listening side of one check: that of the first peer to greet it. It closes the
// listener then, and each round listens at its address, so a firewall has one port to allow.
func (s *Side) Serve(ctx context.Context, listener *sdk.Listener) error {
	defer listener.Close()
	for {
		peer, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		c := converse(peer)
		patience, cancel := within(ctx, stepLimit)
		greeting, err := c.hear(patience)
		cancel()
		if err == nil && greeting.Step == stepGreet && greeting.Host != nil {
			s.introduce(greeting.Host, peer)
			server := server{Side: s, address: listener.Addr().String()}
			if err := errors.Join(listener.Close(), c.tell(ctx, note{Step: stepGreet, Host: &s.Host})); err != nil {
				return err
			}
			return errors.Join(server.answer(ctx, c), server.closeRound())
		}
		if ctx.Err() == nil {
			s.Log.Warn("turned a peer away", "peer", peer, "reason", cmp.Or(err, errStranger))
		}
		_ = peer.Close() // It is no concern of the check.
	}
}

type server struct {
	*Side
	address string
	target  *target // of the round that is open
}

func (s *server) answer(ctx context.Context, c *conversation) error {
	for {
		request, err := c.hear(ctx)
		if err != nil {
			return fmt.Errorf("the check was cut short: %w", err)
		}
		if request.Step == stepEnd {
			return nil
		}
		answer, err := s.carryOut(ctx, request)
		if answer.Step = request.Step; err != nil {
			answer.Failure = err.Error()
		}
		if err := c.tell(ctx, answer); err != nil {
			return err
		}
	}
}

func (s *server) carryOut(ctx context.Context, request note) (answer note, err error) {
	ctx, cancel := within(ctx, stepLimit)
	defer cancel()
	switch t := s.target; {
	case request.Step == stepPrint:
		request.Finding.addTo(s.Report)
	case request.Step == stepClose:
		err = s.closeRound()
	case request.Step == stepOpen && t == nil:
		return s.openRound(ctx, request.Round)
	case t == nil:
		err = errStranger
	case request.Step == stepFill:
		fill(t.window.Bytes(), request.Seed)
	case request.Step == stepNotice:
		if err = t.window.Wait(ctx, notice, 1); err == nil {
			answer.CRC = sdk.Checksum(t.window.Bytes())
		}
	case request.Step == stepSum:
		answer.CRC = sdk.Checksum(t.window.Bytes())
	case request.Step == stepSumFile:
		data := make([]byte, fileSize)
		_, err = t.file.ReadAt(data, 0)
		answer.CRC = sdk.Checksum(data)
	case request.Step == stepRevoke:
		err = t.window.Revoke(ctx)
	default:
		err = errStranger
	}
	return answer, err
}

// target is the listening side's node in one round.
type target struct {
	node    *sdk.Node
	regions []*sdk.Region
	window  *sdk.Window
	file    *os.File
	echoing sync.WaitGroup
}

func (s *server) openRound(ctx context.Context, r round) (answer note, err error) {
	if _, ok := s.Host.choice(r.Provider); !ok || r.Size < sizePerLink || r.Size > maxSize {
		return note{}, errStranger
	}
	t := new(target)
	if t.node, err = sdk.Open(ctx, r.configure(s.Config), sdk.WithLogger(s.Log)); err != nil {
		return note{}, err
	}
	s.target = t
	if t.window, err = t.expose(t.node.Alloc(r.Size)); err != nil {
		return note{}, err
	}
	if t.file, err = os.CreateTemp("", "weft-doctor-"); err != nil {
		return note{}, err
	}
	mapped, err := t.expose(t.node.MapFile(t.file, fileSize))
	if err != nil {
		return note{}, err
	}
	listener, err := t.node.Listen(s.address, s.Credentials...)
	if err != nil {
		return note{}, err
	}
	t.echoing.Go(func() { t.echo(listener) })
	return note{Window: t.window.Token(), File: mapped.Token()}, nil
}

func (t *target) expose(region *sdk.Region, err error) (*sdk.Window, error) {
	if err != nil {
		return nil, err
	}
	t.regions = append(t.regions, region)
	return region.Expose(0, region.Len(), sdk.ReadWrite)
}

// echo returns each message to its sender, until the node closes. The sender reports any failure.
func (t *target) echo(listener *sdk.Listener) {
	ctx := context.Background()
	peer, err := listener.Accept(ctx)
	_ = listener.Close()
	buffer := make([]byte, largeMessage)
	for err == nil {
		var m sdk.Message
		if m, err = peer.Recv(ctx, tagEcho, buffer); err == nil {
			err = peer.Send(ctx, tagEcho, buffer[:m.N])
		}
	}
}

func (s *server) closeRound() error {
	t := s.target
	if t == nil {
		return nil
	}
	s.target = nil
	err := t.node.Close()
	t.echoing.Wait()
	for _, region := range t.regions {
		err = errors.Join(err, region.Close())
	}
	if t.file != nil {
		err = errors.Join(err, t.file.Close(), os.Remove(t.file.Name()))
	}
	return err
}
