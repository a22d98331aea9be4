package shm

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// This file is the owner's side of a key. All of it is under Device.mu.

const (
	remoteAccess    = device.RemoteRead | device.RemoteWrite
	fileMessageSize = 1 + 3*8
	// maxControls bounds what a peer that asks and never reads can make this side keep.
	maxControls = 1 << 20
)

type registration struct {
	key    device.Key
	data   []byte
	access device.Access
	links  []*link // that it has a grant on
}

// grant is one peer's use of a registration.
type grant struct {
	gate device.Gate // without a word if there is none
	slot uint64
	file *sentFile
	// barred says that the rings refuse it too.
	barred bool
}

type fileKey struct {
	file     memfd.ID
	writable bool
}

// sentFile is a region that the peer maps for as long as it has a grant in it.
type sentFile struct {
	key    fileKey
	id     memfd.ID // on this link
	grants int
}

// exports is what a link's peer has of this side's memory.
type exports struct {
	granted   map[device.Key]grant
	sent      map[fileKey]*sentFile
	lastFile  memfd.ID
	freeSlots list.FIFO[uint64]
	slots     uint64 // ever used
	// outbox has the records that any goroutine may add. They leave in order.
	outbox []control
	sealed bool // the link is closed
}

// Register implements device.Registrar.
func (d *Device) Register(data []byte, access device.Access) (device.Registration, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return device.Registration{}, device.ErrFailed
	}
	r := d.spare
	if d.spare = nil; r == nil {
		r = new(registration)
	}
	for r.key = 0; r.key == 0 || d.registrations[r.key] != nil; {
		r.key = device.Key(wire.Random())
	}
	r.data, r.access, d.registrations[r.key] = data, access, r
	if access&remoteAccess != 0 {
		d.remote++
	}
	return device.Registration{Key: r.key, Registrar: d, Handle: device.Handle(r.key)}, nil
}

// Deregister implements device.Registrar. It does not wait for a peer that is inside: see Bar.
func (d *Device) Deregister(handle device.Handle) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.registrations[device.Key(handle)]
	if r == nil {
		return
	}
	delete(d.registrations, r.key)
	if r.access&remoteAccess != 0 {
		d.remote--
	}
	for _, l := range r.links {
		l.retract(r.key)
	}
	clear(r.links)
	r.data, r.links, d.spare = nil, r.links[:0], r
}

// Registrations implements device.Registrar.
func (d *Device) Registrations() (all, remote int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.registrations), d.remote
}

// tell queues a record for the next Run.
func (l *link) tell(k kind, t terms) {
	if l.outbox = append(l.outbox, control{k, t}); len(l.outbox) == 1 {
		l.device.telling = append(l.device.telling, l)
		l.device.mustTell.Store(true)
	}
}

// collectOutboxes needs the rail's lock, and not Device.mu.
func (d *Device) collectOutboxes() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mustTell.Store(false)
	for _, l := range d.telling {
		for _, c := range l.outbox {
			*l.controls.Push() = c
		}
		l.outbox = l.outbox[:0]
		l.wake()
	}
	clear(d.telling)
	d.telling = d.telling[:0]
}

func (l *link) receiveAsk(ask terms) error {
	if l.controls.Len() > maxControls {
		return errors.New("the peer asks for keys and takes no answers")
	}
	l.device.mu.Lock()
	l.tell(grantRecord, l.grant(ask))
	l.device.mu.Unlock()
	l.device.collectOutboxes()
	return nil
}

func (l *link) grant(ask terms) terms {
	t := terms{key: ask.key}
	r := l.device.registrations[ask.key]
	if _, asked := l.granted[ask.key]; r == nil || asked || r.access&remoteAccess == 0 {
		return t
	}
	g := l.openGate()
	if extent, shared := memfd.Find(r.data); shared && g.gate.Word != nil && r.access&device.RemoteMap != 0 {
		if g.file = l.sendFile(r, extent); g.file != nil {
			t.file, t.offset = g.file.id, uint64(extent.Offset)
		}
	}
	l.record(r, g)
	t.access, t.slot, t.tag = r.access&remoteAccess, g.slot, g.gate.Tag
	t.address, t.length = addressOf(r.data), uint64(len(r.data))
	return t
}

