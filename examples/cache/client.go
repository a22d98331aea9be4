package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

// tries is how often a get may lose its values between looking them up and reading them.
const tries = 3

type client struct {
	node  *sdk.Node
	calls *rpc.Client
}

func (c client) put(ctx context.Context, key string, value []byte) (err error) {
	region, err := c.node.Register(value)
	if err != nil {
		return err
	}
	// Closing revokes the token, so a server that is still at work cannot read on.
	defer func() { err = errors.Join(err, region.Close()) }()
	window, err := region.Expose(0, len(value), sdk.ReadOnly)
	if err != nil {
		return err
	}
	_, err = c.calls.Call(ctx, "put", []byte(key), rpc.WithToken(window.Token()), rpc.Idempotent())
	return err
}

// get reads the values of all the keys into buffer, one after the other, or fails with
// errMiss. Those of a model's layers, say, are of no use apart.
func (c client) get(ctx context.Context, buffer *sdk.Region, keys ...string) ([][]byte, error) {
	for range tries {
		tokens, err := c.lookup(ctx, keys)
		if err != nil {
			return nil, err
		}
		values, err := c.read(ctx, buffer, tokens)
		if !errors.Is(err, sdk.ErrRevoked) && !errors.Is(err, sdk.ErrPeerLost) && !errors.Is(err, sdk.ErrClosed) {
			return values, err
		}
		// A value was evicted or replaced meanwhile, or the server went away.
	}
	return nil, errMiss
}

func (c client) lookup(ctx context.Context, keys []string) (tokens []sdk.Token, err error) {
	var raw [][]byte // JSON would spoil a string that is not UTF-8.
	for _, key := range keys {
		raw = append(raw, []byte(key))
	}
	request, _ := json.Marshal(raw) // Bytes always marshal.
	reply, err := c.calls.Call(ctx, "lookup", request, rpc.Idempotent())
	if err == nil {
		err = json.Unmarshal(reply, &tokens)
	}
	return tokens, err
}

func (c client) read(ctx context.Context, buffer *sdk.Region, tokens []sdk.Token) ([][]byte, error) {
	server, err := c.calls.Peer(ctx)
	if err != nil {
		return nil, err
	}
	remotes, err := server.AttachAll(ctx, tokens)
	var parts []sdk.Part
	offset := 0
	for _, remote := range remotes {
		if remote != nil {
			defer remote.Detach() // so that evicting the value need not ask this client
			parts = append(parts, sdk.Part{Local: buffer.Span(offset, int(remote.Len())), Remote: remote})
			offset += int(remote.Len())
		}
	}
	if err == nil {
		err = server.ReadParts(ctx, parts)
	}
	if err != nil {
		return nil, err
	}
	var values [][]byte
	for _, part := range parts {
		values = append(values, part.Local.Bytes())
	}
	return values, nil
}
