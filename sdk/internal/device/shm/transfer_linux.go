package shm

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// transfer takes the first post, a read or a write, and those after it that go with it. It returns how many.
func (l *link) transfer(posts []device.Post) int {
	k := l.find(posts[0].Key)
	if !k.answered {
		k.waiting = append(k.waiting, posts[0])
		return 1
	}
	return l.carryOut(k, posts)
}

func (k *peerKey) allows(p *device.Post) bool {
	need := device.RemoteRead
	if p.Verb == device.Write {
		need = device.RemoteWrite
	}
	return k.access&need != 0 && within(uint64(p.Address), uint64(len(p.Local)), k.length)
}

// carryOut is transfer, once the key is known.
func (l *link) carryOut(k *peerKey, posts []device.Post) int {
	first, count := &posts[0], 1
	if !k.allows(first) {
		l.device.complete(first.Context, 0, device.ErrKeyClosed)
		return 1
	}
	if k.mapped.Data == nil && (k.mapped.Word == nil || l.process.pid == 0) {
		l.relayPost(first)
		return 1
	}
	for ; count < min(len(posts), device.MaxBatch); count++ {
		p := &posts[count]
		if p.Link != first.Link || p.Verb != first.Verb || p.Key != first.Key || !k.allows(p) {
			break
		}
		p.Err, p.MayInject = nil, false
	}
	moved, err := l.move(k, posts[:count])
	for i := range moved {
		l.device.complete(posts[i].Context, 0, nil)
	}
	switch {
	case err == nil:
		return count
	case errors.Is(err, device.ErrKeyClosed) && (l.in.closed.Load() != 0 || !k.mapped.OwnerLives()):
		// The link's Event is the better reason.
	case errors.Is(err, device.ErrKeyClosed) || errors.Is(err, device.ErrBadPage):
		l.device.complete(posts[moved].Context, 0, err)
	case errors.Is(err, unix.ENOMEM):
		l.relayPost(&posts[moved])
	default:
		// The kernel allows it no longer, or the process is gone. The rings will tell which.
		l.process.pid = 0
		l.relayPost(&posts[moved])
	}
	return moved + 1
}

// move does posts of one verb behind the key's gate. It returns how many are done, and why the next is not.
func (l *link) move(k *peerKey, posts []device.Post) (moved int, err error) {
	as := device.Reader
	if posts[0].Verb == device.Write {
		as = device.Writer
	}
	if !k.mapped.Enter(as) {
		return 0, device.ErrKeyClosed
	}
	if k.mapped.Data == nil {
		moved, err = l.process.move(&l.device.vectors, k.address, posts)
	} else {
		err = guarded(func() {
			for ; moved < len(posts); moved++ {
				if p := &posts[moved]; as == device.Writer {
					copy(k.mapped.Data[p.Address:], p.Local)
				} else {
					copy(p.Local, k.mapped.Data[p.Address:])
				}
			}
		}).err()
	}
	if !k.mapped.Leave(as) && as == device.Reader {
		return 0, device.ErrKeyClosed
	}
	return moved, err
}
