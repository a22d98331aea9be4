package rail

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/flow"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// MaxLinkBytes bounds what one peer has in flight on a device.
const MaxLinkBytes = 16 << 20

// Peer is what a link leads to. It is called under its own lock.
type Peer interface {
	// Emit submits the packets that are due on a link which is about to post.
	Emit(l *Link)
	// Receive acts on a packet, and reports whether it was the peer's to take.
	Receive(l *Link, h *wire.Header, body []byte) bool
	// LinkUp follows a link's opening, and LinkDown its failure, before its posts end.
	LinkUp(l *Link)
	LinkDown(l *Link, cause error)
	// LinkFaulted follows an error on a shared endpoint, which reconnects and loses what was in flight.
	LinkFaulted(l *Link, err error)
	// LinkRetired follows the closing of a link that is down, as far as it can be closed.
	LinkRetired(l *Link)
	// End ends it.
	End(err error)
	// Doomed reports whether the peer has ended, or is about to.
	Doomed() bool
	// Quiesced reports whether it has said goodbye with no RMA in flight.
	Quiesced() bool
	// Unresponsive reports whether it is to blame for posts that were put off for so long, and
	// not a link or a target that is busy.
	Unresponsive(since time.Duration) bool
}

// State is a link's life.
type State uint8

const (
	// Opening is the start.
	Opening State = iota
	// Up means that it takes posts.
	Up
	// Down means that it takes none, unless it is reopened.
	Down
	// Retired means that the peer can touch no memory through it.
	Retired
	// Abandoned means closed as far as it can be, which does not stop the peer.
	Abandoned
)

// Health is what a peer has shown over a link. Times are by the node's clock.
type Health struct {
	// Heard says that a packet has arrived on it, so that it may carry work.
	Heard bool
	// Suspect says that it faulted or lost a packet, and has not been heard since. Faults counts its errors since then.
	Suspect bool
	Faults  int

	HeardAt, SentAt, LandedAt time.Duration
	// AskedAt is when it was asked for a sign of life.
	AskedAt time.Duration
	// Moved counts the bytes on its socket, which last grew by more than heartbeats at MovedAt.
	Moved   uint64
	MovedAt time.Duration
}

// Link is the way to a peer over one rail: an endpoint of its own, or an address on the
// shared one. It is under its peer's lock.
type Link struct {
	// These never change.
	Rail  *Rail
	Index int
	// Siblings counts the peer's links on this rail, this one included.
	Siblings int
	// Foreign says that the peer is not Weft, and is never sent a packet.
	Foreign bool
	peer    Peer
	owner   *op.Owner

	Health
	// Port is the peer's, on tcp's shared endpoint, and Socket the device's, if that is known.
	Port   netip.AddrPort
	Socket descriptor.Socket
	// Injector and Tap are nil unless its device has them.
	Injector device.Injector
	Tap      device.Tap
	// Packets and Chunks count its posts that are waiting or flying, and Bytes those of the chunks.
	Packets, Chunks, Bytes int
	// Flow is its limit, if the rail is Paced.
	Flow flow.Window

	state           State
	waiting, flying list.List[*Post]
	queued          bool  // in the rail's inbox, or among those that are ready
	reached         bool  // the device has taken a chunk for it
	next            *Link // in the inbox
	// Of its earlier lives: that it had any, that one was Abandoned, and the peer's other ports in them.
	reopened, strays bool
	formerPorts      []netip.AddrPort

	// Set under the rail's lock too.
	route device.Link
	stall stall

	// Under the rail's lock alone.
	turn, member list.Link[*Link] // on Rail.ready and Rail.links
	receives     []*slot
	width        width
	// batchCut shortens its batches after a refusal, and wears off as posts are taken.
	batchCut int
}

// NewLink returns a link that is Opening.
func (r *Rail) NewLink(p Peer, owner *op.Owner, index int) *Link {
	clock := r.Table.Clock.Now()
	l := &Link{Rail: r, Index: index, peer: p, owner: owner, Health: Health{HeardAt: clock, SentAt: clock, LandedAt: clock}}
	l.turn.Value, l.member.Value = l, l
	r.roster.join()
	return l
}

// Peer returns what the link leads to.
func (l *Link) Peer() Peer { return l.peer }

// State returns how far the link has come.
func (l *Link) State() State { return l.state }

// IsDown reports whether it is Down, or beyond.
func (l *Link) IsDown() bool { return l.state >= Down }

// Usable reports whether it may carry work.
func (l *Link) Usable() bool { return l.state == Up && l.Heard }

// Flying reports whether the device has any of its posts.
func (l *Link) Flying() bool { return l.flying.Len() > 0 }

// Stalled reports whether the device puts its posts off.
func (l *Link) Stalled() bool { return l.stall.since != 0 }

