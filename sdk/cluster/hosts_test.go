//go:build cgo && linux

package cluster_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/cluster"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"member": member})
	m.Run()
}

// member takes a name, its own IP address, etcd's, and a text to expose. For each
// name that it is sent, it answers with that member's text; for "again", with
// the last one's, without asking etcd.
func member(p *rig.Parent) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	node, err := sdk.Open(ctx, config.Config{Bind: config.Bind(p.Args[1]), PeerTimeout: config.Duration(patience), ProgressDeadline: config.Duration(patience)})
	if err != nil {
		return err
	}
	defer node.Close()
	region, err := node.Register([]byte(p.Args[3]))
	if err != nil {
		return err
	}
	window, err := region.Expose(0, region.Len(), sdk.ReadOnly)
	if err != nil {
		return err
	}
	address, err := node.Address()
	if err != nil {
		return err
	}
	client, err := dialEtcd(p.Args[2])
	if err != nil {
		return err
	}
	c := cluster.New(client, prefix)
	self := cluster.Member{Name: p.Args[0], Address: address, Tokens: map[string]sdk.Token{"text": window.Token()}}
	membership, err := c.Join(ctx, self, cluster.WithTTL(5*time.Second))
	if err != nil {
		return err
	}
	p.Send("joined")
	var other cluster.Member
	for name, err := p.Line(); err == nil; name, err = p.Line() {
		if name != "again" {
			if other, err = c.Resolve(ctx, name, "text"); err != nil {
				return err
			}
		}
		text, err := readText(ctx, node, other)
		if err != nil {
			return err
		}
		p.Send("%s", text)
	}
	return membership.Leave(ctx)
}

func readText(ctx context.Context, node *sdk.Node, m cluster.Member) ([]byte, error) {
	peer, err := node.AddPeer(ctx, m.Address)
	if err != nil {
		return nil, err
	}
	remote, err := peer.Attach(ctx, m.Tokens["text"])
	if err != nil {
		return nil, err
	}
	text := make([]byte, remote.Len())
	return text, remote.Read(ctx, sdk.Bytes(text), 0)
}

// The hosts form a star around etcd's, which routes between them.
func TestHostsFindEachOtherThroughADeathAndARestartOfEtcd(t *testing.T) {
	e := newEtcd(t)
	require.NoError(t, e.host.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
	var starters []func(text string) *rig.Child
	for i := range 3 {
		host := rig.NewNamespace(t)
		hub, own := rig.Connect(e.host, host, uint8(i))
		host.IP("route", "add", "default", "via", hub.Addr.String())
		starters = append(starters, func(text string) *rig.Child {
			child := rig.Start(t, "member", rig.In(host), rig.Args(strconv.Itoa(i), own.Addr.String(), hub.Addr.String(), text))
			child.Expect("joined")
			return child
		})
	}
	ask := func(child *rig.Child, name string) string { child.Send("%s", name); return child.Line() }
	next := e.watch()
	var members []*rig.Child
	for i, start := range starters {
		members = append(members, start(fmt.Sprint("text ", i)))
		require.Equal(t, fmt.Sprint(i, " joined [text]"), next())
	}
	for i, child := range members {
		other := (i + 1) % len(members)
		assert.Equal(t, fmt.Sprint("text ", other), ask(child, strconv.Itoa(other)))
	}

	// Transfers go on without etcd. A member dies meanwhile, and is started again
	// as soon as etcd is back, while its old entry is still there.
	e.process.Kill()
	assert.Equal(t, "text 1", ask(members[0], "again"))
	members[2].Kill()
	e.start()
	members[2] = starters[2]("new text 2")
	assert.Equal(t, "2 left [text]", next())
	assert.Equal(t, "2 joined [text]", next())
	assert.Equal(t, "new text 2", ask(members[1], "2"))
	assert.Equal(t, "text 0", ask(members[2], "0"))

	// The others' leases were renewed across the restart, so their first event is this.
	for i, child := range members {
		require.NoError(t, child.Wait())
		assert.Equal(t, fmt.Sprint(i, " left [text]"), next())
	}
}
