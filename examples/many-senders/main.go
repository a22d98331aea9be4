// Many-senders has 64 goroutines send through one FI_EP_MSG endpoint, and each
// message land in the buffer that is meant for it.
//
// Weft matches tags itself, so this needs no FI_TAGGED, which connected verbs
// endpoints lack. It works in any order: here the receiver takes the last sender
// first, with credit for only 8 messages.
package main

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
)

const senders = 64

func main() { demo.Main(run, sdk.WithCredit(8, 8<<20)) }

// payload is what one sender sends: from nothing for the first to 8 MiB for the last.
func payload(sender int) []byte {
	return bytes.Repeat([]byte{byte(sender)}, 1<<(sender*24/(senders-1))/2)
}

func run(ctx context.Context, client, server *sdk.Node) error {
	out, in, err := demo.Connect(ctx, client, server)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for sender := range senders {
		group.Go(func() error { return out.Send(ctx, sdk.Tag(sender), payload(sender)) })
	}
	group.Go(func() error {
		for sender := senders - 1; sender >= 0; sender-- {
			want := payload(sender)
			buf := make([]byte, len(want))
			// The tag picks the goroutine, and From tells which node it is on.
			got, err := server.Recv(ctx, sdk.Tag(sender), buf)
			if err != nil {
				return err
			}
			if got.From != in || !bytes.Equal(got.Data, want) {
				return fmt.Errorf("the buffer of sender %d got %d bytes from %v that are not its own", sender, got.N, got.From)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d messages of %d to %d bytes came through one %v endpoint, each into its own buffer\n",
		server.Stats().Recv.Count, len(payload(0)), len(payload(senders-1)), in.Endpoint())
	return nil
}
