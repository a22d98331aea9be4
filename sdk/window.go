package sdk

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

// Rights say what peers may do in a window. There is no write-only: on EFA, a
// write is known to have landed only when it has been read back.
type Rights uint8

const (
	// ReadOnly allows reads and atomic loads.
	ReadOnly Rights = iota + 1
	// ReadWrite allows everything.
	ReadWrite
)

// String returns "read-only" or "read-write".
func (r Rights) String() string {
	switch r {
	case ReadOnly:
		return "read-only"
	case ReadWrite:
		return "read-write"
	}
	return fmt.Sprintf("Rights(%d)", uint8(r))
}

func rightsOf(writable bool) Rights {
	if writable {
		return ReadWrite
	}
	return ReadOnly
}

// Window is a part of a region that is open to the peers who have its token. It
// has keys of its own, which reach its range with its rights and nothing else.
type Window struct {
	region  *Region
	id      wire.WindowID
	secret  wire.Secret
	data    []byte
	rights  Rights
	busy    sync.WaitGroup // goroutines that use the memory for a peer
	revoked chan struct{}  // closed once err is final
	err     error

	keys     sync.Mutex // never waited for under Node.mu
	exposure exposure

	// Under Node.mu.
	revoking      bool
	peers         map[*Peer]struct{}
	drained       map[*Peer]struct{} // of peers, those that have answered the revocation
	exports       int
	exportsFenced bool // closing the key stops a foreign peer's access at once
	hazard        hazard
	notices       noticeBoard
}

// Expose opens length bytes of the region, from offset on, as a window.
func (r *Region) Expose(offset, length int, rights Rights) (*Window, error) {
	w, err := r.expose(offset, length, rights)
	if err != nil {
		return nil, opError("expose", "", err)
	}
	return w, nil
}

func (r *Region) expose(offset, length int, rights Rights) (*Window, error) {
	n, span := r.node, r.Span(offset, length)
	if rights != ReadOnly && rights != ReadWrite {
		return nil, invalid("the rights must be ReadOnly or ReadWrite")
	}
	if err := span.check(n, rights == ReadWrite); err != nil {
		return nil, err
	}
	w := &Window{region: r, secret: wire.NewSecret(), data: span.data, rights: rights, revoked: make(chan struct{})}
	w.exposure = exposure{data: span.data, access: worker.RemoteRead}
	if rights == ReadWrite {
		w.exposure.access |= worker.RemoteWrite
	}

	n.mu.Lock()
	if r.closed || n.closing {
		n.mu.Unlock()
		return nil, ErrClosed
	}
	n.serial++
	w.id = wire.WindowID(n.serial)
	n.windows[w.id] = w
	r.windows = append(r.windows, w)
	w.busy.Add(1)
	n.mu.Unlock()

	// Registering now shows a fault to the owner, who can mend it.
	var err error
	w.keys.Lock()
	for d := range n.each(n.allDevices()) {
		if _, fault := w.exposure.on(d); fault != nil && !errors.Is(fault, worker.ErrDeviceFailed) {
			err = fault
			break
		}
	}
	w.keys.Unlock()
	w.busy.Done()
	if err != nil {
		return nil, errors.Join(err, w.Revoke(context.Background()))
	}
	return w, nil
}

// Token returns the token that lets a peer attach.
func (w *Window) Token() Token {
	return Token{wire.Token{
		Owner: w.region.node.incarnation, Window: w.id, Secret: w.secret, Length: int64(len(w.data)), Writable: w.rights == ReadWrite,
	}}
}

// Bytes returns the window's memory.
func (w *Window) Bytes() []byte { return w.data }

func (w *Window) describe() wire.Attachment {
	return wire.Attachment{
		Length: int64(len(w.data)), Writable: w.rights == ReadWrite, Persistent: w.region.claim.Persistent(), Skew: memory.Skew(w.data),
	}
}

// serveAttach needs Node.mu.
func (w *Window) serveAttach(p *Peer, id wire.RequestID) {
	if w.keys.TryLock() {
		var grants []wire.Grant
		for _, l := range p.links {
			if grant, ok := w.exposure.find(l.device); ok {
				grants = append(grants, grant)
			}
		}
		w.keys.Unlock()
		if len(grants) == len(p.links) {
			w.admit(p, id, grants)
			return
		}
	}
	live := p.liveLinks()
	w.busy.Go(func() {
		w.keys.Lock()
		grants, err := w.exposure.grant(nil, p, live)
		w.keys.Unlock()
		p.node.mu.Lock()
		defer p.node.unlock()
		if err != nil {
			p.answer(id, failedReply(err))
		} else {
			w.admit(p, id, grants)
		}
	})
}

