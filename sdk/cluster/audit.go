package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// auditEvery is how often a watch is checked against etcd. One that resumes on an
// etcd which has lost its data gets no error, and may get no events either.
const auditEvery = 5 * time.Second

// stale reports whether etcd's history is no longer the one that the copy follows.
//
// To sort a range or filter it by revision, etcd loads every entry, whatever the limit.
// So this asks only for the count, which the index has, and for two entries by their keys.
func (f *follower) stale(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	samples := f.samples()
	ops := []clientv3.Op{clientv3.OpGet(f.key, append(f.scope, clientv3.WithCountOnly())...)}
	for _, key := range samples {
		ops = append(ops, clientv3.OpGet(key, clientv3.WithKeysOnly()))
	}
	answer, err := f.client.Txn(ctx).Then(ops...).Commit()
	if err != nil {
		return false
	}
	if answer.Header.Revision < f.revision || answer.Responses[0].GetResponseRange().Count != int64(len(f.known)) {
		return true
	}
	f.revision = answer.Header.Revision
	for i, key := range samples {
		if found := answer.Responses[1+i].GetResponseRange().Kvs; len(found) == 0 || !f.known[key].is(found[0]) {
			return true
		}
	}
	return false
}

// samples returns the newest key, which any loss of known history takes first, and each other
// in turn, for a change made after a restore at a revision that the watch had passed already.
func (f *follower) samples() []string {
	if len(f.known) == 0 {
		return nil
	}
	keys := slices.SortedFunc(maps.Keys(f.known), func(a, b string) int {
		return cmp.Compare(f.known[b].kv.ModRevision, f.known[a].kv.ModRevision)
	})
	f.audits++
	return slices.Compact([]string{keys[0], keys[f.audits%len(keys)]})
}