func (l *link) record(r *registration, g grant) {
	if l.granted == nil {
		l.granted = make(map[device.Key]grant)
	}
	l.granted[r.key], r.links = g, append(r.links, l)
}

// openGate returns a grant that has a gate, if one is to be had.
func (l *link) openGate() grant {
	if l.freeSlots.Len() > 0 {
		slot := l.freeSlots.Pop()
		if gate, ok := device.OpenGate(&l.ownGates[slot]); ok {
			return grant{gate: gate, slot: slot}
		}
		*l.freeSlots.Push() = slot
	}
	if slot := l.slots; slot < maxGates && l.shared.provide(&l.ownGates[slot]) {
		l.slots++
		if gate, ok := device.OpenGate(&l.ownGates[slot]); ok {
			return grant{gate: gate, slot: slot}
		}
	}
	return grant{}
}

// sendFile returns nil if the peer cannot be given the file now.
func (l *link) sendFile(r *registration, extent memfd.Extent) *sentFile {
	key, writable := fileKey{extent.File, r.access&device.RemoteWrite != 0}, uint64(r.access&device.RemoteWrite)
	if l.sent[key] == nil {
		file, err := memfd.Open(r.data, key.writable)
		if err != nil {
			return nil
		}
		l.lastFile++
		message := [fileMessageSize]byte{fileMessage}
		putWords(message[1:], uint64(l.lastFile), uint64(extent.Size), writable)
		err = send(l.socket, message[:], file)
		if _ = unix.Close(file); err != nil {
			return nil
		}
		if l.sent == nil {
			l.sent = make(map[fileKey]*sentFile)
		}
		l.sent[key] = &sentFile{key: key, id: l.lastFile}
	}
	l.sent[key].grants++
	return l.sent[key]
}

// retract ends a grant. A closed link keeps those that its peer may be inside.
func (l *link) retract(key device.Key) {
	if l.sealed {
		return
	}
	g := l.granted[key]
	delete(l.granted, key)
	if g.gate.Word != nil {
		g.gate.Close()
		*l.freeSlots.Push() = g.slot
	}
	if g.file != nil {
		if g.file.grants--; g.file.grants == 0 {
			delete(l.sent, g.file.key)
		}
	}
	l.tell(retractRecord, terms{key: key})
}

// Bar implements device.Mapper.
func (l *link) Bar(key device.Key) (inside device.Presence) {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	g, granted := l.granted[key]
	if g.barred = true; granted {
		l.granted[key] = g
	} else if r := l.device.registrations[key]; r != nil && !l.sealed {
		l.record(r, g)
	}
	if g.gate.Word != nil {
		inside = g.gate.Close()
	}
	if inside != 0 && l.peerEnded() {
		return 0
	}
	return inside
}

func (l *link) closeExports() {
	l.sealed, l.outbox, l.sent = true, nil, nil
	for key, g := range l.granted {
		if r := l.device.registrations[key]; r != nil {
			r.links = slices.DeleteFunc(r.links, func(other *link) bool { return other == l })
		}
		if g.gate.Word == nil || !g.gate.Close().Writes() {
			delete(l.granted, key)
		}
	}
}

// reach returns the bytes that the peer asks for through the rings, or nil if it may not have them.
func (l *link) reach(key device.Key, offset, length uint64, access device.Access) []byte {
	r := l.device.registrations[key]
	if r == nil || r.access&access == 0 || l.granted[key].barred || !within(offset, length, uint64(len(r.data))) {
		return nil
	}
	return r.data[offset : offset+length]
}
