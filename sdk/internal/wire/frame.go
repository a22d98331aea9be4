package wire

import (
	"errors"
	"fmt"
)

// FrameType says what a frame's word and body mean.
type FrameType uint8

const (
	// Message is a small message, or a part of one. Word: tag. Body: payload.
	Message FrameType = iota + 1
	// Announce offers a large message. Word: tag. Body: an Announcement.
	Announce
	// Release tells the sender that its large message is read no more. Word: id.
	Release
	// Withdraw asks the receiver to drop a large message. Word: id.
	Withdraw
	// Want lets one matching message pass the credit limit. Word: tag. Body: mask.
	Want
	// Unwant retracts a Want.
	Unwant
	// UnwantAll retracts every Want.
	UnwantAll
	// Spent follows the message that used up a Want.
	Spent
	// LinkDown says that the sender has given up a link. Word: its index.
	LinkDown
	// Ask is a request. Word: id. Body: a Request.
	Ask
	// Answer ends a request. Word: id. Body: a Reply.
	Answer
	// Access says what an attached peer may do in a window now. Word: the window. Body: a Permit.
	Access
	// Origin names the sender's end of its TCP connection to an RDM endpoint. Word: link<<16|port.
	Origin
	// Detach gives up a window, on which nothing is in flight. Word: the window. Body: the
	// count of Attach answers that it undoes.
	Detach
	// Moved gives the bytes that the sender has moved in the receiver's windows so far.
	// Word: those read. Body: the count of those written.
	Moved
	// Verify says whether each read must be followed by a Confirm. Word: 1 or 0.
	Verify
	// Put has the receiver store bytes in its window. Word: the window. Body: an offset, and the bytes.
	Put
	// Get asks for bytes. Word: the window, or with OfMessage the large message. Body: an Extent.
	Get
	// Stored answers a run of Puts. Word: the Serial of the first. Body: their count.
	Stored
	// Got answers a Get. Word: its Serial. Body: the bytes.
	Got
	// Refused answers a Put or a Get that failed. Word: its Serial. Body: a Reply.
	Refused
	// Widen says that the sender takes larger packets from now on. Word: their size.
	Widen
	// Reopen offers to try a link again that both sides have given up. Word: its index.
	// Body: the Name that the sender's device has now.
	Reopen
	// Extents lists where the bytes of a lent buffer lie, for its next Fill or Drain. Word: the loan. Body: some of them.
	Extents
	// Return gives a lent buffer back, on which nothing is in flight. Word: the loan.
	Return

	frameTypes // one past the last
)

// FrameFlags qualify a frame.
type FrameFlags uint8

const (
	// More marks a Message that the next frame continues.
	More FrameFlags = 1 << iota
	// Passed marks a message that a Want let past the credit limit.
	Passed
	// Dropped marks the Release of a message that was not received, and the
	// Withdraw of a sender that is leaving.
	Dropped
	// Keyless marks the Announce of a message that has no grants, and is read by Get frames.
	Keyless
	// OfMessage marks a Get from a large message.
	OfMessage
	// OnGPU marks a Keyless message for which the receiver may Borrow.
	OnGPU

	// long is the 17th bit of a body's length. It is not among a parsed frame's flags.
	long FrameFlags = 1 << 7
)

// MaxBody is the longest body of a frame.
const MaxBody = 1<<17 - 1

// FrameHeaderSize is the length of a frame with an empty body.
const FrameHeaderSize = 12

// Frame is one item in a Data packet.
type Frame struct {
	Type  FrameType
	Flags FrameFlags
	Word  uint64
	Body  []byte
}

// AppendFrame encodes a frame. Its body must fit in a packet.
func AppendFrame(b []byte, typ FrameType, flags FrameFlags, word uint64, body []byte) []byte {
	return append(AppendFrameHeader(b, typ, flags, word, len(body)), body...)
}

// AppendFrameHeader encodes all of a frame but its body, of size bytes.
func AppendFrameHeader(b []byte, typ FrameType, flags FrameFlags, word uint64, size int) []byte {
	b = le.AppendUint32(b, uint32(typ)|uint32(flags|FrameFlags(size>>16)*long)<<8|uint32(size)<<16)
	return le.AppendUint64(b, word)
}

