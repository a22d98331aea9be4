//go:build cgo && linux

package cluster_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/cluster"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

// newMember returns a real node's address, and a token named "data".
func newMember(t *testing.T, name string) cluster.Member {
	node := sdktest.Node(t)
	address, err := node.Address()
	require.NoError(t, err)
	region, err := node.Alloc(8)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, region.Close()) })
	window, err := region.Expose(0, 8, sdk.ReadOnly)
	require.NoError(t, err)
	return cluster.Member{Name: name, Address: address, Tokens: map[string]sdk.Token{"data": window.Token()}}
}

func (e *etcd) join(member cluster.Member, options ...cluster.JoinOption) *cluster.Membership {
	m, err := e.cluster.Join(bounded(e.t), member, options...)
	require.NoError(e.t, err)
	return m
}

// watch returns a function that describes the next event.
func (e *etcd) watch() func() string {
	next, stop := iter.Pull2(e.cluster.Watch(bounded(e.t)))
	e.t.Cleanup(stop)
	return func() string {
		event, err, ok := next()
		require.True(e.t, ok)
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(event.Member.Name, " ", event.Kind, " ", slices.Sorted(maps.Keys(event.Member.Tokens)))
	}
}

func TestAMemberIsSeenFromJoinToLeave(t *testing.T) {
	e, ctx := newEtcd(t), bounded(t)
	a, b := newMember(t, "a"), newMember(t, "ab")
	e.join(b, nil, cluster.WithTTL(patience))
	_, err := cluster.New(e.client, prefix+"2").Join(ctx, newMember(t, "elsewhere"))
	require.NoError(t, err)
	next := e.watch()
	assert.Equal(t, "ab joined [data]", next())
	resolved := make(chan cluster.Member)
	go func() {
		m, err := e.cluster.Resolve(ctx, "a", "data", "late")
		assert.NoError(t, err)
		resolved <- m
	}()

	m := e.join(a, cluster.WithTTL(patience))
	assert.Equal(t, "a joined [data]", next())
	members, err := e.cluster.Members(ctx)
	require.NoError(t, err)
	assert.Equal(t, []cluster.Member{a, b}, members)

	require.ErrorIs(t, m.Publish(ctx, "bad", sdk.Token{}), sdk.ErrInvalid)
	require.NoError(t, m.Publish(ctx, "late", a.Tokens["data"]))
	assert.Equal(t, "a changed [data late]", next())
	assert.Equal(t, a.Tokens["data"], (<-resolved).Tokens["late"])
	assert.Len(t, a.Tokens, 1, "the caller's map is its own")
	require.NoError(t, m.Withdraw(ctx, "data"))
	assert.Equal(t, "a changed [late]", next())

	require.NoError(t, m.Err())
	require.NoError(t, m.Leave(ctx))
	require.NoError(t, m.Leave(ctx))
	assert.Equal(t, "a left [late]", next())
	assert.ErrorIs(t, m.Publish(ctx, "data", a.Tokens["data"]), sdk.ErrClosed)
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err = e.cluster.Resolve(brief, "a")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestBadInputAndUnreadableEntries(t *testing.T) {
	e, ctx := newEtcd(t), bounded(t)
	good := newMember(t, "good")
	for _, bad := range []cluster.Member{
		{Address: good.Address}, {Name: "a/b", Address: good.Address}, {Name: "no address"},
		{Name: "bad token name", Address: good.Address, Tokens: map[string]sdk.Token{"\xff": good.Tokens["data"]}},
	} {
		_, err := e.cluster.Join(ctx, bad)
		assert.ErrorIs(t, err, sdk.ErrInvalid, bad.Name)
	}
	_, err := e.cluster.Join(ctx, good, cluster.WithTTL(5))
	assert.ErrorIs(t, err, sdk.ErrInvalid)

	_, err = e.client.Put(ctx, prefix+"/members/future", `{"format":2,"address":[]}`)
	require.NoError(t, err)
	e.join(good, cluster.WithTTL(patience))
	next := e.watch()
	assert.Contains(t, next(), "it has format 2")
	assert.Equal(t, "good joined [data]", next())
	members, err := e.cluster.Members(ctx)
	assert.ErrorIs(t, err, cluster.ErrFormat)
	assert.Equal(t, []cluster.Member{good}, members)
	_, err = e.cluster.Resolve(ctx, "future")
	assert.ErrorIs(t, err, cluster.ErrFormat)
}

func TestALiveMemberKeepsItsName(t *testing.T) {
	e, ctx := newEtcd(t), bounded(t)
	first := newMember(t, "a")
	e.join(first, cluster.WithTTL(5*time.Second))
	_, err := e.cluster.Join(ctx, newMember(t, "a"))
	require.ErrorIs(t, err, cluster.ErrNameTaken)
	require.NoError(t, ctx.Err())
	got, err := e.cluster.Resolve(ctx, "a")
	require.NoError(t, err)
	assert.Equal(t, first, got)
}

func TestALostLeaseIsReplacedUnlessTheNameIsGone(t *testing.T) {
	e, ctx := newEtcd(t), bounded(t)
	const key = prefix + "/members/a"
	m, next := e.join(newMember(t, "a"), cluster.WithTTL(3*time.Second)), e.watch()
	require.Equal(t, "a joined [data]", next())
	entry, err := e.client.Get(ctx, key)
	require.NoError(t, err)
	_, err = e.client.Revoke(ctx, clientv3.LeaseID(entry.Kvs[0].Lease))
	require.NoError(t, err)
	assert.Equal(t, "a left [data]", next())
	assert.Equal(t, "a joined [data]", next())

	_, err = e.client.Put(ctx, key, "another's")
	require.NoError(t, err)
	awaitEnd(t, m)
	assert.ErrorIs(t, m.Err(), cluster.ErrNameTaken)
	require.NoError(t, m.Leave(ctx))
	entry, err = e.client.Get(ctx, key)
	require.NoError(t, err)
	assert.Equal(t, "another's", string(entry.Kvs[0].Value))
}

func awaitEnd(t *testing.T, m *cluster.Membership) {
	select {
	case <-m.Done():
	case <-time.After(patience):
		t.Fatal("the membership goes on")
	}
}

func TestClosingTheClientEndsAll(t *testing.T) {
	e := newEtcd(t)
	m, next := e.join(newMember(t, "a"), cluster.WithTTL(3*time.Second)), e.watch()
	require.Equal(t, "a joined [data]", next())
	require.NoError(t, e.client.Close())
	assert.Contains(t, next(), "the etcd client is closed")
	awaitEnd(t, m)
	assert.ErrorIs(t, m.Err(), sdk.ErrClosed)
}

func TestAWatchCatchesUpWhenEtcdLosesItsData(t *testing.T) {
	e, ctx := newEtcd(t), bounded(t)
	// This takes the watch to a revision that the new etcd does not reach.
	for range 20 {
		_, err := e.client.Put(ctx, "other", "")
		require.NoError(t, err)
	}
	e.join(newMember(t, "gone"), cluster.WithTTL(time.Hour))
	next := e.watch()
	require.Equal(t, "gone joined [data]", next())
	e.process.Kill()
	require.NoError(t, os.RemoveAll(e.data))
	e.start()
	e.join(newMember(t, "new"), cluster.WithTTL(patience))
	assert.ElementsMatch(t, []string{"gone left [data]", "new joined [data]"}, []string{next(), next()})
}
