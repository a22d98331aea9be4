//go:build linux

package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

// addBridge gives a host the bridge that Docker makes, with a carrier.
func addBridge(ns *rig.Namespace) {
	ns.IP("link", "add", "docker0", "type", "veth", "peer", "name", "container")
	ns.IP("address", "add", "172.17.0.1/16", "dev", "docker0")
	ns.IP("link", "set", "container", "up")
	ns.IP("link", "set", "docker0", "up")
}

func awaitCarriers(t testing.TB, namespaces ...*rig.Namespace) {
	eventually(t, func() error {
		for _, ns := range namespaces {
			if links := ns.IP("link", "show"); strings.Contains(links, "NO-CARRIER") || strings.Contains(links, "state DOWN") {
				return errors.New(links)
			}
		}
		return nil
	})
}

func TestAnAddressWorksOnHostsWithAContainerBridge(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{"default route on the link": "veth0", "default route elsewhere": "docker0"} {
		t.Run(name, func(t *testing.T) {
			ways := []way{addedAuto, addedRDM}
			if route == "veth0" {
				ways = append(ways, greetedRDM) // which is what a released node does
			}
			each(t, ways, func(t *testing.T, w way) {
				s := newSite(t)
				for _, ns := range []*rig.Namespace{s.west, s.east} {
					addBridge(ns)
					ns.IP("route", "add", "default", "dev", route)
				}
				awaitCarriers(t, s.west, s.east)
				a, b := spawnAt(t, w.plain(0), "127.0.0.1:0", rig.In(s.west)), spawnAt(t, w.plain(0), "127.0.0.1:0", rig.In(s.east))
				a.connect(w, b.contact)
			})
		})
	}
}

// overhear takes connections at a free port, answers them with reply, and keeps what they say.
func overhear(t testing.TB, reply string) (netip.AddrPort, <-chan string) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	heard := make(chan string, 1)
	go func() {
		if conn, err := socket.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, reply)
			said, _ := io.ReadAll(conn)
			heard <- string(said)
		}
	}()
	return netip.MustParseAddrPort(socket.Addr().String()), heard
}

func TestAStrangerAtOneOfAnAddressesPortsLearnsNothingAndStopsNoOne(t *testing.T) {
	t.Parallel()
	cfg := addedAuto.config(never)
	node, other := open(t, cfg), open(t, cfg)
	owner, wrong := serve(t, node, cfg), serve(t, other, cfg)
	var real, anotherNode netip.AddrPort
	var secret wire.Secret
	editAddress(t, owner.Address, func(a *wire.Address) { real, secret = a.Contacts[0], a.Secret })
	editAddress(t, wrong.Address, func(a *wire.Address) { anotherNode = a.Contacts[0] })
	silent, _ := overhear(t, "")
	curious, heard := overhear(t, preamble+step(fmt.Sprintf(`{"nonce":%s}`, rig.JSON(t, randomBytes(32))))+step(`{}`))
	passesOn := netip.MustParseAddrPort(relay(t, real.String(), func(_ int, data []byte) []byte { return data }))

	owner.Address = editAddress(t, owner.Address, func(a *wire.Address) { a.Contacts = []netip.AddrPort{passesOn} })
	_, err := open(t, cfg).AddPeer(bounded(t), owner.Address)
	require.ErrorIs(t, err, sdk.ErrRefused, "a proof made for one port is good at no other")

	owner.Address = editAddress(t, owner.Address, func(a *wire.Address) { a.Contacts = []netip.AddrPort{silent, curious, anotherNode, real} })
	addedAuto.connect(t, open(t, cfg), owner.contact)
	said := await(t, "the stranger's notes", heard)
	require.Contains(t, said, "proof")
	for _, spelling := range append(spellings(secret.Bytes()), fmt.Sprint(secret[0]), fmt.Sprint(secret[1])) {
		require.NotContains(t, said, spelling)
	}
	require.Zero(t, other.Stats().Peers)
}

