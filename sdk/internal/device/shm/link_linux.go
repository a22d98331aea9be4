package shm

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sys"
)

// state is where a link is in its life.
type state uint8

const (
	called  state = iota // its socket is accepted, and the hello is due
	offered              // the engine has a Request for it
	calling              // the welcome is due
	up
	hungUp // the peer is done, and its last records are being read
	failed // the engine has an Event that says so
	closed
)

// What a side may wish to be woken for.
const (
	wishRecord = 1 << iota
	wishRoom
)

var errGone = &device.Fault{Errno: sys.FI_ECONNRESET, Text: "the peer has closed the link, or its process has ended"}

// buffer is the memory of a send or a receive that waits.
type buffer struct {
	context device.Context
	data    []byte
}

// link is the way to one peer. It is under the rail's lock, but for its keys and its writer.
type link struct {
	in reader
	// writing guards out's position. It comes before Device.mu.
	writing sync.Mutex
	out     writer
	// busy says that there may be work though no record has come.
	busy     bool
	polled   bool
	state    state
	activeAt uint64 // by Device.polls
	device   *Device

	receives, sends list.FIFO[buffer]
	controls        list.FIFO[control]
	relay

	socket  int
	path    string // of the peer's device
	process process
	shared  *segment
	// ownGates guard this side's memory, and peerGates the peer's.
	ownGates, peerGates *[maxGates]atomic.Uint64

	exports
	imports
}

// control is a record about a key that waits for room.
type control struct {
	kind kind
	terms
}

func (l *link) attach(s *segment, side int) {
	l.shared, l.out.ring, l.in.ring = s, &s.rings[side], &s.rings[1-side]
	l.ownGates, l.peerGates = &s.gates[side], &s.gates[1-side]
}

// post takes the first post, and any after it that go with it. It returns how many.
func (l *link) post(posts []device.Post) int {
	p := &posts[0]
	inject := p.MayInject
	p.Err, p.MayInject = nil, false
	switch {
	case p.Verb == device.Receive:
		*l.receives.Push() = buffer{p.Context, p.Local}
	case l.state < up:
		p.Err = sys.FI_ENOTCONN
	case l.state > up:
		// It is never carried out. The link's Event follows the peer's last packets, which an error would overtake.
	case p.Verb == device.Read || p.Verb == device.Write:
		return l.transfer(posts)
	case p.Verb != device.Send:
		p.Err = sys.FI_EOPNOTSUPP
	case len(p.Local) > MaxMessage:
		p.Err = sys.FI_EMSGSIZE
	case l.sends.Len() > 0 || !l.trySend(p.Local):
		*l.sends.Push() = buffer{p.Context, p.Local}
		l.wake()
	default:
		if p.MayInject = inject; !inject {
			l.device.complete(p.Context, 0, nil)
		}
	}
	return 1
}

// Inject implements device.Injector.
func (l *link) Inject(head, body []byte) (sent bool) {
	if size := len(head) + len(body); size <= MaxMessage && l.writing.TryLock() {
		if sent = l.out.fits(size); sent {
			l.out.put(head, body)
			l.grantWish(wishRecord)
		}
		l.writing.Unlock()
	}
	return sent
}

func (l *link) trySend(packet []byte) (sent bool) {
	l.writing.Lock()
	if sent = l.out.fits(len(packet)); sent {
		l.sendPacket(packet)
	}
	l.writing.Unlock()
	return sent
}

func (l *link) hasRoom() bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.out.fits(maxRecord)
}

func (l *link) sendPacket(packet []byte) {
	l.out.put(nil, packet)
	l.grantWish(wishRecord)
	if !l.polled { // an answer is likely
		l.wake()
	}
}

func (l *link) publish(k kind, length int) {
	l.out.publish(k, length)
	l.grantWish(wishRecord)
}

// grantWish rings the bell if the peer has asked for that.
func (l *link) grantWish(wish uint32) {
	if l.out.wishes.Load()&wish != 0 && l.out.wishes.Swap(0) != 0 {
		_ = send(l.socket, bell, -1) // a socket that is full or broken wakes it too
	}
}

// wake has the next poll look at the link.
func (l *link) wake() {
	if l.state != up && l.state != hungUp {
		return
	}
	if l.busy, l.activeAt = true, l.device.polls; !l.polled {
		l.polled, l.device.polled = true, append(l.device.polled, l)
	}
}

// askForBell asks to be woken when the link can go on, and reports false if it can now.
func (l *link) askForBell() bool {
	wishes := uint32(wishRecord)
	if l.backlog() {
		wishes |= wishRoom
	}
	if l.in.wishes.Load() != wishes {
		l.in.wishes.Store(wishes)
	}
	return !l.hasWork()
}

