package folder

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/weft-fabric/weft/sdk"
)

// lane carries requests to a source and a stream of bytes back, for one goroutine on each side.
type lane struct {
	*session
	tag    sdk.Tag
	offset int // of its chunk in the session's region

	filled int    // at the source: the bytes that wait in the chunk
	unread []byte // at the puller
}

func (s *session) lane(i int) *lane {
	return &lane{session: s, tag: firstLane + sdk.Tag(i), offset: i * chunkSize}
}

func (l *lane) request(blocks []blockID) error {
	var b []byte
	for _, block := range blocks {
		b = binary.AppendUvarint(b, uint64(block))
	}
	return l.peer.Send(l.ctx, l.tag, b)
}

// awaitRequest returns the next request for some of count blocks.
func (l *lane) awaitRequest(count int) (blocks []blockID, err error) {
	got, err := l.peer.Recv(l.ctx, l.tag, make([]byte, maxRequest*binary.MaxVarintLen32))
	if err != nil {
		return nil, err
	}
	for d := (decoder{rest: got.Data}); len(d.rest) > 0; {
		if blocks = append(blocks, blockID(d.number(int64(count)-1))); d.failed || count == 0 {
			return nil, fmt.Errorf("%w: a request for a block that is not listed", errProtocol)
		}
	}
	return blocks, nil
}

// write adds length bytes to the stream, reading them straight into the chunk.
func (l *lane) write(from io.ReaderAt, offset, length int64) error {
	for end := offset + length; offset < end; {
		n, err := from.ReadAt(l.chunks.Bytes()[l.offset+l.filled:][:min(end-offset, int64(chunkSize-l.filled))], offset)
		if offset, l.filled = offset+int64(n), l.filled+n; err == nil && l.filled == chunkSize {
			err = l.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// flush sends what is in the chunk, and returns once it can be filled again.
func (l *lane) flush() error {
	span := l.chunks.Span(l.offset, l.filled)
	if l.filled = 0; span.Len() == 0 {
		return nil
	}
	return l.peer.SendSpan(l.ctx, l.tag, span)
}

// next returns the stream's next bytes, up to most. They are good until the next call.
func (l *lane) next(most int64) (data []byte, err error) {
	if len(l.unread) == 0 {
		got, err := l.peer.RecvSpan(l.ctx, l.tag, l.chunks.Span(l.offset, chunkSize))
		if err != nil {
			return nil, err
		}
		l.unread = got.Data
	}
	n := min(most, int64(len(l.unread)))
	data, l.unread = l.unread[:n], l.unread[n:]
	return data, nil
}