func TestAGreetingDoesNotHoldTheSecret(t *testing.T) {
	t.Parallel()
	cfg, wiretap := greetedRDM.config(never), new(logbook)
	var secret wire.Secret
	address := editAddress(t, serve(t, open(t, cfg), cfg).Address, func(a *wire.Address) {
		name := a.Routes[0].Names[0]
		tap := relay(t, ofi.DescribeName(config.TCP, name), func(_ int, data []byte) []byte {
			slog.New(wiretap).Info(string(data))
			return data
		})
		binary.BigEndian.PutUint16(name[2:], netip.MustParseAddrPort(tap).Port())
		secret, a.Contacts = a.Secret, nil
	})
	node, ctx := open(t, cfg), bounded(t)
	background(func() error { _, err := node.AddPeer(ctx, address); return err })
	wiretap.await(t, `"pairs"`, 1)
	require.Contains(t, wiretap.String(), `"proof"`)
	require.NotContains(t, wiretap.String(), fmt.Sprint(secret[0]))
}

// container returns a client's host, and a server's behind a NAT that publishes these ports.
func container(t *testing.T, ports string) (outside, inside *rig.Namespace, public netip.Addr) {
	outside, inside = rig.NewNamespace(t), rig.NewNamespace(t)
	host := rig.NewNamespace(t)
	_, uplink := rig.Connect(outside, host, 1)
	gateway, private := rig.Connect(host, inside, 2)
	inside.IP("route", "add", "default", "via", gateway.Addr.String())
	outside.IP("route", "add", "blackhole", "default")
	require.NoError(t, host.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
	host.Filter(fmt.Sprintf(`table ip nat { chain in { type nat hook prerouting priority -100; ip daddr %v tcp dport { %s } dnat to %v; }; }`,
		uplink.Addr, ports, private.Addr))
	return outside, inside, uplink.Addr
}

func TestAServerInAContainerIsReachedThroughItsPublishedPorts(t *testing.T) {
	t.Parallel()
	outside, inside, public := container(t, "7000, 7001")
	server := spawnAt(t, config.Config{Bind: "0.0.0.0:7001"}, ":7000", rig.In(inside))
	server.Listen = public.String() + ":7000"
	spawnAt(t, config.Config{}, "127.0.0.1:0", rig.In(outside)).connect(dialledMsg, server.contact)
}

func TestAServerThatPublishesOnlyItsListenerIsToldWhichPortIsMissing(t *testing.T) {
	t.Parallel()
	outside, inside, public := container(t, "7000")
	server := spawnAt(t, config.Config{}, ":7000", rig.In(inside))
	server.Listen = public.String() + ":7000"
	client := spawnAt(t, config.Config{}, "127.0.0.1:0", rig.In(outside))
	failure := client.Ask(order{Verb: doConnect, Way: dialledMsg, To: &server.contact}).Err
	port := regexp.MustCompile(`publish TCP port (\d+) .* bind = "0.0.0.0:(\d+)"`).FindStringSubmatch(failure)
	require.NotNil(t, port, failure)
	require.Equal(t, port[1], port[2])
	require.NoError(t, inside.Do(func() error {
		conn, err := net.Dial("tcp", "10.99.2.2:"+port[1])
		if err != nil {
			return err
		}
		return conn.Close()
	}), "the port that is named is the fabric's")
}

func TestHostsWithOnlyLinkLocalAddressesConnect(t *testing.T) {
	each(t, []way{dialledMsg, dialledRDM, addedAuto}, func(t *testing.T, w way) {
		s := site{t: t, west: rig.NewNamespace(t), east: rig.NewNamespace(t)}
		rig.Connect(s.west, rig.NewNamespace(t), 2) // so that the two hosts number the link differently
		s.inWest, s.inEast = rig.Connect(s.west, s.east, 1)
		for address, end := range map[string]struct {
			ns   *rig.Namespace
			name string
		}{"fe80::a": {s.west, s.inWest.Name}, "fe80::b": {s.east, s.inEast.Name}} {
			end.ns.IP("address", "flush", "dev", end.name)
			end.ns.IP("address", "add", address+"/64", "dev", end.name, "nodad")
		}
		server := spawnAt(t, w.plain(0), ":7000", rig.In(s.east))
		server.Listen = "[fe80::b%" + s.inWest.Name + "]:7000"
		spawnAt(t, w.plain(0), "127.0.0.1:0", rig.In(s.west)).connect(w, server.contact)
	})
}
