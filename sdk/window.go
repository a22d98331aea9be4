package sdk

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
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
	freed   chan struct{}

	rekeying sync.Mutex // taken before keys
	keys     sync.Mutex // never waited for under Node.mu
	exposure exposure

	// Under Node.mu.
	revoking      bool
	diverted      bool               // its keys may lead to blank memory
	place         list.Link[*Window] // on Region.windows
	peers         map[*Peer]uint64   // with the number of its Attaches that were granted
	drained       map[*Peer]struct{} // of peers, those that have detached or answered the revocation
	exports       int
	exportsFenced bool // closing the key stops a foreign peer's access at once
	risk          risk
	notices       noticeBoard
	guard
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
	w := &Window{region: r, secret: wire.NewSecret(), data: span.data, rights: rights, revoked: make(chan struct{}), freed: make(chan struct{})}
	w.exposure = exposure{data: span.data, access: ofi.RemoteRead}
	if rights == ReadWrite {
		w.exposure.access |= ofi.RemoteWrite
	}

	n.mu.Lock()
	if r.closed || n.closing {
		n.mu.Unlock()
		return nil, ErrClosed
	}
	n.serial++
	w.id = wire.WindowID(n.serial)
	n.windows[w.id] = w
	w.place.Value = w
	r.windows.PushBack(&w.place)
	w.busy.Add(1)
	n.mu.Unlock()

	// Registering now shows a fault to the owner, who can mend it.
	var err error
	w.keys.Lock()
	for d := range n.each(n.allDevices()) {
		if _, fault := w.exposure.on(d); fault != nil && !errors.Is(fault, ofi.ErrDeviceFailed) {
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

// String describes the window, and leaves out its secret and keys.
func (w *Window) String() string { return w.Token().String() }

// GoString keeps the secret out of %#v.
func (w *Window) GoString() string { return w.String() }

// Bytes returns the window's memory, or nil once its region is closed.
func (w *Window) Bytes() []byte { return w.region.lend(w.data) }

// Len returns the window's length in bytes.
func (w *Window) Len() int { return len(w.data) }

func (w *Window) describe() wire.Attachment {
	return wire.Attachment{
		Length: int64(len(w.data)), Writable: w.rights == ReadWrite, Persistent: w.region.claim.Persistent(), Skew: memory.Skew(w.data),
	}
}

// serveAttach needs Node.mu.
func (w *Window) serveAttach(p *Peer, id wire.RequestID) {
	if w.revoking || p.err != nil {
		p.answer(id, &wire.Reply{Status: wire.NoWindow})
		return
	}
	if w.park(p, id) {
		return
	}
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
	live, rekeyings := p.liveLinks(), w.rekeyings
	w.busy.Go(func() {
		w.keys.Lock()
		grants, err := w.exposure.grant(nil, p, live)
		w.keys.Unlock()
		p.node.mu.Lock()
		defer p.node.unlock()
		if err != nil {
			p.answer(id, failedReply(err))
		} else if w.writes != wire.WritesAllowed || w.rekeyings != rekeyings {
			w.serveAttach(p, id)
		} else {
			w.admit(p, id, grants)
		}
	})
}

// admit hands a peer the keys. It needs Node.mu.
func (w *Window) admit(p *Peer, id wire.RequestID, grants []wire.Grant) {
	if w.revoking || p.err != nil || p.aborted || p.recalled || p.attached[w] {
		p.answer(id, &wire.Reply{Status: wire.NoWindow})
		return
	}
	if w.peers == nil {
		w.peers = make(map[*Peer]uint64)
	}
	if p.attached == nil {
		p.attached = make(map[*Window]bool)
	}
	w.peers[p]++
	p.attached[w] = false
	delete(w.drained, p)
	info := w.describe()
	info.Atomics, info.Shrinkable = p.node.atomicsFor(p), p.offerFile(w.region)
	p.answer(id, &wire.Reply{Value: info.Word(), Grants: grants})
}
