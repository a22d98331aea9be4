// Package cluster lets nodes find each other through etcd. A node joins under a
// name, with its address and any named tokens; others resolve the name, or watch
// members come and go. An entry is held by a lease, so it goes when its process
// dies. Two nodes that know where to dial need none of this.
//
// Addresses and tokens are capabilities: whoever can read the prefix can connect
// to every member and use its windows, and whoever can write there can pose as
// one. Give the prefix an etcd role of its own, and use TLS.
//
// The package touches nothing but the keys under its prefix and their leases.
// Peers that are connected do not depend on etcd.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weft-fabric/weft/sdk"
)

// Errors to test for with errors.Is. Those of etcd's client, a context's,
// [sdk.ErrInvalid] and [sdk.ErrClosed] may be in an error's chain too.
var (
	// ErrNameTaken means that another live member has the name.
	ErrNameTaken = errors.New("another member has the name")
	// ErrFormat means that an entry is malformed, or from a later release of Weft.
	ErrFormat = errors.New("unreadable entry")
)

// Member is what a node publishes.
type Member struct {
	// Name is unique in the cluster. It is not empty, and has no slash.
	Name string
	// Address is for [sdk.Node.AddPeer].
	Address sdk.Address
	// Tokens are its windows by name, for [sdk.Peer.Attach].
	Tokens map[string]sdk.Token
}

// Cluster is the members under one prefix in etcd. It is safe for concurrent
// use, and needs no closing.
type Cluster struct {
	client *clientv3.Client
	prefix string
}

// New returns the cluster whose keys start with prefix, such as "/weft/training".
// The client stays the caller's to close.
func New(client *clientv3.Client, prefix string) *Cluster {
	return &Cluster{client: client, prefix: strings.TrimSuffix(prefix, "/") + "/members/"}
}

// Members returns the present members, sorted by name. If some entries are
// unreadable, it returns the others, with [ErrFormat].
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	response, err := c.client.Get(ctx, c.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("cluster: list %s: %w", c.prefix, err)
	}
	var members []Member
	var faults []error
	for _, kv := range response.Kvs {
		if m, err := decode(c.name(kv.Key), kv.Value); err != nil {
			faults = append(faults, err)
		} else {
			members = append(members, m)
		}
	}
	return members, errors.Join(faults...)
}

// Resolve returns the member with this name. It waits until there is one that has
// all of these tokens, so nodes may start in any order.
//
// A member that has died is still found until its lease ends.
func (c *Cluster) Resolve(ctx context.Context, name string, tokens ...string) (Member, error) {
	if err := checkName("member", name); err != nil {
		return Member{}, err
	}
	var found Member
	var failure error
	c.follow(ctx, c.prefix+name, nil, func(event Event, err error) bool {
		lacks := func(token string) bool { _, ok := event.Member.Tokens[token]; return !ok }
		if failure = err; err != nil {
			return false
		}
		if event.Kind == Left || slices.ContainsFunc(tokens, lacks) {
			return true
		}
		found = event.Member
		return false
	})
	return found, failure
}

func (c *Cluster) name(key []byte) string { return string(key[len(c.prefix):]) }
