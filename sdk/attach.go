package sdk

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errDetached = fmt.Errorf("%w: the window is detached", ErrClosed)

// Attach opens the window that a token stands for. It takes one round trip, in
// which the owner hands out the keys and notes whom to tell when it revokes;
// attaching to the same window again costs nothing and gives the same Remote.
//
// It fails with [ErrRevoked] if the window is gone, and if the token is another
// node's, or from before the peer restarted. It fails with [ErrQuarantined] while a
// writer that the owner has lost on an RDM endpoint may yet store into the window.
func (p *Peer) Attach(ctx context.Context, token Token) (*Remote, error) {
	p.node.mu.Lock()
	a := p.beginAttach(ctx, &token.token)
	p.node.mu.Unlock()
	return a.finish(ctx, p)
}

// AttachAll is [Peer.Attach] for many tokens, of which 1,024 share one round trip. The
// result has an entry for each token, which is nil if that one failed. The error is
// then that of the first to fail, and the others are attached all the same.
func (p *Peer) AttachAll(ctx context.Context, tokens []Token) ([]*Remote, error) {
	attempts, remotes := make([]attempt, len(tokens)), make([]*Remote, len(tokens))
	p.node.mu.Lock()
	for i := range tokens {
		attempts[i] = p.beginAttach(ctx, &tokens[i].token)
	}
	p.node.mu.Unlock()
	var first error
	for i, a := range attempts {
		var err error
		if remotes[i], err = a.finish(ctx, p); err != nil && first == nil {
			first = fmt.Errorf("token %d: %w", i, err)
		}
	}
	return remotes, first
}

// Detach undoes one [Peer.Attach]. After the last, new operations fail with [ErrClosed].
// Those under way finish, and then the owner is told, so that it can revoke the window
// without waiting for this node. Detach itself never waits.
func (r *Remote) Detach() {
	n := r.peer.node
	n.mu.Lock()
	defer n.unlock()
	if r.holds > 0 {
		r.holds--
		r.release()
	}
}

// attempt is an Attach that has begun. One of its fields is set.
type attempt struct {
	remote *Remote
	err    error
	waiter *waiter
}

func (a attempt) finish(ctx context.Context, p *Peer) (*Remote, error) {
	switch {
	case a.err != nil:
		return nil, opError("attach", p.name, a.err)
	case a.remote != nil:
		return a.remote, nil
	}
	r := p.node.result(ctx, a.waiter, p.devices)
	return r.remote, r.Err
}

// All that follows needs Node.mu.

func (p *Peer) beginAttach(ctx context.Context, t *wire.Token) attempt {
	switch r := p.remotes[t.Window]; {
	case p.refusal() != nil:
		return attempt{err: p.refusal()}
	case t.Owner == 0:
		return attempt{err: invalid("the token is empty")}
	case t.Owner != p.terms.Incarnation:
		return attempt{err: fmt.Errorf("%w: the token is another node's, or from before this peer restarted", ErrRevoked)}
	case r != nil && r.secret.Equal(t.Secret):
		r.holds++
		return attempt{remote: r}
	case ctx.Err() != nil:
		return attempt{err: ctx.Err()}
	}
	o, w := p.node.newOp(&Op{kind: opAttach, node: p.node, peer: p}), newWaiter()
	o.waiter, w.op = w, o
	o.request = wire.Request{Verb: wire.Attach, Window: t.Window, Args: [6]uint64{t.Secret[0], t.Secret[1]}}
	o.begin(&prepared{})
	return attempt{waiter: w}
}

// receiveAttachment follows the owner's consent. It counts this node as attached now,
// whether or not anyone still waits.
func (p *Peer) receiveAttachment(asked *request, reply *wire.Reply) error {
	info := wire.ParseAttachment(reply.Value)
	if len(reply.Grants) != len(p.links) || int(info.Atomics) >= len(p.links) && info.Atomics < wire.AtomicsNone {
		return errors.New("it described a window with the wrong number of links")
	}
	if p.remotes == nil {
		p.remotes = make(map[wire.WindowID]*Remote)
	}
	r := p.remotes[asked.window]
	if r == nil {
		r = &Remote{peer: p, id: asked.window, secret: asked.secret, info: info, grants: reply.Grants}
		p.remotes[r.id] = r
	}
	if r.admissions++; asked.op != nil {
		r.holds++
		asked.op.remote = r
	}
	r.release()
	return nil
}

// release tells the owner, once no operation is left, that this node is done with a
// window that is revoked or detached. One whose writes may still land stays attached.
func (r *Remote) release() {
	switch p := r.peer; {
	case r.ops.Len() > 0:
	case r.owed:
		r.owed = false
		p.answer(r.revoke, &wire.Reply{})
	case r.holds == 0 && p.remotes[r.id] == r && len(r.tainted) == 0 && r.unquiesced == 0 && p.terms.Features.Has(wire.Detaching):
		delete(p.remotes, r.id)
		p.frameCount(wire.Detach, uint64(r.id), r.admissions)
	}
}

// serveRevoke stops using a window. Operations that are wholly in flight run to
// their end, or all if the reason allows, and the owner is answered after the last.
func (p *Peer) serveRevoke(id wire.RequestID, window wire.WindowID, reason wire.Reason) {
	r := p.remotes[window]
	if r == nil { // it crossed a Detach
		p.answer(id, &wire.Reply{})
		return
	}
	delete(p.remotes, window)
	if r.revoked = ErrRevoked; reason != wire.Withdrawn {
		r.revoked = ErrPeerLeft
	}
	for _, o := range r.ops.Values() {
		if o.remote == r && o.turn.Linked() && (reason != wire.ShuttingDown || r.writes != wire.WritesAllowed || r.suspended) {
			o.end(r.revoked)
		}
	}
	r.owed, r.revoke = true, id
	r.release()
}
