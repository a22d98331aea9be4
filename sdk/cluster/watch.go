package cluster

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weft-fabric/weft/sdk"
)

// EventKind says what happened to a member.
type EventKind uint8

// The kinds of event. A name that passes to another node gives Left, then Joined.
const (
	// Joined means that the member is new to this watch.
	Joined EventKind = iota + 1
	// Changed means that its tokens have changed.
	Changed
	// Left means that it left, or that its lease ended.
	Left
)

// String returns "joined", "changed" or "left".
func (k EventKind) String() string {
	if k < Joined || k > Left {
		return fmt.Sprintf("EventKind(%d)", uint8(k))
	}
	return [...]string{Joined: "joined", Changed: "changed", Left: "left"}[k]
}

// Event is a change in a cluster.
type Event struct {
	// Kind says what happened.
	Kind EventKind
	// Member is the member as it is now, or as it was last if it has left.
	Member Member
}

// Watch yields Joined for each present member, and then every change. It outlasts
// outages of etcd; where the history is gone, it yields the difference.
//
// An unreadable entry yields [ErrFormat], and the watch goes on. Any other error
// is its last, such as the context's when that ends.
func (c *Cluster) Watch(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		c.follow(ctx, c.prefix, []clientv3.OpOption{clientv3.WithPrefix()}, yield)
	}
}

// follower keeps a copy of some keys, and tells how it changes.
type follower struct {
	*Cluster
	key   string
	scope []clientv3.OpOption
	known map[string]sighting
	tell  func(Event, error) bool
	done  bool // the consumer has stopped

	revision int64 // the highest that etcd has shown since the keys were read
	audits   int
}

type sighting struct {
	kv       *mvccpb.KeyValue
	member   Member
	readable bool
}

func (s sighting) is(kv *mvccpb.KeyValue) bool {
	return s.kv != nil && s.kv.ModRevision == kv.ModRevision && s.kv.Lease == kv.Lease
}

func (c *Cluster) follow(ctx context.Context, key string, scope []clientv3.OpOption, yield func(Event, error) bool) {
	f := &follower{Cluster: c, key: key, scope: slices.Clip(scope), known: make(map[string]sighting), tell: yield}
	for !f.done {
		err := f.run(ctx)
		switch {
		case f.done:
			return
		case c.client.Ctx().Err() != nil:
			err = fmt.Errorf("the etcd client is %w", sdk.ErrClosed)
		case ctx.Err() != nil:
			err = ctx.Err()
		case err == nil || passes(err):
			pause(ctx, retryGap)
			continue
		}
		f.yield(Event{}, fmt.Errorf("cluster: wait for %s: %w", key, err))
		return
	}
}

// passes tells an outage from a refusal.
func passes(err error) bool {
	code := status.Code(err)
	if known := (rpctypes.EtcdError{}); errors.As(err, &known) {
		code = known.Code()
	}
	return code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.DeadlineExceeded
}

// run reads the keys, and watches them until there is reason to read them again.
func (f *follower) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all, err := f.client.Get(ctx, f.key, f.scope...)
	if err != nil {
		return err
	}
	f.revision = all.Header.Revision
	gone := maps.Clone(f.known)
	for _, kv := range all.Kvs {
		delete(gone, string(kv.Key))
		f.put(kv)
	}
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		f.remove(key)
	}
	if f.done {
		return nil
	}

	changes := f.client.Watch(clientv3.WithRequireLeader(ctx), f.key, append(f.scope, clientv3.WithRev(all.Header.Revision+1))...)
	audit := time.NewTicker(auditEvery)
	defer audit.Stop()
	for !f.done {
		select {
		case response, open := <-changes:
			if !open || response.Err() != nil {
				return nil // a lasting fault will show in the next read
			}
			f.revision = max(f.revision, response.Header.Revision)
			for _, event := range response.Events {
				if event.Type == clientv3.EventTypeDelete {
					f.remove(string(event.Kv.Key))
				} else {
					f.put(event.Kv)
				}
			}
		case <-audit.C:
			if f.stale(ctx) {
				return nil
			}
		}
	}
	return nil
}

func (f *follower) put(kv *mvccpb.KeyValue) {
	key := string(kv.Key)
	old := f.known[key]
	if old.is(kv) {
		return
	}
	member, err := decode(f.name(kv.Key), kv.Value)
	same := old.readable && err == nil && old.member.Address == member.Address
	if !same {
		f.remove(key)
	}
	f.known[key] = sighting{kv: kv, member: member, readable: err == nil}
	switch {
	case err != nil:
		f.yield(Event{}, err)
	case !same:
		f.yield(Event{Joined, member}, nil)
	case !maps.Equal(old.member.Tokens, member.Tokens):
		f.yield(Event{Changed, member}, nil)
	}
}

func (f *follower) remove(key string) {
	if old := f.known[key]; old.readable {
		f.yield(Event{Left, old.member}, nil)
	}
	delete(f.known, key)
}

func (f *follower) yield(event Event, err error) {
	event.Member.Tokens = maps.Clone(event.Member.Tokens) // the consumer may change its own
	f.done = f.done || !f.tell(event, err)
}
