package main

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/weft-fabric/weft/sdk"
)

type client struct {
	node    *sdk.Node
	channel *grpc.ClientConn
}

func (c *client) put(ctx context.Context, key string, value []byte) error {
	_, err := c.lend(ctx, "Put", request{Key: key, CRC: sdk.Checksum(value)}, value, sdk.ReadOnly)
	return err
}

// get returns the part of buf that the value fills.
func (c *client) get(ctx context.Context, key string, buf []byte) ([]byte, error) {
	answer, err := c.lend(ctx, "Get", request{Key: key}, buf, sdk.ReadWrite)
	if err != nil {
		return nil, err
	}
	if answer.Size < 0 || answer.Size > len(buf) || sdk.Checksum(buf[:answer.Size]) != answer.CRC {
		return nil, fmt.Errorf("get %q: %w", key, sdk.ErrChecksum)
	}
	return buf[:answer.Size], nil
}

// lend opens buf to the server for one call.
func (c *client) lend(ctx context.Context, name string, r request, buf []byte, rights sdk.Rights) (answer reply, err error) {
	if r.Client, err = c.node.Address(); err != nil {
		return reply{}, err
	}
	region, err := c.node.Register(buf)
	if err != nil {
		return reply{}, err
	}
	// Closing revokes the token, so the server cannot touch buf afterwards, even
	// if the call timed out while it was at work.
	defer func() { err = errors.Join(err, region.Close()) }()
	window, err := region.Expose(0, len(buf), rights)
	if err != nil {
		return reply{}, err
	}
	r.Buffer = window.Token()
	return invoke(ctx, c.channel, name, r)
}