func (l *link) hasWork() bool {
	return l.state == hungUp || l.state == up && (l.in.ready() || l.in.closed.Load() != 0 || l.backlog() && l.hasRoom())
}

func (l *link) backlog() bool { return l.sends.Len() > 0 || l.controls.Len() > 0 || l.relay.backlog() }

// advance reads what has come, and writes what has waited.
func (l *link) advance() {
	if l.state != up && l.state != hungUp {
		return
	}
	if l.busy && l.in.closed.Load() != 0 {
		l.state = hungUp
	}
	if err := l.readRecords(); err != nil {
		l.fail(err)
	} else if l.busy = l.state == up && l.backlog(); l.busy {
		l.writeBacklog()
	}
	if l.state == hungUp {
		l.drained()
	}
}

// drained fails a link that has hung up, once this Run returns the last of its packets.
func (l *link) drained() {
	if l.busy = true; !l.in.ready() && len(l.device.done) <= device.MaxBatch {
		l.fail(errGone)
	}
}

func (l *link) readRecords() error {
	for range device.MaxBatch {
		k, record, err := l.in.peek()
		switch {
		case k == noRecord:
			return err
		case k != packetRecord:
			if err := l.receiveRecord(k, record); err != nil {
				return err
			}
		case l.receives.Len() == 0:
			return nil
		default:
			into := l.receives.Pop()
			if len(record) > len(into.data) {
				return errCorrupt
			}
			l.device.complete(into.context, copy(into.data, record), nil)
		}
		l.Consume(record)
		// One that was waited for is seldom followed at once, and a look at the next line would delay it by a cache miss.
		if k == packetRecord && l.device.waited {
			return nil
		}
	}
	return nil
}

func (l *link) receiveRecord(k kind, record []byte) error {
	switch {
	case k == skipRecord:
		return nil
	case k == askRecord && len(record) == termsSize:
		return l.receiveAsk(parseTerms(record))
	case k == grantRecord && len(record) == termsSize:
		return l.receiveGrant(parseTerms(record))
	case k == retractRecord && len(record) == termsSize:
		l.receiveRetraction(parseTerms(record).key)
		return nil
	case (k == readRecord || k == writeRecord) && len(record) >= accessSize:
		return l.receiveAccess(k, record)
	case k == answerRecord && len(record) >= verdictSize:
		return l.receiveAnswer(verdict(word(record, 0)), record[verdictSize:])
	}
	return errCorrupt
}

// writeBacklog puts packets first, so that they never wait behind a transfer.
func (l *link) writeBacklog() {
	l.writing.Lock()
	defer l.writing.Unlock()
	for l.sends.Len() > 0 {
		if !l.out.fits(len(l.sends.At(0).data)) {
			return
		}
		next := l.sends.Pop()
		l.sendPacket(next.data)
		l.device.complete(next.context, 0, nil)
	}
	for l.controls.Len() > 0 && l.out.fits(termsSize) {
		next := l.controls.Pop()
		next.put(l.out.reserve(termsSize))
		l.publish(next.kind, termsSize)
	}
	l.writeAnswers()
	l.writeAccesses()
}

// hangUp follows the end of the socket.
func (l *link) hangUp() {
	if l.state != up {
		l.fail(errGone)
		return
	}
	l.device.unwatch(l.socket)
	l.state = hungUp
	l.wake()
}

// fail tells the engine, or closes a link that it does not know.
func (l *link) fail(cause error) {
	switch {
	case l.state >= failed:
	case l.state <= offered:
		if !errors.Is(cause, errGone) {
			refuse(l.socket, cause)
		}
		l.Close()
	default:
		l.state, l.busy = failed, false
		l.device.unwatch(l.socket)
		*l.device.events.Push() = device.Event{Link: l, Err: cause}
	}
}

// Close implements device.Link.
func (l *link) Close() {
	d := l.device
	if l.state == closed {
		return
	}
	wasUp := l.state >= up
	l.state, l.receives, l.sends, l.controls, l.relay = closed, list.FIFO[buffer]{}, list.FIFO[buffer]{}, list.FIFO[control]{}, relay{}
	d.unwatch(l.socket)
	delete(d.links, l.socket)
	if l.polled {
		d.polled = slices.DeleteFunc(d.polled, func(other *link) bool { return other == l })
	}
	if wasUp {
		l.out.closed.Store(1)
		_ = send(l.socket, bell, -1) // as in grantWish
	}
	l.closeGates()
}
