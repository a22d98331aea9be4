package window

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errDetached = fmt.Errorf("%w: the window is detached", op.ErrClosed)

// Remotes is a peer as the owner of the windows that this node has attached.
type Remotes struct {
	*rma.Mover
	byID   map[wire.WindowID]*Remote
	serial uint64 // orders its accesses
	helper helper

	spare          list.Spare[access]
	spareCompounds list.Spare[compound]
}

// Trim drops the spare operations.
func (rs *Remotes) Trim() { rs.spare, rs.spareCompounds = list.Spare[access]{}, list.Spare[compound]{} }

// Close forgets the windows of a peer that has ended.
func (rs *Remotes) Close() {
	byID := rs.byID
	rs.byID = nil
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if r := byID[id]; r.target.Imported() {
			r.release()
		}
	}
}

// Remote is a peer's window, as seen from here.
type Remote struct {
	// These never change.
	Peer *Remotes
	ID   wire.WindowID
	Info wire.Attachment
	view *device.View // nil unless the device may map it

	secret     wire.Secret
	target     rma.Target
	handle     fmt.Stringer
	handleOnce sync.Once

	holds      int                // calls of Attach that no Detach has undone
	admissions uint64             // the owner's answers to those
	notifier   uint64             // the serial of the last compound write that is to notify it
	accesses   list.List[*access] // not yet settled, oldest first. Those of a series are missing until Realize.
	flushes    list.List[*access] // waiting for earlier writes
	stale      int                // writes that have ended, and are not yet settled
	revoked    error              // why it takes no new operations
	revocation owed
	remapping  int // goroutines that open or close its GPU memory, and will call release
	permit
}

// owed is a request of the owner's, while it is unanswered.
type owed struct {
	id   wire.RequestID
	open bool
}

func (o *owed) answer(s *session.Session) {
	o.open = false
	s.AnswerStatus(o.id, wire.OK)
}

// Handle returns what the application knows the window by, which the first call makes. It needs no lock.
func (r *Remote) Handle(create func() fmt.Stringer) fmt.Stringer {
	r.handleOnce.Do(func() { r.handle = create() })
	return r.handle
}

// ForeignWindow returns a window of a peer that is not Weft. It needs no lock.
func (rs *Remotes) ForeignWindow(grant wire.Grant, length int64) *Remote {
	return &Remote{
		Peer: rs, holds: 1, target: rma.Target{Grants: []wire.Grant{grant}},
		Info: wire.Attachment{Length: length, Writable: true, Atomics: wire.AtomicsNone},
	}
}

// Attempt is an Attach that has begun. One of its fields is set.
type Attempt struct {
	remote  *Remote
	err     error
	pending *attaching
}

// attaching is one that waits for the owner.
type attaching struct {
	op.Op
	peer    *Remotes
	request session.Request
	waiter  *op.Waiter
	remote  *Remote
}

// Attach begins to open the window that a token stands for. Call Finish after unlocking.
func (rs *Remotes) Attach(ctx context.Context, t *wire.Token) Attempt {
	switch r := rs.byID[t.Window]; {
	case rs.Refusal() != nil:
		return Attempt{err: rs.Refusal()}
	case t.Owner == 0:
		return Attempt{err: op.Invalid("the token is empty")}
	case t.Owner != rs.Terms.Incarnation:
		return Attempt{err: fmt.Errorf("%w: the token is another node's, or from before this peer restarted", op.ErrRevoked)}
	case r != nil && r.secret.Equal(t.Secret):
		r.holds++
		return Attempt{remote: r}
	case ctx.Err() != nil:
		return Attempt{err: ctx.Err()}
	}
	a := &attaching{peer: rs, waiter: op.NewWaiter()}
	a.Init(a)
	a.request.Request, a.request.Asker = wire.Request{Verb: wire.Attach, Window: t.Window, Args: [6]uint64{t.Secret[0], t.Secret[1]}}, a
	a.Admit(&rs.Owner, op.Attach, &op.Caller{Waiter: a.waiter}, memory.Segment{}, nil)
	a.Start()
	return Attempt{pending: a}
}

// Finish waits for the result. The caller holds no lock.
func (at Attempt) Finish(ctx context.Context) (*Remote, error) {
	a := at.pending
	if a == nil {
		return at.remote, at.err
	}
	defer a.waiter.Recycle()
	a.peer.Common.Finish(ctx, a.waiter, a.peer.Rails)
	return a.remote, a.waiter.Result.Err
}

