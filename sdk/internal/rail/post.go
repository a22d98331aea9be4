package rail

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Kind is what a post does.
type Kind uint8

// The kinds of post. All but the first are chunks of RMA.
const (
	Packet Kind = iota
	Read
	Write
	// ReadBack reads the last byte of a write that has completed.
	ReadBack
	// Probe reads nothing, to see that the peer lives.
	Probe
	Atomic
)

// PostState is where a post is.
type PostState uint8

const (
	// Idle means with its sender.
	Idle PostState = iota
	// Waiting means on a link, for its turn or after a refusal.
	Waiting
	// Flying means in a batch, or with the device.
	Flying
	// Orphaned is Flying on a link that is down and cannot be closed. The device may end it much later, or never.
	Orphaned
)

// Sender is what a post belongs to. It is called under the peer's lock.
type Sender interface {
	// Landed follows the post's end. started says whether the device had taken it. If a read or a
	// write went through a bounce buffer, the sender must release that.
	Landed(l *Link, started bool, bounce *memory.Buffer, err error)
}

// Chunk is the Sender of a post of RMA.
type Chunk interface {
	Sender
	// Wanted reports whether a post that the device has put off must still be made.
	Wanted() bool
	// Overdue follows a post that the device has put off for too long.
	Overdue(err error)
	// Orphaned follows its becoming that.
	Orphaned(cause error)
}

// Post is one call to a device. Its sender embeds it, and fills in the exported fields.
type Post struct {
	Sender Sender
	Kind   Kind

	// Packet has the bytes of one. If OnHeap, no device may be given them.
	Packet []byte
	OnHeap bool
	// Heartbeat says that the packet is no sign of more to come, and Barrier that its completion is waited for.
	Heartbeat, Barrier bool

	// Local is a chunk's memory here, and Address and Key its memory at the peer.
	Local   memory.Segment
	Address device.Address
	Key     device.Key
	// Words has an atomic's operands, and then its result.
	Atomic device.Atomic
	Words  *device.AtomicWords

	state  PostState
	timed  bool // for its link's flow
	link   *Link
	slot   *slot
	bounce *memory.Buffer
	since  time.Duration // when it was first put off, or zero
	place  list.Link[*Post]
}

// State returns where the post is.
func (p *Post) State() PostState { return p.state }

// Link returns the link that the post is on, or nil.
func (p *Post) Link() *Link { return p.link }

// Drop takes back a post that is Waiting.
func (p *Post) Drop() { p.link.end(p, false, op.ErrDropped) }

// pool returns where the post's memory comes from, or nil if the device can be given its own.
func (p *Post) pool(r *Rail) *memory.Pool {
	switch {
	case p.Kind == Packet && !r.Pins && !p.OnHeap:
		return nil
	case p.Kind == Packet && len(p.Packet) > r.PacketSize:
		return r.pools.wide
	case p.Kind == Packet:
		return r.pools.packets
	case p.Kind > Write:
		return r.pools.bounces[0]
	case !p.Local.Postable(r.Capabilities):
		return r.pools.bounce(p.Local.Len())
	}
	return nil
}

// fill copies what the device is to read into the post's buffer.
func (p *Post) fill() (err error) {
	switch p.Kind {
	case Packet:
		copy(p.bounce.Data, p.Packet)
	case Write:
		err = p.Local.Load(p.bounce.Data)
	case Atomic:
		copy(p.bounce.Data, p.Words[:])
	}
	return err
}

var verbs = [...]device.Verb{Packet: device.Send, Read: device.Read, Write: device.Write, ReadBack: device.Read, Probe: device.Read, Atomic: device.FetchAtomic}

// describe fills in the call to the device.
func (p *Post) describe(call *device.Post, r *Rail) {
	call.Verb, call.Address, call.Key = verbs[p.Kind], p.Address, p.Key
	size := p.Local.Len()
	switch p.Kind {
	case Packet:
		call.Local, call.MayInject, size = p.Packet, !p.Barrier, len(p.Packet)
	case ReadBack:
		call.Address, size = p.Address+device.Address(max(size-1, 0)), 1
	case Atomic:
		call.Atomic, size = p.Atomic, device.AtomicSize
	}
	if p.bounce != nil {
		call.Local, call.Desc = p.bounce.Data[:size], p.bounce.Desc()
	} else if p.Kind != Packet {
		call.Local, call.Desc = p.Local.Local(r.Domain)
	}
}
