package sdk_test

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

// child starts a role, whose first argument is the fabric.
func (c *trial) child(role string, options ...rig.Option) *rig.Child {
	c.Helper()
	return rig.Start(c.T, role, append([]rig.Option{rig.Args(c.String()), rig.Timeout(hangLimit)}, options...)...)
}

// withNode runs a role on a node of its fabric, and closes that.
func withNode(parent *rig.Parent, role func(context.Context, *sdk.Node) error) error {
	f, err := parseFabric(parent.Args[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*hangLimit)
	defer cancel()
	node, err := sdk.Open(ctx, f.config())
	if err != nil {
		return err
	}
	return errors.Join(role(ctx, node), node.Close())
}

// owner is another process with a window that holds ownerSeed's noise. Once that
// is exposed, the process never calls the SDK again until it closes.
type owner struct {
	*rig.Agent[ownerCard, string, uint64]
	peer   *sdk.Peer
	remote *sdk.Remote
}

type ownerCard struct {
	Listener string
	Token    sdk.Token
}

const ownerSeed = 77

// startOwner connects node to a new owner. Its window is in the file, if one is named.
func (c *trial) startOwner(node *sdk.Node, size int, file string) owner {
	c.Helper()
	if c.remote == onGPU {
		return c.startGPUOwner(node, size, "cuMemAlloc")
	}
	return c.meetOwner(node, c.child("owner", rig.Args(strconv.Itoa(size), file)))
}

func (c *trial) startGPUOwner(node *sdk.Node, size int, allocator string) owner {
	c.Helper()
	return c.meetOwner(node, c.child("gpu-owner", rig.Args(strconv.Itoa(size), allocator)))
}

func (c *trial) meetOwner(node *sdk.Node, child *rig.Child) owner {
	c.Helper()
	o := owner{Agent: rig.Meet[ownerCard, string, uint64](child)}
	o.peer = c.dial(node, o.Card.Listener)
	o.remote = c.attach(o.peer, o.Card.Token)
	return o
}

func playOwner(parent *rig.Parent) error {
	return withNode(parent, func(_ context.Context, node *sdk.Node) error {
		region, err := ownerRegion(node, parent.Args[1], parent.Args[2])
		if err != nil {
			return err
		}
		copy(region.Bytes(), noise(ownerSeed, region.Len()))
		window, err := region.Expose(0, region.Len(), sdk.ReadWrite)
		if err != nil {
			return err
		}
		listener, err := node.Listen("127.0.0.1:0")
		if err != nil {
			return err
		}
		return rig.Serve(parent, ownerCard{listener.Addr().String(), window.Token()}, func(question string) (uint64, error) {
			return answerQuestion(question, region.Bytes())
		})
	})
}

func ownerRegion(node *sdk.Node, sizeText, path string) (*sdk.Region, error) {
	size, err := strconv.Atoi(sizeText)
	if err != nil {
		return nil, err
	}
	if path == "" {
		return node.Alloc(size)
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return node.MapFile(file, size)
}

func answerQuestion(question string, memory []byte) (uint64, error) {
	switch question {
	case "crc":
		return uint64(sdk.Checksum(memory)), nil
	case "cpu":
		return uint64(rig.CPUTime()), nil
	case "break-sync":
		return 0, failSyncs()
	}
	return 0, errors.New("no such question")
}
