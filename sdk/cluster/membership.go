package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weft-fabric/weft/sdk"
)

// retryGap is the pause before etcd is asked again.
const retryGap = 250 * time.Millisecond

// JoinOption changes how [Cluster.Join] publishes a member. A nil one does nothing.
type JoinOption func(*joinOptions)

type joinOptions struct{ ttl time.Duration }

// WithTTL sets how long the entry outlives a process that dies or is cut off. It
// is at least a second, and is rounded up to whole ones; etcd may raise it
// further. The default is 10 seconds.
func WithTTL(ttl time.Duration) JoinOption { return func(o *joinOptions) { o.ttl = ttl } }

// Membership keeps a member's entry in etcd, and puts it back if an outage has
// outlasted the lease. It is safe for concurrent use.
type Membership struct {
	joinOptions
	client *clientv3.Client
	key    string
	life   context.Context
	end    context.CancelCauseFunc

	turn   chan struct{} // a lock that a context can give up on; it guards the rest
	member Member        // as it should be
	lease  clientv3.LeaseID
}

// Join publishes a member until [Membership.Leave]. The context bounds the call,
// not the membership.
//
// If the name is taken, Join waits for as long as its holder's lease could last
// unrenewed, so that a process can replace one that crashed. Then it fails with
// [ErrNameTaken].
func (c *Cluster) Join(ctx context.Context, member Member, options ...JoinOption) (*Membership, error) {
	m := &Membership{client: c.client, key: c.prefix + member.Name, turn: make(chan struct{}, 1), member: member}
	m.member.Tokens = make(map[string]sdk.Token)
	maps.Copy(m.member.Tokens, member.Tokens)
	m.ttl = 10 * time.Second
	for _, apply := range options {
		if apply != nil {
			apply(&m.joinOptions)
		}
	}
	if m.ttl < time.Second {
		return nil, fmt.Errorf("cluster: %w: a TTL of %v; the least is 1s", sdk.ErrInvalid, m.ttl)
	}
	if _, err := encode(m.member); err != nil {
		return nil, err
	}
	if err := m.claim(ctx); err != nil {
		// A put may have taken effect unseen. If this fails too, the lease runs out.
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = m.revoke(cleanup)
		return nil, m.failure("join", err)
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	go m.renew()
	return m, nil
}

// claim stores the entry, once any earlier holder of the name has gone.
func (m *Membership) claim(ctx context.Context) error {
	var watched clientv3.LeaseID
	var term uint64
	var due time.Time
	for {
		holder, err := m.store(ctx)
		if !errors.Is(err, ErrNameTaken) || holder == clientv3.NoLease {
			return err
		}
		lease, err := m.client.TimeToLive(ctx, holder)
		if err != nil {
			return err
		}
		// An election in etcd starts every lease afresh, a dead member's too.
		if holder != watched || lease.RaftTerm != term {
			watched, term, due = holder, lease.RaftTerm, time.Now().Add(time.Duration(max(lease.TTL, 0)+1)*time.Second)
		} else if lease.TTL > 0 && time.Now().After(due) {
			return ErrNameTaken // it was renewed
		}
		if !pause(ctx, retryGap) {
			return fmt.Errorf("%w: %w", ErrNameTaken, ctx.Err())
		}
	}
}

// store renews the lease and makes the entry what it should be. With
// ErrNameTaken, it returns the lease of the entry that is in the way.
func (m *Membership) store(ctx context.Context) (holder clientv3.LeaseID, err error) {
	value, err := encode(m.member)
	for err == nil {
		if err = m.keepLease(ctx); err != nil {
			break
		}
		var found *clientv3.GetResponse
		if found, err = m.client.Get(ctx, m.key); err != nil {
			break
		}
		var revision int64
		for _, kv := range found.Kvs {
			if holder = clientv3.LeaseID(kv.Lease); holder != m.lease {
				return holder, ErrNameTaken
			}
			if revision = kv.ModRevision; string(kv.Value) == value {
				return holder, nil
			}
		}
		var put *clientv3.TxnResponse
		put, err = m.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(m.key), "=", revision)).
			Then(clientv3.OpPut(m.key, value, clientv3.WithLease(m.lease))).Commit()
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			err = nil
		} else if err == nil && put.Succeeded {
			break
		}
	}
	return m.lease, err
}

