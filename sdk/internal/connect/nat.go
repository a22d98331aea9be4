package connect

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/hostnet"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A listener in a container, or behind any other NAT, names its fabric port at an
// address that the dialer may have no route to. The port may be published, like that
// of the handshake, at the address that was dialled.

// natProbeLimit bounds the search for the fabric's port, well within a handshake's time.
const natProbeLimit = 4 * time.Second

// translation is a listener's fabric port, at its own address and at the one that was dialled.
type translation struct {
	private, public netip.AddrPort
	// published says that the links go to public.
	published bool
}

// translate notices a listener behind a NAT, and has its link go to the address that works.
func (c *call) translate(ctx context.Context) error {
	private, _ := c.theirs.Names[0].IP()
	dialled := addrPortOf(c.RemoteAddr()).Addr()
	if !c.transport.Traits.Listens || len(c.theirs.Names) > 1 || !private.IsValid() || private.Addr() != c.theirs.Via || c.theirs.Via == dialled.WithZone("") {
		return nil
	}
	nat := &translation{private: private, public: netip.AddrPortFrom(dialled, private.Port())}
	ports := []netip.AddrPort{nat.public, nat.private}
	if c.direct {
		ports = ports[1:]
	}
	ctx, cancel := context.WithTimeout(ctx, natProbeLimit)
	defer cancel()
	// The provider takes a connection that says nothing for a stranger's, and drops it.
	conn, err := hostnet.Race(ctx, ports, func(ctx context.Context, port netip.AddrPort) (net.Conn, error) {
		return c.node.dialTCP(ctx, port.String())
	})
	if err != nil {
		// The cause stays out of the chain, where a refusal would be taken for the listener's.
		return nat.explain(fmt.Errorf("%w: %s", op.ErrPeerLost, err.Error()))
	}
	c.nat, nat.published = nat, addrPortOf(conn.RemoteAddr()) == nat.public
	if nat.published {
		c.theirs.Names = []wire.Name{c.theirs.Names[0].WithIP(dialled)}
	}
	return conn.Close()
}

func (t *translation) explain(err error) error {
	return fmt.Errorf("the listener is behind a NAT or a port mapping, and its fabric's port is reached neither at %v nor at %v: "+
		`publish TCP port %[3]d there too, under the same number, and have it keep that port with bind = "0.0.0.0:%[3]d": %w`,
		t.public, t.private, t.private.Port(), err)
}
