package shm

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// terms is the body of the records that deal with a key. An ask and a retraction have
// only the key. A grant that has no access is a refusal.
type terms struct {
	key    device.Key
	access device.Access
	// address and length are those of the memory in its owner's process.
	address, length uint64
	// slot and tag name the gate. Without a tag, only the rings lead to the memory.
	slot, tag uint64
	// file, if not zero, went ahead on the socket, and has the memory at offset.
	file   memfd.ID
	offset uint64
}

const termsSize = 8 * 8

func (t *terms) put(b []byte) {
	putWords(b, uint64(t.key), uint64(t.access), t.address, t.length, t.slot, t.tag, uint64(t.file), t.offset)
}

func parseTerms(b []byte) terms {
	return terms{device.Key(word(b, 0)), device.Access(word(b, 1)), word(b, 2), word(b, 3), word(b, 4), word(b, 5), memfd.ID(word(b, 6)), word(b, 7)}
}

// A read or write record starts with a key, an offset and a length, and an answer with a verdict.
// The bytes of a write or of a read's answer follow.
const (
	accessSize  = 3 * 8
	verdictSize = 8
	maxFragment = 16 << 10
	// maxUnanswered is the most reads and writes in the rings of one link.
	maxUnanswered = 32
)

// verdict is how an access ended.
type verdict uint64

const (
	carriedOut verdict = iota
	keyClosed
	badPage
)

func (v verdict) err() error {
	switch v {
	case carriedOut:
		return nil
	case badPage:
		return device.ErrBadPage
	}
	return device.ErrKeyClosed
}

func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }

func putWords(b []byte, words ...uint64) {
	for i, w := range words {
		binary.LittleEndian.PutUint64(b[8*i:], w)
	}
}

// within reports whether length bytes from offset on lie inside size bytes.
func within(offset, length, size uint64) bool { return offset <= size && length <= size-offset }