// keepLease renews the lease, or gets a new one if it has run out.
func (m *Membership) keepLease(ctx context.Context) error {
	if m.lease != clientv3.NoLease {
		if _, err := m.client.KeepAliveOnce(ctx, m.lease); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
		// etcd says so as soon as a lease is due, when its key may still be there.
		if err := m.revoke(ctx); err != nil {
			return err
		}
	}
	granted, err := m.client.Grant(ctx, int64((m.ttl+time.Second-1)/time.Second))
	if err == nil {
		m.lease = granted.ID
	}
	return err
}

func (m *Membership) revoke(ctx context.Context) error {
	if m.lease == clientv3.NoLease {
		return nil
	}
	if _, err := m.client.Revoke(ctx, m.lease); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return err
	}
	m.lease = clientv3.NoLease
	return nil
}

func (m *Membership) renew() {
	for gap := m.ttl / 3; pause(m.life, gap); {
		ctx, cancel := context.WithTimeout(m.life, m.ttl)
		err := m.update(ctx, "renew", func(map[string]sdk.Token) {})
		cancel()
		if gap = m.ttl / 3; err != nil {
			gap = retryGap
		}
	}
}

// update changes the tokens, and stores the entry.
func (m *Membership) update(ctx context.Context, op string, change func(map[string]sdk.Token)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()
	err := m.exclusively(ctx, func() error {
		if m.life.Err() != nil {
			return nil
		}
		before := maps.Clone(m.member.Tokens)
		change(m.member.Tokens)
		_, err := encode(m.member)
		if err == nil {
			_, err = m.store(ctx)
		}
		if err != nil {
			m.member.Tokens = before // the next renewal undoes a put that took effect unseen
		}
		return err
	})
	if errors.Is(err, ErrNameTaken) {
		m.end(m.failure(op, err))
	} else if m.client.Ctx().Err() != nil {
		m.end(m.failure(op, fmt.Errorf("the etcd client is %w", sdk.ErrClosed)))
	}
	if ended := m.Err(); ended != nil {
		return ended
	}
	return m.failure(op, err)
}

func (m *Membership) exclusively(ctx context.Context, f func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Publish adds a token to the entry, or replaces the one with this name. If it
// fails, the entry stays as it was, or soon returns to that.
func (m *Membership) Publish(ctx context.Context, name string, token sdk.Token) error {
	return m.update(ctx, "publish to", func(tokens map[string]sdk.Token) { tokens[name] = token })
}

// Withdraw takes a token off the entry. Those who have read it can go on using
// it until [sdk.Window.Revoke].
func (m *Membership) Withdraw(ctx context.Context, name string) error {
	return m.update(ctx, "withdraw from", func(tokens map[string]sdk.Token) { delete(tokens, name) })
}

// Leave ends the membership and removes the entry. If it fails, the entry goes
// when its lease ends. It may be called more than once.
func (m *Membership) Leave(ctx context.Context) error {
	m.end(fmt.Errorf("cluster: the membership of %s is %w", m.key, sdk.ErrClosed))
	return m.failure("leave", m.exclusively(ctx, func() error { return m.revoke(ctx) }))
}

// Done is closed when the membership ends. An outage of etcd does not end it.
func (m *Membership) Done() <-chan struct{} { return m.life.Done() }

// Err returns nil until Done is closed. Then it is [sdk.ErrClosed] after Leave or
// once the client is closed, or [ErrNameTaken] if another member took the name
// while this one was cut off.
func (m *Membership) Err() error { return context.Cause(m.life) }

func (m *Membership) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cluster: %s %s: %w", op, m.key, err)
}

// pause reports whether ctx lasted for d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