var errShortFrame = errors.New("a frame is cut short")

// Parse decodes the first frame of b into f, and returns the rest. The body
// points into b.
func (f *Frame) Parse(b []byte) (rest []byte, err error) {
	if len(b) < FrameHeaderSize {
		return nil, errShortFrame
	}
	end := FrameHeaderSize + int(le.Uint16(b[2:])) + int(FrameFlags(b[1])/long)<<16
	if end > len(b) {
		return nil, errShortFrame
	}
	f.Type, f.Flags, f.Word, f.Body = FrameType(b[0]), FrameFlags(b[1])&^long, le.Uint64(b[4:]), b[FrameHeaderSize:end]
	if f.Type < Message || f.Type >= frameTypes {
		return nil, fmt.Errorf("unknown frame type %d", f.Type)
	}
	return b[end:], nil
}

// CutMessage is Parse for a frame that is a whole message within credit. It reports false for any other.
func CutMessage(b []byte) (tag uint64, payload, rest []byte, ok bool) {
	if len(b) < FrameHeaderSize || le.Uint16(b) != uint16(Message) {
		return 0, nil, nil, false
	}
	end := FrameHeaderSize + int(le.Uint16(b[2:]))
	if end > len(b) {
		return 0, nil, nil, false
	}
	return le.Uint64(b[4:]), b[FrameHeaderSize:end], b[end:], true
}

// AppendMask encodes the body of Want, Unwant and Spent.
func AppendMask(b []byte, mask uint64) []byte { return le.AppendUint64(b, mask) }

// ParseMask decodes the body of Want, Unwant and Spent.
func ParseMask(body []byte) (uint64, error) {
	if len(body) != 8 {
		return 0, errShortFrame
	}
	return le.Uint64(body), nil
}

// CountSize is the length of a body that is one count.
const CountSize = 8

// AppendCount encodes the body of Detach, Moved and Stored.
func AppendCount(b []byte, count uint64) []byte { return le.AppendUint64(b, count) }

// ParseCount decodes the body of Detach, Moved and Stored.
func ParseCount(body []byte) (uint64, error) { return ParseMask(body) }

// Grant opens memory to RMA over one link.
type Grant struct {
	Key  uint64
	Base uint64 // the remote address of the first byte
}

const grantSize = 16

// MaxControlBody is the longest body of any frame but Message, Put, Got and Extents.
const MaxControlBody = 32 + MaxLinks*grantSize

func appendGrants(b []byte, grants []Grant) []byte {
	for _, g := range grants {
		b = le.AppendUint64(le.AppendUint64(b, g.Key), g.Base)
	}
	return b
}

// parseGrants decodes b into the storage of reuse.
func parseGrants(reuse []Grant, b []byte) ([]Grant, error) {
	if len(b)%grantSize != 0 || len(b) > MaxLinks*grantSize {
		return nil, errors.New("malformed list of keys")
	}
	grants := reuse[:0]
	for ; len(b) > 0; b = b[grantSize:] {
		grants = append(grants, Grant{Key: le.Uint64(b), Base: le.Uint64(b[8:])})
	}
	return grants, nil
}

// MessageID names a large message until it is released.
type MessageID uint64

// Announcement tells where a large message can be read.
type Announcement struct {
	ID     MessageID
	Size   int
	Grants []Grant // one for each link
}

// Append encodes a.
func (a *Announcement) Append(b []byte) []byte {
	return appendGrants(le.AppendUint64(le.AppendUint64(b, uint64(a.ID)), uint64(a.Size)), a.Grants)
}

// Parse decodes body into a, reusing the storage of a.Grants.
func (a *Announcement) Parse(body []byte) (err error) {
	if len(body) < 16 {
		return errShortFrame
	}
	size := le.Uint64(body[8:])
	if size > MaxMessage {
		return fmt.Errorf("it announced a message of %d bytes; the limit is %d", size, MaxMessage)
	}
	a.ID, a.Size = MessageID(le.Uint64(body)), int(size)
	a.Grants, err = parseGrants(a.Grants, body[16:])
	return err
}
