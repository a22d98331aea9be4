//go:build cgo && linux

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/cluster"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestTheManualsNodesFindEachOther(t *testing.T) {
	etcdClient, ctx := newEtcd(t).client, bounded(t)
	node, other := sdktest.Node(t), sdktest.Node(t)
	region := must(node.Register([]byte("weights")))
	defer region.Close()
	window := must(region.Expose(0, region.Len(), sdk.ReadOnly))

	c := cluster.New(etcdClient, "/weft/training")

	// Each node publishes its address, and any tokens.
	membership := must(c.Join(ctx, cluster.Member{Name: "worker-1", Address: must(node.Address())}))
	check(membership.Publish(ctx, "weights", window.Token()))

	// Another waits for both. They may start in any order.
	member := must(c.Resolve(ctx, "worker-1", "weights"))
	peer := must(other.AddPeer(ctx, member.Address))
	remote := must(peer.Attach(ctx, member.Tokens["weights"]))

	got := make([]byte, remote.Len())
	check(remote.Read(ctx, sdk.Bytes(got), 0))
	assert.Equal(t, "weights", string(got))
	assert.NoError(t, membership.Leave(ctx))
}
