package folder

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// The protocol. A control message is the version, its kind, a uvarint and any text.
//
//	puller                       source
//	hello                    ->
//	                         <-  welcome, and then listing (size), with its bytes on lane 0
//	kept (bytes)             ->
//	block numbers, on a lane ->
//	                         <-  those blocks end to end, in chunks on the same lane
//	done                     ->
//
// At any time, a side may send abort with its reason.
const (
	// version covers the messages, the lanes and the listing.
	version = 1

	controlTag sdk.Tag = 0x77656674_646972ff // "weftdir", and 255
	firstLane  sdk.Tag = controlTag &^ 0xff

	// Each lane has a goroutine and a chunk on both sides, so that reading, moving,
	// hashing and writing overlap. A whole chunk is a large message, and moves by RMA.
	lanes     = 8
	chunkSize = 256 << 10

	// maxRequest is the most blocks that a lane asks for at once.
	maxRequest = 64
	maxControl = 8 << 10

	// greeting bounds the wait for the first message, and farewell that for the last to arrive.
	greeting = 30 * time.Second
	farewell = 2 * time.Second
)

type kind uint8

const (
	kindHello kind = iota + 1
	kindWelcome
	kindListing
	kindKept
	kindDone
	kindAbort
)

var errProtocol = errors.New("the peer does not follow the protocol for folders")

// peerError is the reason that the other side gave for stopping.
type peerError string

func (e peerError) Error() string { return fmt.Sprintf("the other side failed: %q", string(e)) }

type control struct {
	kind   kind
	number int64
	text   string
}

func (m control) encode() []byte {
	b := append(binary.AppendUvarint([]byte{version, byte(m.kind)}, uint64(m.number)), m.text...)
	return b[:min(len(b), maxControl)]
}

func decodeControl(b []byte) (control, error) {
	if len(b) > 0 && b[0] != version {
		return control{}, fmt.Errorf("this side moves folders with protocol version %d and the other with %d; upgrade the older", version, b[0])
	}
	d := decoder{rest: b}
	d.take(1)
	m := control{kind: kind(d.number(int64(kindAbort))), number: d.number(maxBytes)}
	if m.text = string(d.rest); d.failed {
		return control{}, fmt.Errorf("%w: a malformed message", errProtocol)
	}
	return m, nil
}

func (m control) unexpected() error {
	return fmt.Errorf("%w: a message of kind %d out of turn", errProtocol, m.kind)
}

// session is one side of a connection. It always listens for control messages,
// so that an abort ends whatever else waits.
type session struct {
	peer *sdk.Peer
	// ctx ends, with the reason as its cause, when the session cannot go on.
	ctx    context.Context
	cancel context.CancelCauseFunc
	inbox  chan control // closed once ctx has ended
	chunks *sdk.Region
}

func newSession(ctx context.Context, peer *sdk.Peer) *session {
	// The inbox holds all that a well-behaved peer ever sends.
	s := &session{peer: peer, inbox: make(chan control, kindAbort)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	go func() {
		s.cancel(s.listen())
		close(s.inbox)
	}()
	return s
}

func (s *session) listen() error {
	buf := make([]byte, maxControl)
	// The first may have any tag, so that a peer with other business is turned away at once.
	for mask := sdk.Tag(0); ; mask = ^sdk.Tag(0) {
		got, err := s.peer.Recv(s.ctx, controlTag, buf, sdk.Mask(mask))
		if err != nil {
			if lost := s.peer.Err(); lost != nil {
				return lost
			}
			return err
		}
		if got.Tag != controlTag {
			return errProtocol
		}
		m, err := decodeControl(got.Data)
		if err != nil {
			return err
		} else if m.kind == kindAbort {
			return peerError(m.text)
		}
		select {
		case s.inbox <- m:
		default:
			return fmt.Errorf("%w: too many messages", errProtocol)
		}
	}
}

func (s *session) say(k kind, number int64) error {
	return s.peer.Send(s.ctx, controlTag, control{kind: k, number: number}.encode())
}

// expect returns the number in the next message, even if the peer has left since sending it.
func (s *session) expect(k kind) (int64, error) {
	m, ok := <-s.inbox
	if !ok {
		return 0, context.Cause(s.ctx)
	} else if m.kind != k {
		return 0, m.unexpected()
	}
	return m.number, nil
}

// begin waits for the peer's first message, and then makes the lanes' memory.
func (s *session) begin(node *sdk.Node, first kind) (err error) {
	silence := time.AfterFunc(greeting, func() { s.cancel(fmt.Errorf("%w: it said nothing for %v", errProtocol, greeting)) })
	defer silence.Stop()
	if _, err = s.expect(first); err == nil {
		s.chunks, err = node.Alloc(lanes * chunkSize)
	}
	return err
}

// cause returns the root of err: an operation that fails because the peer gave up does not know why.
func (s *session) cause(err error) error {
	if errors.Is(err, sdk.ErrPeerLost) {
		<-s.ctx.Done() // The listener reads what is left, and then fails too.
	}
	if err != nil && s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return err
}

// end sends last, unless it is the zero message, and closes the peer. No lane may be in use.
func (s *session) end(last control) {
	s.cancel(sdk.ErrClosed)
	// The outcome is settled, so what follows is a courtesy and cannot fail it.
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	if last != (control{}) {
		_ = s.peer.Send(ctx, controlTag, last.encode())
	}
	_ = s.peer.Shutdown(ctx)
	if s.chunks != nil {
		_ = s.chunks.Close() // Memory that a lost peer may still read stays with the node.
	}
}

// abort returns the message that tells the peer of err, or none if all is well.
func abort(err error) control {
	if err == nil {
		return control{}
	}
	return control{kind: kindAbort, text: err.Error()}
}