// Load weighs a post as much as the bytes that take as long as posting it.
func (l *Link) Load() int { return l.Bytes + (l.Chunks+l.Packets)<<12 }

// HasRoom lets a link take at most half of the room that the device has left,
// and always one chunk, so that stuck peers never keep a healthy one waiting.
func (l *Link) HasRoom() bool {
	if l.Chunks == 0 {
		return true
	}
	r, room := l.Rail, MaxLinkBytes
	chunks, bytes := r.load.read()
	if r.Probes {
		room = min(room, maxHeldBytes-bytes)
	}
	return l.Chunks < r.MaxInFlight-chunks && l.Bytes*l.Siblings < room && (!r.Paced || l.Flow.Open(l.Bytes))
}

// Schedule has the rail's next step look at the link.
func (l *Link) Schedule() {
	if l.state != Up || l.queued && l.Stalled() { // it is tried again when its time comes
		return
	}
	r := l.Rail
	if l.owner.Mark(r.Bit); l.queued {
		return
	}
	for l.queued = true; ; {
		if l.next = r.inbox.Load(); r.inbox.CompareAndSwap(l.next, l) {
			return
		}
	}
}

// Submit queues a post on a link that is up. Unless that is for Emit, call Schedule afterwards.
func (l *Link) Submit(p *Post) {
	p.state, p.link, p.place.Value = Waiting, l, p
	if l.waiting.PushBack(&p.place); p.Kind == Packet {
		l.Packets++
		return
	}
	r, size := l.Rail, p.Local.Len()
	if l.Chunks == 0 {
		l.LandedAt = r.Table.Clock.Now()
		l.owner.NeedTick()
	}
	if p.timed = r.Paced && l.Flow.Post(p.Kind == Read, l.Chunks == 0); p.timed {
		l.Flow.Start(r.Table.Scheduler.Now(), size, l.Bytes)
	}
	l.Chunks, l.Bytes = l.Chunks+1, l.Bytes+size
	r.load.add(1, size)
}

// end hands a post that has no slot back to its sender.
func (l *Link) end(p *Post, started bool, err error) {
	bounce := p.bounce
	p.place.Unlink()
	p.state, p.link, p.bounce, p.since = Idle, nil, nil, 0
	if p.Kind == Packet {
		l.Packets--
	} else {
		l.chunkEnded(p, started, err)
	}
	if bounce != nil && p.Kind != Read && p.Kind != Write {
		if p.Kind == Atomic {
			copy(p.Words[:], bounce.Data)
		}
		bounce.Release()
		bounce = nil
	}
	p.Sender.Landed(l, started, bounce, err)
}

func (l *Link) chunkEnded(p *Post, started bool, err error) {
	r, size := l.Rail, p.Local.Len()
	if l.Chunks, l.Bytes = l.Chunks-1, l.Bytes-size; l.IsDown() {
		r.load.add(0, -size)
	} else {
		r.load.add(-1, -size)
	}
	if started {
		l.LandedAt, l.reached = r.Table.Clock.Now(), true
	}
	if p.timed && err == nil {
		l.Flow.Landed(r.Table.Scheduler.Now())
	} else if p.timed {
		l.Flow.Abandon()
	}
}

// fault handles an error from the device. A connection of the link's own is dead after one.
// earlier says that the post was made on a connection that has been dropped since. It needs both locks.
func (l *Link) fault(err error, earlier bool) {
	switch r := l.Rail; {
	case l.IsDown() || errors.Is(err, device.ErrAgain) || errors.Is(err, device.ErrKeyClosed) || errors.Is(err, device.ErrBadPage):
	case !r.Shared:
		l.Fail(err)
	case !l.Foreign:
		l.peer.LinkFaulted(l, err)
	default:
		if l.pause(); r.Hardware && r.UsesIP && !earlier && !slices.Contains(r.faulted, l) {
			r.faulted = append(r.faulted, l)
		}
	}
}

// Fail takes the link down. Its work moves to the peer's other links, if any.
func (l *Link) Fail(cause error) {
	if l.IsDown() {
		return
	}
	r := l.Rail
	l.state = Down
	r.load.add(-l.Chunks, 0)
	r.roster.leave()
	l.peer.LinkDown(l, cause)
	for l.waiting.Len() > 0 {
		l.end(l.waiting.Front().Value, false, cause)
	}
	renews := r.Shared && l.Chunks > 0 && !l.peer.Doomed() && r.beginRenewal()
	if r.Shared && !renews {
		for _, p := range l.flying.Values() {
			if p.Kind != Packet && !l.mayFence(p) {
				p.orphan(cause)
			}
		}
	}
	r.Table.Scheduler.Go(func() { l.retire(cause, renews) })
}

func (p *Post) orphan(cause error) {
	p.state = Orphaned
	p.Sender.(Chunk).Orphaned(cause)
}
