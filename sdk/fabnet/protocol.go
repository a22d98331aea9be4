package fabnet

import (
	"errors"

	"github.com/weft-fabric/weft/sdk"
)

// Each direction of a stream is a series of pieces, with one message for each.
// A short piece travels in its message. A long one is written by RMA into a ring
// at the reader, with its position as the notice, and its message gives only the
// length. Either way the writer pushes, so closing never waits for a Read.
//
// A ring is set up beside the stream when the first long Write asks for one, and
// until then all pieces are short. So most connections never pay for a ring, and
// one that cannot have it still works.
const (
	// tagInline carries bytes, and tagSegment the 4-byte length of the next piece
	// in the ring. One receive with pieceMask takes either.
	tagInline  sdk.Tag = 0
	tagSegment sdk.Tag = 1
	pieceMask          = ^sdk.Tag(1)
	// tagFreed, with no payload, returns one chunk of the ring to the writer.
	tagFreed sdk.Tag = 2
	// tagControl carries a verb and its argument. A receive always waits for it,
	// which lets it pass a stream that has used up the peer's credit.
	tagControl sdk.Tag = 3
)

type verb byte

const (
	verbHello verb = iota + 1 // the version, in one byte
	verbAsk                   // for a ring
	verbRing                  // its token
	verbEnd                   // the stream's length, in 8 bytes; all of it has landed
	verbAbort                 // the stream has a gap
)

const (
	version = 1
	// maxControl has room for a token.
	maxControl = 256
	// maxInline is a size that every provider delivers with no receive waiting.
	maxInline = 16 << 10
	// minBulk is the least Write that repays the ring's extra round trip.
	minBulk = 64 << 10
	// No piece crosses the end of a chunk. The ring is one huge page, which
	// spares the kernel's copy from pinning it page by page.
	chunkSize  = 512 << 10
	ringChunks = 4
	ringSize   = ringChunks * chunkSize
)

var (
	// errEnded becomes io.EOF. No error from elsewhere can be taken for it.
	errEnded    = errors.New("the stream is complete")
	errProtocol = errors.New("the other side does not speak this version of fabnet's protocol")
	errAborted  = errors.New("the other side could not send all that it wrote")
)

// position counts the bytes that have passed through a ring.
type position uint64

func (p position) offset() int      { return int(p % ringSize) }
func (p position) chunk() int       { return p.offset() / chunkSize }
func (p position) leftInChunk() int { return chunkSize - int(p%chunkSize) }