func (a *attaching) Start() { a.peer.Ask(&a.request) }

func (a *attaching) Stop(err error) {
	if a.peer.Cancel(&a.request); err != nil && a.remote != nil {
		a.remote.Detach()
		a.remote = nil
	}
}

func (a *attaching) Answered(reply *wire.Reply) {
	switch {
	case a.request.Verb == wire.Share:
		a.receiveHandle(reply)
	case reply.Status == wire.OK && a.peer.WantsHandle(&a.remote.target):
		a.request.Request = wire.Request{Verb: wire.Share, Window: a.remote.ID}
		a.Start()
	default:
		a.End(session.ReplyError(reply))
	}
}

// NoteAttachment follows the owner's consent. It counts this node as attached now,
// whether or not anyone still waits.
func (rs *Remotes) NoteAttachment(asked session.Asked, reply *wire.Reply) error {
	info := wire.ParseAttachment(reply.Value)
	if len(reply.Grants) != rs.GrantsDue(info.Keyless) || info.Keyless && info.Atomics < wire.AtomicsNone || int(info.Atomics) >= len(rs.Links) && info.Atomics < wire.AtomicsNone {
		return errors.New("it described a window with the wrong number of links")
	}
	if rs.byID == nil {
		rs.byID = make(map[wire.WindowID]*Remote)
	}
	r := rs.byID[asked.Window]
	if r == nil {
		r = &Remote{Peer: rs, ID: asked.Window, secret: asked.Secret, Info: info}
		r.target = rma.Target{Source: rma.Source{Window: r.ID}, Grants: reply.Grants, Persistent: info.Persistent, Keyless: info.Keyless, ServesWrites: info.ServesWrites}
		r.target.OnGPU = info.Keyless && info.Atomics == wire.AtomicsNone
		rs.byID[r.ID] = r
		r.choosePath()
	}
	if r.admissions++; asked.Request != nil {
		r.holds++
		asked.Request.Asker.(*attaching).remote = r
	}
	r.release()
	return nil
}

// Detach undoes one Attach.
func (r *Remote) Detach() {
	if r.holds > 0 {
		r.holds--
		r.release()
	}
}

// refusal returns why the window takes no new operation, or nil.
func (r *Remote) refusal() error {
	if err := r.Peer.Refusal(); err != nil {
		return err
	}
	if r.revoked == nil && r.holds == 0 {
		return errDetached
	}
	return r.revoked
}

// release tells the owner, once no operation is left, that this node is done with a
// window that is revoked or detached. One whose writes may still land stays attached.
func (r *Remote) release() {
	if r.holds == 0 {
		r.Peer.Realize()
	}
	switch rs := r.Peer; {
	case r.accesses.Len() > 0 || r.remapping > 0:
	case r.target.Imported() && (r.revoked != nil || r.holds == 0 || rs.Err() != nil):
		r.unmap()
	case r.revocation.open:
		r.revocation.answer(rs.Session)
	case r.holds == 0 && rs.byID[r.ID] == r && r.target.Quiet() && rs.Has(wire.Detaching):
		delete(rs.byID, r.ID)
		rs.FrameCount(wire.Detach, uint64(r.ID), r.admissions)
	}
}

// ServeRevoke stops using a window. Operations that are wholly in flight run to
// their end, or all if the reason allows, and the owner is answered after the last.
func (rs *Remotes) ServeRevoke(id wire.RequestID, window wire.WindowID, reason wire.Reason) {
	r := rs.byID[window]
	if r == nil { // it crossed a Detach
		rs.AnswerStatus(id, wire.OK)
		return
	}
	delete(rs.byID, window)
	if r.revoked = op.ErrRevoked; reason != wire.Withdrawn {
		r.revoked = op.ErrPeerLeft
	}
	rs.Realize()
	for _, a := range r.accesses.Values() {
		if a.remote == r && (a.Waiting() || a.wait.Linked()) && (reason != wire.ShuttingDown || r.writes != wire.WritesAllowed || r.suspended) {
			a.End(r.revoked)
		}
	}
	r.revocation = owed{id, true}
	r.release()
}