// admit hands a peer the keys. It needs Node.mu.
func (w *Window) admit(p *Peer, id wire.RequestID, grants []wire.Grant) {
	if w.revoking || p.err != nil {
		p.answer(id, &wire.Reply{Status: wire.NoWindow})
		return
	}
	if w.peers == nil {
		w.peers = make(map[*Peer]struct{})
	}
	if p.attached == nil {
		p.attached = make(map[*Window]struct{})
	}
	w.peers[p], p.attached[w] = struct{}{}, struct{}{}
	info := w.describe()
	info.Atomics = p.node.atomicsFor(p)
	p.answer(id, &wire.Reply{Value: info.Word(), Grants: grants})
}

// detach needs Node.mu.
func (w *Window) detach(p *Peer, h hazard) {
	delete(w.peers, p)
	delete(p.attached, w)
	w.hazard = max(w.hazard, h)
}

var errUnstoppable = fmt.Errorf("%w: a peer that had the window's key was lost or is not Weft, and on this "+
	`endpoint what it has begun cannot be stopped; dialled peers on endpoint = "msg" have no such limit`, ErrQuarantined)

// Revoke closes the window. Once it returns nil, no remote access touches the
// memory. Each attached peer is told, fails its new operations with [ErrRevoked]
// and finishes those in flight; one that stays silent is dropped after peer_timeout.
//
// If a lost peer's link cannot be closed, as on a tcp RDM endpoint, Revoke
// returns [ErrQuarantined]. If ctx ends first, revoking goes on, and a later
// call waits for it again.
func (w *Window) Revoke(ctx context.Context) error {
	w.beginRevoke()
	select {
	case <-w.revoked:
		return w.err
	default:
	}
	select {
	case <-w.revoked:
		return w.err
	case <-ctx.Done():
		e := opError("revoke", "", ctx.Err())
		e.started = true
		return e
	}
}

func (w *Window) beginRevoke() {
	n := w.region.node
	n.mu.Lock()
	defer n.unlock()
	if w.revoking {
		return
	}
	w.revoking = true
	for _, p := range slices.Collect(maps.Keys(w.peers)) {
		o := n.newOp(&Op{kind: opRevoke, node: n, peer: p})
		o.request = wire.Request{Verb: wire.Revoke, Window: w.id}
		o.begin(&prepared{})
	}
	go w.finishRevoke()
}

// receiveRevoked follows a peer's word that it has drained. It needs Node.mu.
func (w *Window) receiveRevoked(p *Peer) {
	if w.drained == nil {
		w.drained = make(map[*Peer]struct{})
	}
	w.drained[p] = struct{}{}
}

// deserted detaches the peers that have drained, and reports whether none is
// left. A link that has failed may carry stray bytes until it is closed.
func (w *Window) deserted() bool {
	for p := range w.drained {
		if h, settled := p.hazard(); settled {
			w.detach(p, h)
			delete(w.drained, p)
		}
	}
	return len(w.peers) == 0
}

func (w *Window) finishRevoke() {
	n := w.region.node
	if !n.waitAtMost(n.patience(), w.deserted) {
		n.mu.Lock()
		for _, p := range slices.Collect(maps.Keys(w.peers)) {
			p.end(fmt.Errorf("%w: it did not give up a revoked window", ErrPeerLost))
		}
		n.unlockLater()
		n.waitAtMost(stuckLimit, w.deserted)
	}

	n.mu.Lock()
	for p := range w.peers {
		w.detach(p, active)
	}
	if w.exports > 0 && !w.exportsFenced {
		w.hazard = active
	}
	delete(n.windows, w.id)
	w.notices.fail(n, ErrRevoked)
	n.mu.Unlock()

	w.busy.Wait()
	w.keys.Lock()
	w.exposure.close()
	w.keys.Unlock()

	n.mu.Lock()
	defer n.unlockLater()
	r := w.region
	if r.hazard = max(r.hazard, w.hazard); w.hazard != harmless && !n.unreachable {
		w.err = opError("revoke", "", errUnstoppable)
	}
	r.windows = slices.DeleteFunc(r.windows, func(other *Window) bool { return other == w })
	close(w.revoked)
}
