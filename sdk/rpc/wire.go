package rpc

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/sdk"
)

// Integers are little-endian, and the tags with the top bit clear are the application's.
// Three rules keep a connection from wedging:
//
//   - Each side always receives frames, so a cancellation never waits behind a request.
//   - Every request gets exactly one reply, even if it was cancelled, and counts against
//     the client's window until then. That alone bounds what either side holds.
//   - A long body is sent before the frame that names it, and whoever gets the frame
//     receives the body, if only into nothing.
const (
	tagHello sdk.Tag = 1<<63 + iota
	// tagBatch carries any frames, many to a message.
	tagBatch
	// tagSolo carries a request that is its client's only one, and the reply. No other
	// can come meanwhile, so the goroutines that receive them run the handler and return
	// from Call themselves. Handing over to another costs as much as the fabric does.
	tagSolo

	// tagBodies, plus a call's id, carries a long body.
	tagBodies sdk.Tag = 3 << 62
)

const (
	magic   = "wrpc"
	version = 1

	helloSize  = 14
	headerSize = 26
	maxMethod  = 255
	// maxInline is the longest body inside a frame.
	maxInline = 8 << 10
	// maxMessage is the most that every provider sends at once.
	maxMessage = 16 << 10
)

var order = binary.LittleEndian

// callID numbers the calls of a connection, from 1.
type callID uint64

func (id callID) bodyTag() sdk.Tag { return tagBodies | sdk.Tag(id) }

// hello is the first message of each side, the client's first: the magic, the oldest and
// newest version (1 byte each), and its two fields (4 each). Later versions may add to its end.
type hello struct {
	maxBody int // that the sender takes
	window  int // how many calls the client may have under way; zero from the client
}

func (h hello) send(ctx context.Context, peer *sdk.Peer) error {
	const oldest, newest = version, version
	b := append([]byte(magic), oldest, newest)
	return peer.Send(ctx, tagHello, order.AppendUint32(order.AppendUint32(b, uint32(h.maxBody)), uint32(h.window)))
}

func receiveHello(ctx context.Context, peer *sdk.Peer) (hello, error) {
	b, err := contents(peer.Recv(ctx, tagHello, make([]byte, 256)))
	if err != nil {
		return hello{}, err
	}
	return parseHello(b)
}

func parseHello(b []byte) (hello, error) {
	switch {
	case len(b) < helloSize || string(b[:4]) != magic:
		return hello{}, violation("its first message is not a greeting")
	case b[4] > version || b[5] < version:
		return hello{}, violation("it speaks versions %d to %d, and this side %d", b[4], b[5], version)
	}
	return hello{maxBody: int(min(order.Uint32(b[6:]), bodyLimit)), window: int(min(order.Uint32(b[10:]), handlersLimit))}, nil
}

type frameKind uint8

const (
	kindRequest frameKind = iota + 1
	kindReply
	kindCancel
	// kindGoAway asks a client to start no more calls, and to close once it has its replies.
	kindGoAway
)

// status is how a call ended: at the server in a reply, and at the client in a cancel.
type status uint8

const (
	statusOK status = iota
	statusFailed
	statusCancelled
	statusExpired
	statusNoMethod
	statusTooLarge
	statusAborted
)

func statusOfContext(err error) status {
	if errors.Is(err, context.DeadlineExceeded) {
		return statusExpired
	}
	return statusCancelled
}

func (s status) contextError() error {
	if s == statusExpired {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// cancelSolo is the word of a cancel whose request went on tagSolo.
const cancelSolo = 1

// frame is a header, and then the method, the token and the body unless it is long. The
// header is the version, kind and status (1 byte each), the lengths of the method (1),
// the token (2) and the body (4), the id (8) and the word (8).
type frame struct {
	kind   frameKind
	status status
	id     callID
	// word is a request's time left in nanoseconds, or zero for no deadline. In a reply it
	// is the Code for statusFailed, and the length that was refused for statusTooLarge.
	word          uint64
	method, token []byte
	size          int    // of the body
	body          []byte // unless it is long
}

// long reports whether the body is a message of its own.
func (f *frame) long() bool { return f.size > maxInline }

func (f *frame) append(b []byte) []byte {
	b = append(b, version, byte(f.kind), byte(f.status), byte(len(f.method)))
	b = order.AppendUint32(order.AppendUint16(b, uint16(len(f.token))), uint32(f.size))
	b = order.AppendUint64(order.AppendUint64(b, uint64(f.id)), f.word)
	if b = append(append(b, f.method...), f.token...); f.long() {
		return b
	}
	return append(b, f.body...)
}

// frameLen returns the length of the frame whose header b starts with.
func frameLen(b []byte) int {
	n := headerSize + int(b[3]) + int(order.Uint16(b[4:]))
	if size := order.Uint32(b[6:]); size <= maxInline {
		n += int(size)
	}
	return n
}

// parse reads the first frame of b, to which it then refers, and returns the rest.
func (f *frame) parse(b []byte) (rest []byte, err error) {
	switch {
	case len(b) < headerSize || len(b) < frameLen(b):
		return nil, violation("a frame is cut short")
	case b[0] != version:
		return nil, violation("a frame has version %d, not %d", b[0], version)
	case order.Uint32(b[6:]) > bodyLimit:
		return nil, violation("a body has %d bytes", order.Uint32(b[6:]))
	}
	token := headerSize + int(b[3])
	body, end := token+int(order.Uint16(b[4:])), frameLen(b)
	*f = frame{
		kind: frameKind(b[1]), status: status(b[2]), size: int(order.Uint32(b[6:])),
		id: callID(order.Uint64(b[10:])), word: order.Uint64(b[18:]),
		method: b[headerSize:token], token: b[token:body], body: b[body:end],
	}
	return b[end:], nil
}

// contents returns the bytes of a message that had to fit its buffer.
func contents(m sdk.Message, err error) ([]byte, error) {
	if m.N > len(m.Data) {
		return nil, violation("%v", err)
	}
	return m.Data, err
}

// receiveSolo takes a message of tagSolo, which is one frame of this kind.
func receiveSolo(ctx context.Context, peer *sdk.Peer, kind frameKind, buf []byte) (f frame, err error) {
	b, err := contents(peer.Recv(ctx, tagSolo, buf))
	if err != nil {
		return f, err
	}
	if b, err = f.parse(b); err == nil && (len(b) > 0 || f.kind != kind) {
		err = violation("a solo message is not one frame of kind %d", kind)
	}
	return f, err
}

// receiveBody takes a long body. If it fails, [discardBody] must follow, or the end of the connection.
func receiveBody(ctx context.Context, peer *sdk.Peer, id callID, size int) ([]byte, error) {
	body, err := contents(peer.Recv(ctx, id.bodyTag(), make([]byte, size)))
	if err == nil && len(body) != size {
		return nil, violation("a body has %d bytes, not %d", len(body), size)
	}
	return body, err
}

// discardBody frees a long body at its sender without moving it.
func discardBody(ctx context.Context, peer *sdk.Peer, id callID) {
	_, _ = peer.Recv(ctx, id.bodyTag(), nil) // It is truncated, or the connection has ended.
}
