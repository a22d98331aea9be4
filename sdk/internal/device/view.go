package device

import (
	"errors"
	"runtime"
	"sync/atomic"
)

// Errors that end one read or write, and leave its link as it was.
var (
	// ErrKeyClosed says that the owner has closed the key, or never gave it out.
	ErrKeyClosed = errors.New("the owner has closed the key")
	// ErrBadPage says that memory on either side could not be touched.
	ErrBadPage = errors.New("a page of the memory is missing, as in a file that has shrunk")
)

// Mapper is a link whose two ends touch each other's memory with their own processors.
// Its methods may be called at any time, after Close too.
type Mapper interface {
	// Map returns the view of a peer's key. It stays empty until the peer has answered,
	// and for good if the memory cannot be mapped. Posts work either way.
	Map(Key) *View
	// Bar keeps the peer from beginning an access under a key of this device, and returns what it is still doing.
	Bar(Key) Presence
	// Writing reports whether the peer of a closed link is still inside a write.
	Writing() bool
}

// View is where a peer's memory appears once it is mapped.
type View struct{ atomic.Pointer[Mapped] }

// Mapped is a peer's memory. Data may be touched only between Enter and Leave.
type Mapped struct {
	Data     []byte
	Writable bool
	Gate
}

// Presence counts the accesses that are inside a gate.
type Presence uint64

// A gate's word holds, from the lowest bit on: writers, readers, a generation, and whether it is open.
const (
	Writer Presence = 1
	Reader Presence = 1 << countBits

	countBits = 20
	tagShift  = 2 * countBits
	openBit   = 1 << 63
	// lastGeneration keeps a word that has run below zero from looking open.
	lastGeneration = 1 << 22
)

// Writes reports whether any of the accesses stores.
func (p Presence) Writes() bool { return p%Reader != 0 }

// Gate guards one peer's use of one key, by a word in memory that both processes map. Each step is
// one atomic instruction, so neither side ever waits for the other, and an owner that has closed
// the gate knows exactly who is still inside.
type Gate struct {
	Word *atomic.Uint64
	// Tag tells this use of the word from earlier and later ones.
	Tag uint64
	// Life is the owner's futex, whose low bits are zero once its process has ended. The owner's own gates have none.
	Life *atomic.Uint32
	// Keep is what the word's memory lasts as long as.
	Keep any
}

// OpenGate starts a new use of a closed word. It fails while anyone is inside, and once the word is worn out.
func OpenGate(word *atomic.Uint64) (Gate, bool) {
	old := word.Load()
	generation := old>>tagShift + 1
	g := Gate{Word: word, Tag: openBit>>tagShift | generation}
	return g, old%(1<<tagShift) == 0 && generation <= lastGeneration && word.CompareAndSwap(old, g.Tag<<tagShift)
}

// Enter reports whether the gate is open. If so, Leave must follow.
func (g *Gate) Enter(as Presence) bool {
	if g.Word.Add(uint64(as))>>tagShift == g.Tag && g.OwnerLives() {
		return true
	}
	g.Leave(as)
	return false
}

// OwnerLives reports whether the owner's process does.
func (g *Gate) OwnerLives() bool { return g.Life.Load()<<2 != 0 }

// StillOpen is what Leave would report, for a reader that stays inside.
func (g *Gate) StillOpen() bool {
	if runtime.GOARCH == "amd64" { // where loads keep their order
		return g.Word.Load()>>tagShift == g.Tag
	}
	return g.Word.Add(0)>>tagShift == g.Tag
}

// Leave reports whether the gate is still open. If not, what a reader saw may not be the window's
// bytes: an owner does not wait for a reader that is paused.
func (g *Gate) Leave(as Presence) bool {
	open := g.Word.Add(-uint64(as))>>tagShift == g.Tag
	runtime.KeepAlive(g.Keep)
	return open
}

// Close closes the gate, from either side, and returns who is inside. A word that has gone on to a new use is left alone.
func (g *Gate) Close() Presence {
	for {
		word := g.Word.Load()
		if (word|openBit)>>tagShift != g.Tag {
			return 0
		}
		if word&openBit == 0 || g.Word.CompareAndSwap(word, word&^openBit) {
			return Presence(word % (1 << tagShift))
		}
	}
}
