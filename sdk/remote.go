package sdk

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/window"
)

// Remote is a peer's window, as seen from here. It lasts until it is detached, the
// window is revoked or the peer ends.
type Remote struct {
	peer   *Peer
	remote *window.Remote
}

func (p *Peer) remoteOf(r *window.Remote) *Remote {
	return r.Handle(func() fmt.Stringer { return &Remote{p, r} }).(*Remote)
}

// String describes the window, and leaves out its secret and keys.
func (r *Remote) String() string {
	return fmt.Sprintf("window %d of %v (%d bytes, %v)", r.remote.ID, r.peer, r.Len(), r.Rights())
}

// GoString keeps the secret out of %#v.
func (r *Remote) GoString() string { return r.String() }

// Peer returns the window's owner.
func (r *Remote) Peer() *Peer { return r.peer }

// Len returns the window's length in bytes.
func (r *Remote) Len() int64 { return r.remote.Info.Length }

// Rights returns what the window allows.
func (r *Remote) Rights() Rights { return rightsOf(r.remote.Info.Writable) }

// Attach opens the window that a token stands for. It takes one round trip, in
// which the owner hands out the keys and notes whom to tell when it revokes;
// attaching to the same window again costs nothing and gives the same Remote.
//
// It fails with [ErrRevoked] if the window is gone, and if the token is another
// node's, or from before the peer restarted. It fails with [ErrQuarantined] while a
// writer that the owner has lost on an RDM endpoint may yet store into the window.
func (p *Peer) Attach(ctx context.Context, token Token) (*Remote, error) {
	p.peer.Lock()
	a := p.peer.Remotes.Attach(ctx, &token.token)
	p.peer.UnlockAndPost()
	return p.attached(ctx, a)
}

// AttachAll is [Peer.Attach] for many tokens, of which 1,024 share one round trip. The
// result has an entry for each token, which is nil if that one failed. The error is
// then that of the first to fail, and the others are attached all the same.
func (p *Peer) AttachAll(ctx context.Context, tokens []Token) ([]*Remote, error) {
	attempts, remotes := make([]window.Attempt, len(tokens)), make([]*Remote, len(tokens))
	p.peer.Lock()
	for i := range tokens {
		attempts[i] = p.peer.Remotes.Attach(ctx, &tokens[i].token)
	}
	p.peer.UnlockAndPost()
	var first error
	for i, a := range attempts {
		var err error
		if remotes[i], err = p.attached(ctx, a); err != nil && first == nil {
			first = fmt.Errorf("token %d: %w", i, err)
		}
	}
	return remotes, first
}

func (p *Peer) attached(ctx context.Context, a window.Attempt) (*Remote, error) {
	r, err := a.Finish(ctx)
	if err != nil {
		return nil, opError("attach", p.peer.Name, err)
	}
	return p.remoteOf(r), nil
}

// Detach undoes one [Peer.Attach]. After the last, new operations fail with [ErrClosed].
// Those under way finish, and then the owner is told, so that it can revoke the window
// without waiting for this node. Detach itself never waits.
func (r *Remote) Detach() {
	r.peer.peer.Lock()
	defer r.peer.peer.UnlockAndPost()
	r.remote.Detach()
}
