package shm

import (
	"math"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// This file is the side that uses a key. It asks the owner once what the key stands for.

// maxMappings leaves most of vm.max_map_count to the rest of the process, which Go ends if it runs out.
const maxMappings = 16384

var mappings atomic.Int32

// imports is what a link has of its peer's memory.
type imports struct {
	// Under Device.mu.
	keys     map[device.Key]*peerKey
	spareKey *peerKey
	viewed   bool
	// Under the rail's lock.
	files   map[memfd.ID]*peerFile
	lastKey *peerKey
	// copying counts the files that are given up while a goroutine is still inside.
	copying atomic.Int32
}

// peerKey is a key of the peer's. Once it is in the table, it is under the rail's lock, but for view.
type peerKey struct {
	terms
	answered bool
	waiting  []device.Post // for the answer
	// mapped has no Data if there is no mapping, and no Word if there is no gate.
	mapped device.Mapped
	in     *peerFile
	view   *device.View // under Device.mu
}

// peerFile is a region of the peer's. It has no data if it could not be mapped.
type peerFile struct {
	data     []byte
	writable bool
	keys     int
	// entered has the closed gates that a goroutine may still be copying behind.
	entered []device.Gate
}

// keyOf needs Device.mu.
func (l *link) keyOf(key device.Key) *peerKey {
	k := l.keys[key]
	if k == nil {
		if k, l.spareKey = l.spareKey, nil; k == nil {
			k = new(peerKey)
		}
		if l.keys == nil {
			l.keys = make(map[device.Key]*peerKey)
		}
		k.key, l.keys[key] = key, k
		l.tell(askRecord, terms{key: key})
	}
	return k
}

func (l *link) find(key device.Key) *peerKey {
	if l.lastKey == nil || l.lastKey.key != key {
		l.device.mu.Lock()
		l.lastKey = l.keyOf(key)
		l.device.mu.Unlock()
	}
	return l.lastKey
}

// Map implements device.Mapper.
func (l *link) Map(key device.Key) *device.View {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	if l.sealed {
		return new(device.View)
	}
	k := l.keyOf(key)
	if l.viewed = true; k.view == nil {
		k.view = new(device.View)
		k.show()
	}
	return k.view
}

// show needs Device.mu.
func (k *peerKey) show() {
	if k.view != nil && k.mapped.Data != nil {
		mapped := k.mapped
		k.view.Store(&mapped)
	}
}

func (l *link) receiveFile(body []byte, file int) {
	id, size, f := memfd.ID(word(body, 0)), word(body, 1), &peerFile{writable: word(body, 2) != 0}
	if l.files[id] != nil || len(l.files) >= maxGates {
		return
	}
	if file >= 0 && size > 0 && size <= math.MaxInt && mappings.Load() < maxMappings {
		if f.data, _ = memfd.Map(file, int(size), f.writable); f.data != nil { // there are other ways
			mappings.Add(1)
		}
	}
	if l.files == nil {
		l.files = make(map[memfd.ID]*peerFile)
	}
	l.files[id] = f
}

func (l *link) receiveGrant(t terms) error {
	if t.file != 0 && l.files[t.file] == nil {
		l.readSocket()
	}
	k, err := l.settle(t)
	if err != nil {
		return err
	}
	for waiting := k.waiting; len(waiting) > 0 && l.state == up; {
		waiting = waiting[l.carryOut(k, waiting):]
	}
	clear(k.waiting)
	if k.waiting = k.waiting[:0]; t.access == 0 {
		l.receiveRetraction(t.key)
	}
	return nil
}

// settle notes the owner's answer.
func (l *link) settle(t terms) (*peerKey, error) {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	k, f := l.keys[t.key], l.files[t.file]
	if k == nil || k.answered || t.slot >= maxGates {
		return nil, errCorrupt
	}
	k.terms, k.answered = t, true
	if t.tag == 0 {
		return k, nil
	}
	k.mapped.Gate = device.Gate{Word: &l.peerGates[t.slot], Tag: t.tag, Life: &l.shared.life, Keep: l.shared}
	if k.in = f; f == nil {
		return k, nil
	}
	if f.keys++; f.data == nil {
		return k, nil
	}
	if !within(t.offset, t.length, uint64(len(f.data))) || t.access&device.RemoteWrite != 0 && !f.writable {
		return nil, errCorrupt
	}
	k.mapped.Data, k.mapped.Writable = f.data[t.offset:][:t.length:t.length], t.access&device.RemoteWrite != 0
	k.show()
	return k, nil
}

func (l *link) receiveRetraction(key device.Key) {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	k := l.keys[key]
	if k == nil || !k.answered {
		return // the owner barred it before it was asked for
	}
	delete(l.keys, key)
	if f := k.in; f != nil {
		if k.hide() {
			f.entered = append(f.entered, k.mapped.Gate)
		}
		if f.keys--; f.keys == 0 {
			delete(l.files, k.file)
			l.unmap(f)
		}
	}
	*k = peerKey{waiting: k.waiting}
	l.lastKey, l.spareKey = nil, k
}

// hide empties the view, and reports whether a goroutine may be copying through it.
func (k *peerKey) hide() bool {
	if k.view == nil || k.view.Swap(nil) == nil {
		return false
	}
	return k.mapped.Close() != 0
}

// unmap takes its time, and so has a goroutine.
func (l *link) unmap(f *peerFile) {
	if f.data == nil {
		return
	}
	inUse := len(f.entered) > 0
	if inUse {
		l.copying.Add(1)
	}
	go func() {
		if inUse {
			awaitEmpty(f.entered)
			l.copying.Add(-1)
		}
		memfd.Unmap(f.data)
		mappings.Add(-1)
	}()
}

// closeImports needs both locks.
func (l *link) closeImports() {
	for _, k := range l.keys {
		if k.hide() {
			k.in.entered = append(k.in.entered, k.mapped.Gate)
		}
	}
	for _, f := range l.files {
		l.unmap(f)
	}
	l.keys, l.files, l.lastKey = nil, nil, nil
}
