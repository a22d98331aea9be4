package shm

import (
	"cmp"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
)

// relay carries reads and writes through the rings, a fragment at a time, for memory that only
// its owner can touch. Each fragment is answered, in order.
type relay struct {
	relayed    list.FIFO[relayed]
	written    int // how many of those are wholly in the ring
	unanswered int // fragments
	owed       list.FIFO[owed]
}

type relayed struct {
	post           device.Post
	sent, answered int // bytes
	err            error
}

// owed is an answer that waits for room: the verdict on a write, or a read that is yet to be done.
type owed struct {
	key            device.Key
	offset, length uint64
	read           bool
	verdict        verdict
}

func (r *relay) backlog() bool {
	return r.owed.Len() > 0 || r.written < r.relayed.Len() && r.unanswered < maxUnanswered
}

func (l *link) relayPost(p *device.Post) {
	*l.relayed.Push() = relayed{post: *p}
	l.wake()
}

func (l *link) writeAccesses() {
	for l.written < l.relayed.Len() && l.unanswered < maxUnanswered {
		r := l.relayed.At(l.written)
		fragment := r.post.Local[r.sent:min(r.sent+maxFragment, len(r.post.Local))]
		k, size := readRecord, accessSize
		if r.post.Verb == device.Write {
			k, size = writeRecord, accessSize+len(fragment)
		}
		if !l.out.fits(size) {
			return
		}
		record := l.out.reserve(size)
		putWords(record, uint64(r.post.Key), uint64(r.post.Address)+uint64(r.sent), uint64(len(fragment)))
		if k == writeRecord && guarded(func() { copy(record[accessSize:], fragment) }) != carriedOut {
			r.err, size = device.ErrBadPage, accessSize // it stores nothing, and is answered in its turn
		}
		l.publish(k, size)
		l.unanswered++
		if r.sent += len(fragment); r.sent == len(r.post.Local) {
			l.written++
		}
	}
}

func (l *link) receiveAccess(k kind, record []byte) error {
	o := owed{key: device.Key(word(record, 0)), offset: word(record, 1), length: word(record, 2), read: k == readRecord}
	if l.owed.Len() == maxUnanswered || o.length > maxFragment {
		return errCorrupt
	}
	if data := record[accessSize:]; !o.read {
		o.length, o.verdict = 0, l.serve(o.key, o.offset, data, device.RemoteWrite)
	}
	*l.owed.Push() = o
	return nil
}

// serve copies between a record and registered memory, which cannot be deregistered meanwhile.
func (l *link) serve(key device.Key, offset uint64, data []byte, access device.Access) verdict {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	switch memory := l.reach(key, offset, uint64(len(data)), access); {
	case memory == nil:
		return keyClosed
	case access == device.RemoteWrite:
		return guarded(func() { copy(memory, data) })
	default:
		return guarded(func() { copy(data, memory) })
	}
}

func (l *link) writeAnswers() {
	for l.owed.Len() > 0 && l.out.fits(verdictSize+int(l.owed.At(0).length)) {
		o := l.owed.Pop()
		record := l.out.reserve(verdictSize + int(o.length))
		if o.read {
			o.verdict = l.serve(o.key, o.offset, record[verdictSize:], device.RemoteRead)
		}
		if putWords(record, uint64(o.verdict)); o.verdict != carriedOut {
			record = record[:verdictSize]
		}
		l.publish(answerRecord, len(record))
	}
}

func (l *link) receiveAnswer(v verdict, data []byte) error {
	if l.unanswered == 0 {
		return errCorrupt
	}
	r := l.relayed.At(0)
	fragment := r.post.Local[r.answered:min(r.answered+maxFragment, len(r.post.Local))]
	if v == carriedOut && r.post.Verb == device.Read {
		if len(data) != len(fragment) {
			return errCorrupt
		}
		v = guarded(func() { copy(fragment, data) })
	}
	l.unanswered--
	r.err = cmp.Or(r.err, v.err())
	if r.answered += len(fragment); r.answered == len(r.post.Local) {
		l.device.complete(r.post.Context, 0, r.err)
		l.relayed.Pop()
		l.written--
	}
	return nil
}
