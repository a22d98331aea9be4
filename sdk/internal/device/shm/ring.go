package shm

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

// A ring carries records from one process to another. A record starts on a cache line with
// a header word, which holds its kind and length and is zero until the record is whole. So the
// reader polls the very line that brings it a small record, and no shared counter.
const (
	ringSize   = 128 << 10
	lineSize   = 64
	headerSize = 8
	maxRecord  = 16<<10 + lineSize
	// reportEvery is how far the reader gets before it tells the writer. A writer that
	// lacks room is further ahead than that.
	reportEvery = ringSize / 4
	// clearedAhead covers a small record, and the header that follows it.
	clearedAhead = 4 * lineSize
)

// kind says what a record holds.
type kind uint8

const (
	noRecord kind = iota
	// skipRecord fills the end of the ring, where the next record does not fit.
	skipRecord
	packetRecord
	askRecord
	grantRecord
	retractRecord
	readRecord
	writeRecord
	answerRecord
)

var errCorrupt = errors.New("the peer wrote nonsense into shared memory")

// ring is the memory of one direction. Each side keeps its own position, and trusts nothing here.
type ring struct {
	// consumed is the reader's position as it last reported it.
	consumed atomic.Uint64
	_        [2*lineSize - 8]byte
	// wishes is what the ring's reader wants to be woken for.
	wishes atomic.Uint32
	// closed says that the writer has closed the link.
	closed atomic.Uint32
	_      [2*lineSize - 8]byte
	bytes  [ringSize]byte
}

func (r *ring) header(position uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.bytes[position%ringSize]))
}

func footprint(length int) uint64 { return uint64(headerSize+length+lineSize-1) &^ (lineSize - 1) }

type writer struct {
	*ring
	position, limit uint64
	// cleared ends the lines, from position on, that are known to begin with a zero word.
	cleared uint64
}

// fits reports whether a record has room now.
func (w *writer) fits(length int) bool {
	end := w.position + footprint(length) + lineSize
	if tail := ringSize - w.position%ringSize; footprint(length) > tail {
		end += tail
	}
	if end > w.limit {
		w.limit = min(w.consumed.Load(), w.position)&^(lineSize-1) + ringSize
	}
	return end <= w.limit
}

// reserve returns the place for a record that fits. The reader sees it after publish.
func (w *writer) reserve(length int) []byte {
	if tail := ringSize - w.position%ringSize; footprint(length) > tail {
		w.publish(skipRecord, int(tail)-headerSize)
	}
	return w.bytes[w.position%ringSize+headerSize:][:length]
}

// publish ends a record, which may be shorter than was reserved and filled.
func (w *writer) publish(k kind, length int) {
	w.cleared = 0
	w.seal(k, length)
}

func (w *writer) seal(k kind, length int) {
	header := w.header(w.position)
	if w.position += footprint(length); w.position >= w.cleared {
		w.clear(w.position) // bytes of the last lap must not pass for a header
	}
	header.Store(uint64(length)<<8 | uint64(k))
}

func (w *writer) clear(position uint64) {
	*(*uint64)(unsafe.Pointer(w.header(position))) = 0
	w.cleared = position + lineSize
}

// put writes a packet that fits, whose head ends within the first line. That line is stored last and
// in one go: the reader polls it, and takes it back whenever the writer waits for another.
func (w *writer) put(head, body []byte) {
	var first [lineSize - headerSize]byte
	early, length := copy(first[copy(first[:], head):], body), len(head)+len(body)
	record := w.reserve(length)
	copy(record[len(head)+early:], body[early:])
	*(*[len(first)]byte)(record[:len(first)]) = first
	w.seal(packetRecord, length)
	// The next record's lines are fetched now, while nobody waits for them.
	for w.cleared < min(w.position+clearedAhead, w.limit) {
		w.clear(w.cleared)
	}
}

type reader struct {
	*ring
	position, reported uint64
}

func (r *reader) ready() bool { return r.header(r.position).Load() != 0 }

// peek returns the next record, if any. The peer can change its bytes at any time, so each is to be read once.
func (r *reader) peek() (kind, []byte, error) {
	header, start := r.header(r.position).Load(), r.position%ringSize+headerSize
	k, length := kind(header), header>>8
	if header != 0 && (k == noRecord || length > maxRecord || start+length > ringSize) {
		return noRecord, nil, errCorrupt
	}
	return k, r.bytes[start : start+length], nil
}

// consume passes the record that peek returned, and reports whether the writer was told of room.
func (r *reader) consume(record []byte) bool {
	if r.position += footprint(len(record)); r.position-r.reported < reportEvery {
		return false
	}
	r.reported = r.position
	r.consumed.Store(r.position)
	return true
}
