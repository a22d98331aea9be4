//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// A lane is one client goroutine and one server goroutine, with a window and a
// pair of tags to themselves. So the client always knows what each byte must
// be, however many lanes share the connection.
type laneID uint8

// openTag carries the id of a lane that a client wants served.
const openTag sdk.Tag = 0

func (id laneID) requests() sdk.Tag { return 1 + 2*sdk.Tag(id) }
func (id laneID) replies() sdk.Tag  { return 2 + 2*sdk.Tag(id) }

const (
	// maxPayload is large enough for RMA in several pieces.
	maxPayload = 768 << 10
	maxMessage = requestSize + maxPayload
	// windowSize is below that at which Alloc rounds up to a huge page, whose
	// spare part would look like a leak while the region is in quarantine.
	windowSize = 1<<20 - 4096
)

type verb uint8

const (
	// verbNote needs no reply.
	verbNote verb = iota + 1
	// verbStray is a note that may or may not arrive, and so has no number.
	verbStray
	// verbEcho asks for the noise at Other.
	verbEcho
	// verbAudit says that the window holds the noise at Other, at Offset.
	verbAudit
	// verbNoticed is an audit after a write that notified with Number.
	verbNoticed
	// verbMove asks for the window to be revoked, and for the token of a copy.
	verbMove
)

// request starts every message to a server. The noise at Payload follows it.
type request struct {
	Verb           verb
	Number         uint32
	Offset         uint32
	Payload, Other excerpt
}

const requestSize = 1 + 4 + 4 + 2*8

func (r request) appendTo(b []byte, n noise) []byte {
	b = append(b, byte(r.Verb))
	for _, word := range [...]uint32{r.Number, r.Offset, r.Payload.Start, r.Payload.Len, r.Other.Start, r.Other.Len} {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return append(b, n.at(r.Payload)...)
}

// parseRequest also checks the payload.
func parseRequest(b []byte, n noise) (request, error) {
	if len(b) < requestSize {
		return request{}, fmt.Errorf("a message of %d bytes is too short", len(b))
	}
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(b[1+4*i:]) }
	r := request{verb(b[0]), word(0), word(1), excerpt{word(2), word(3)}, excerpt{word(4), word(5)}}
	if !n.has(r.Payload) || !n.has(r.Other) {
		return r, fmt.Errorf("wrong byte: the request %+v names noise that there is not", r)
	}
	return r, compare("message", b[requestSize:], n.at(r.Payload))
}

// noise is random bytes that every member has, so that a few numbers describe
// any payload.
type noise []byte

type excerpt struct{ Start, Len uint32 }

func newNoise(seed uint64) noise {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	n := make(noise, 2*windowSize)
	_, _ = rand.NewChaCha8(key).Read(n) // documented never to fail
	return n
}

func (n noise) has(e excerpt) bool { return uint64(e.Start)+uint64(e.Len) <= uint64(len(n)) }

func (n noise) at(e excerpt) []byte { return n[e.Start:][:e.Len] }

func (n noise) draw(random *rand.Rand, size int) excerpt {
	return excerpt{uint32(random.IntN(len(n) - size)), uint32(size)}
}

// drawSize favours small sizes, and those about a power of two, where the SDK
// and the providers change their ways.
func drawSize(random *rand.Rand) int {
	switch n := random.IntN(1000); {
	case n == 0:
		return random.IntN(maxPayload + 1)
	case n < 50:
		return 1<<(6+random.IntN(11)) + 8 - random.IntN(72)
	default:
		return random.IntN(512)
	}
}

func compare(what string, got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("wrong byte: %s has %#02x at %d of %d, not %#02x", what, got[i], i, len(got), want[i])
		}
	}
	return fmt.Errorf("wrong length: %s has %d bytes, not %d", what, len(got), len(want))
}

// compareEither checks the target of a write whose outcome is unknown.
func compareEither(what string, got, before, after []byte) error {
	for i, b := range got {
		if b != before[i] && b != after[i] {
			return fmt.Errorf("wrong byte: %s has %#02x at %d of %d, neither %#02x nor %#02x", what, b, i, len(got), before[i], after[i])
		}
	}
	return nil
}

// poison fills memory that nothing may touch any more.
var poison = bytes.Repeat([]byte{0xdb}, windowSize)

// bounded returns a context that only a hang outlasts.
func bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), hangLimit)
}

// hasty returns a context that is cancelled about when an operation would end.
func hasty(ctx context.Context, random *rand.Rand) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(time.Duration(random.IntN(1<<random.IntN(12)))*time.Microsecond, cancel)
	return ctx, cancel
}
