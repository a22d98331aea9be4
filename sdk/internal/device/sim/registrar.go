package sim

import (
	"bytes"
	"encoding/binary"
	"time"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// registrar is a device's memory. A registration's number is its handle, its descriptor and its key.
type registrar struct {
	world   *World
	profile *Profile
	closed  bool
	last    device.Handle
	open    map[device.Handle]registration
	late    []lateWrite
}

type registration struct {
	data   []byte
	access device.Access
}

// lateWrite has completed, and cannot be seen yet.
type lateWrite struct{ to, data []byte }

// base is the remote address of every registration's first byte.
const base = 1 << 20

// Register implements [device.Registrar].
func (r *registrar) Register(data []byte, access device.Access) (device.Registration, error) {
	if r.closed {
		return device.Registration{}, device.ErrFailed
	}
	if r.open == nil {
		r.open = make(map[device.Handle]registration)
	}
	r.last++
	r.open[r.last] = registration{data, access}
	return device.Registration{Desc: device.Desc(r.last), Key: device.Key(r.last), Base: base, Registrar: r, Handle: r.last}, nil
}

// Deregister implements [device.Registrar].
func (r *registrar) Deregister(h device.Handle) {
	if _, open := r.open[h]; !open && !r.closed {
		r.world.Failf("registration %d was closed twice", h)
	}
	r.settleWrites()
	delete(r.open, h)
}

// Registrations implements [device.Registrar].
func (r *registrar) Registrations() (all, remote int) {
	for _, reg := range r.open {
		if reg.access&(device.RemoteRead|device.RemoteWrite) != 0 {
			remote++
		}
	}
	return len(r.open), remote
}

func (r *registrar) closeRegistrar() {
	r.settleWrites()
	r.closed, r.open = true, nil
}

// knows reports whether the device may touch a post's own memory.
func (r *registrar) knows(p *device.Post) bool {
	return !r.profile.Pins || len(p.Local) == 0 || r.open[device.Handle(p.Desc)].covers(p.Local)
}

// fenced reports whether a post that the device no longer knows has its memory under another registration.
func (r *registrar) fenced(p *device.Post) bool {
	for _, other := range r.open {
		if other.covers(p.Local) {
			return r.profile.Fences
		}
	}
	return false
}

func (r registration) covers(data []byte) bool {
	offset := uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(r.data)))
	return offset < uintptr(len(r.data)) && len(data) <= len(r.data)-int(offset)
}

// resolve returns the memory that a peer names, if its key allows that.
func (r *registrar) resolve(key device.Key, at device.Address, size int, access device.Access) ([]byte, bool) {
	reg, offset := r.open[device.Handle(key)], uint64(at-base)
	if reg.access&access != access || offset > uint64(len(reg.data)) || size > len(reg.data)-int(offset) {
		return nil, false
	}
	return reg.data[offset:][:size], true
}

// lateness is the longest that a write stays out of sight.
const lateness = 2 * time.Millisecond

func (r *registrar) store(to, data []byte) {
	if !r.profile.LateWrites && !r.profile.WritesPerLink {
		copy(to, data)
		return
	}
	r.late = append(r.late, lateWrite{to, bytes.Clone(data)})
	r.world.After(r.world.UpTo(lateness), r.settleWrites)
}

func (r *registrar) settleWrites() {
	for _, w := range r.late {
		copy(w.to, w.data)
	}
	r.late = nil
}

// applyAtomic changes a word, and returns what the post's own memory is to hold afterwards.
func applyAtomic(p *device.Post, word []byte) []byte {
	words := device.AtomicWords(p.Local)
	copy(words[device.ResultAt:], word)
	old, operand := words.Result(), binary.LittleEndian.Uint64(words[device.OperandAt:])
	value := old
	switch p.Atomic.Op {
	case device.Add:
		value += operand
	case device.And:
		value &= operand
	case device.Or:
		value |= operand
	case device.Xor:
		value ^= operand
	case device.Swap:
		value = operand
	case device.CompareAndSwap:
		if bytes.Equal(word, words[device.ExpectedAt:][:len(word)]) {
			value = operand
		}
	}
	copy(word, binary.LittleEndian.AppendUint64(nil, value))
	return words[:]
}
