package hostnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var laptop = Host{
	{"lo", netip.MustParsePrefix("127.0.0.1/8"), true},
	{"docker0", netip.MustParsePrefix("172.17.0.1/16"), true},
	{"eth0", netip.MustParsePrefix("fe80::a/64"), true},
	{"eth0", netip.MustParsePrefix("2001:db8::a/64"), true},
	{"eth0", netip.MustParsePrefix("192.0.2.1/24"), true},
	{"unplugged", netip.MustParsePrefix("198.51.100.1/24"), false},
	{"veth1", netip.MustParsePrefix("fe80::c/64"), true},
}

func ports(text string) (ports []netip.AddrPort) {
	for field := range strings.FieldsSeq(text) {
		ports = append(ports, netip.MustParseAddrPort(field))
	}
	return ports
}

func TestTheLikeliestAddressesAreToldFirst(t *testing.T) {
	assert.Equal(t, "[192.0.2.1 2001:db8::a 172.17.0.1 127.0.0.1 fe80::a fe80::c]", fmt.Sprint(laptop.Usable("eth0")))
}

func TestAddressesThatThisHostHasTooAreTriedLast(t *testing.T) {
	assert.Equal(t,
		ports("192.0.2.2:7 203.0.113.9:7 [fe80::b%eth0]:7 [fe80::b%veth1]:7 172.17.0.1:7 127.0.0.1:7 [fe80::c%veth1]:7"),
		laptop.Order(ports("172.17.0.1:7 203.0.113.9:7 192.0.2.2:7 127.0.0.1:7 [fe80::b]:7 [fe80::c]:7")))
}

type closer chan struct{}

func (c closer) Close() error { close(c); return nil }

func TestARacePassesOverPortsThatFailOrHangAndClosesLateWinners(t *testing.T) {
	late, winner := make(closer), make(closer)
	got, err := Race(t.Context(), ports("127.0.0.1:1 127.0.0.1:2 127.0.0.1:3"), func(ctx context.Context, port netip.AddrPort) (closer, error) {
		switch port.Port() {
		case 1:
			return nil, errors.New("refused")
		case 2:
			<-ctx.Done()
			return late, nil
		}
		return winner, nil
	})
	require.NoError(t, err)
	assert.Equal(t, winner, got)
	<-late
}

func TestARaceThatNoneWinsGivesEveryReason(t *testing.T) {
	try := func(_ context.Context, port netip.AddrPort) (closer, error) { return nil, errors.New(port.String()) }
	_, err := Race(t.Context(), ports("127.0.0.1:1 127.0.0.1:2"), try)
	assert.EqualError(t, err, "127.0.0.1:1\n127.0.0.1:2")
	_, err = Race(t.Context(), nil, try)
	assert.Error(t, err)
}

func FuzzRoutes(f *testing.F) {
	const byDefault = "\neth1\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"
	f.Add("Iface\tDestination\tGateway\neth0\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF")
	f.Fuzz(func(t *testing.T, table string) {
		if name := defaultRouteIn([]byte(table + byDefault)); name != "eth1" {
			require.Contains(t, strings.Fields(table), name)
			require.GreaterOrEqual(t, strings.Count(table, "00000000"), 2)
		}
	})
}
