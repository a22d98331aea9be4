package multirail

import (
	"context"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"host": playHost, "client": playClient, "writer": playWriter, "streamer": playStreamer})
	// These tests mostly wait for timeouts, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

const (
	mib        = 1 << 20
	windowSize = 16 * mib
	// hostSeed makes what a host's window holds at first.
	hostSeed = 1
)

func pattern(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// hostSpec describes a process that exposes one window and echoes every message.
type hostSpec struct {
	Config  config.Config
	Listen  string   // by default on loopback
	Extra   int      // zeros in the window, after windowSize bytes of pattern
	Devices []string // if set, the window is held to these
	File    string   // if set, the window is this file, and starts as zeros
}

// card is what a host says of itself.
type card struct {
	Listener string
	Address  sdk.Address `json:",omitzero"`
	Token    sdk.Token
	Fabric   sdk.FabricAddress
}

func playHost(parent *rig.Parent) (err error) {
	spec, err := rig.ReadSpec[hostSpec](parent)
	if err != nil {
		return err
	}
	ctx := context.Background()
	node, err := sdk.Open(ctx, spec.Config, sdk.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	window, err := spec.expose(node)
	if err != nil {
		return err
	}
	listener, err := node.Listen(spec.Listen)
	if err != nil {
		return err
	}
	go func() {
		for err := error(nil); err == nil; {
			_, err = listener.Accept(ctx)
		}
	}()
	go echo(ctx, node)

	c := card{Listener: listener.Addr().String(), Token: window.Token()}
	if spec.Config.Providers[0] != config.TCP {
		if c.Address, err = node.Address(); err != nil {
			return err
		}
		if c.Fabric, err = node.FabricAddress(); err != nil {
			return err
		}
	}
	return rig.Serve(parent, c, func(line string) (string, error) { return obey(ctx, node, window, line) })
}

func (spec hostSpec) expose(node *sdk.Node) (*sdk.Window, error) {
	if spec.File == "" {
		var place sdk.Placement
		if spec.Devices != nil {
			place = sdk.OnDevices(spec.Devices...)
		}
		region, err := node.AllocOn(windowSize+spec.Extra, place)
		if err != nil {
			return nil, err
		}
		copy(region.Bytes(), pattern(hostSeed, windowSize))
		return region.Expose(0, region.Len(), sdk.ReadWrite)
	}
	file, err := os.Create(spec.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	region, err := node.MapFile(file, windowSize)
	if err != nil {
		return nil, err
	}
	return region.Expose(0, region.Len(), sdk.ReadWrite)
}

func echo(ctx context.Context, node *sdk.Node) {
	for {
		m, err := node.RecvPooled(ctx, 0, sdk.Mask(0))
		if errors.Is(err, sdk.ErrClosed) {
			return
		}
		if err == nil {
			err = m.From.Send(ctx, m.Tag, m.Data)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "echo:", err)
		}
		m.Release()
	}
}

// obey answers through the pipe, so that looking at the window does not touch the fabric.
func obey(ctx context.Context, node *sdk.Node, window *sdk.Window, line string) (string, error) {
	var offset, length int
	var address string
	is := func(format string, args ...any) bool {
		_, err := fmt.Sscanf(line, format, args...)
		return err == nil
	}
	sum := func() string { return fmt.Sprint(sdk.Checksum(window.Bytes()[offset:][:length])) }
	switch {
	case is("sum %d %d", &offset, &length):
		return sum(), nil
	case is("sum-on-notice %d %d", &offset, &length):
		_, err := window.Next(ctx)
		return sum(), err
	case is("peers"):
		return fmt.Sprint(node.Stats().Peers), nil
	case is("dropped"):
		return fmt.Sprint(node.Stats().Dropped), nil
	case is("admit %s", &address):
		name, err := hex.DecodeString(address)
		if err == nil {
			_, err = node.AddForeignPeer(name)
		}
		return "", err
	case is("revoke"):
		err := window.Revoke(ctx)
		if errors.Is(err, sdk.ErrQuarantined) {
			return "quarantined", nil
		}
		return "", err
	case is("export"):
		foreign, _, err := window.Export()
		if err != nil {
			return "", err
		}
		text, err := foreign.MarshalText()
		return string(text), err
	}
	return "", errors.New("unknown command")
}

// host is the test's handle on playHost.
type host struct {
	*rig.Agent[card, string, string]
	card
}

func startHost(t testing.TB, spec hostSpec, options ...rig.Option) *host {
	t.Helper()
	if spec.Listen == "" {
		spec.Listen = "127.0.0.1:0"
	}
	agent := rig.Meet[card, string, string](rig.Start(t, "host", append(options, rig.Spec(spec))...))
	return &host{agent, agent.Card}
}

func (h *host) ask(format string, args ...any) string { return h.Ask(fmt.Sprintf(format, args...)) }

// holds reports whether the host's own processor sees data in its window.
func (h *host) holds(offset int, data []byte) bool {
	return h.ask("sum %d %d", offset, len(data)) == fmt.Sprint(sdk.Checksum(data))
}
