package wire

import (
	"errors"
	"fmt"
)

// Serial numbers the Put and Get frames that one node sends to another, from 0. Neither
// carries its number: both sides count them, since frames are used once and in order.
type Serial uint64

// Limits on the Put and Get frames that are unanswered between two nodes, in one direction.
const (
	MaxServed      = 4096
	MaxServedBytes = 4 << 20
)

// Extent is the stretch of a window, or of a large message, that a Put or a Get reaches.
type Extent struct {
	Offset int64
	Len    int
}

// Within reports whether the extent lies in memory of this length.
func (e Extent) Within(length int64) bool { return e.Offset <= length-int64(e.Len) }

const (
	// PutPrefix is the length of a Put's body before its payload.
	PutPrefix = 8
	// GetSize is the length of a Get's body.
	GetSize = 12
)

var errExtent = errors.New("it asked for bytes at a negative offset, or for none")

// AppendPut encodes the start of a Put's body, which the payload follows.
func AppendPut(b []byte, offset int64) []byte { return le.AppendUint64(b, uint64(offset)) }

// ParsePut decodes the body of a Put. The payload points into it.
func ParsePut(body []byte) (e Extent, payload []byte, err error) {
	if len(body) < PutPrefix {
		return e, nil, errShortFrame
	}
	if e = (Extent{int64(le.Uint64(body)), len(body) - PutPrefix}); e.Offset < 0 || e.Len == 0 {
		return e, nil, errExtent
	}
	return e, body[PutPrefix:], nil
}

// AppendGet encodes the body of a Get.
func AppendGet(b []byte, e Extent) []byte {
	return le.AppendUint32(le.AppendUint64(b, uint64(e.Offset)), uint32(e.Len))
}

// ParseGet decodes the body of a Get.
func ParseGet(body []byte) (e Extent, err error) {
	if len(body) != GetSize {
		return e, errShortFrame
	}
	if e, err = parseExtent(body); e.Len > MaxBody {
		return Extent{}, fmt.Errorf("it asked for %d bytes in one frame; the limit is %d", e.Len, MaxBody)
	}
	return e, err
}

func parseExtent(b []byte) (Extent, error) {
	if e := (Extent{int64(le.Uint64(b)), int(le.Uint32(b[8:]))}); e.Offset >= 0 && e.Len > 0 {
		return e, nil
	}
	return Extent{}, errExtent
}

// ParseRefusal decodes the body of a Refused frame.
func ParseRefusal(body []byte) (r Reply, err error) {
	if err = r.Parse(body); err == nil && r.Status == OK {
		err = errors.New("it refused a transfer, and gave success as the reason")
	}
	return r, err
}

// ParseWidth checks the word of a Widen frame.
func ParseWidth(word uint64) (int, error) {
	if word < MinPacket || word > MaxWidePacket {
		return 0, fmt.Errorf("its packet size, %d, is not between %d and %d", word, MinPacket, MaxWidePacket)
	}
	return int(word), nil
}
