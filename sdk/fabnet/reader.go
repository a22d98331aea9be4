package fabnet

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk"
)

// reader is the receiving half of a connection.
type reader struct {
	node *sdk.Node
	peer *sdk.Peer
	gate gate

	// ended is closed once length and cause say how the stream ends. Only with
	// errEnded is there a length.
	ended  chan struct{}
	length uint64
	cause  error

	ring     atomic.Pointer[inRing]
	ringMu   sync.Mutex // orders making the ring and releasing it
	released bool

	mu       sync.Mutex // held by Read, and guards the rest
	buf      []byte     // for a Read with less room than a piece may need
	unread   []byte     // of the current piece, in buf or the ring
	inRing   bool
	landing  bool // unread is in the ring, and its notice is yet to come
	consumed uint64
	broken   error
}

// inRing is the ring that the other side writes into.
type inRing struct {
	region *sdk.Region
	window *sdk.Window
	// freed sends tagFreed, which may have to wait for credit where Read must not.
	freed       *sdk.Queue
	unreaped    int
	completions [ringChunks]sdk.Completion
	at          position // of the first unread byte
}

// end records the first news of the stream's end. Only conn.control calls it.
func (r *reader) end(length uint64, cause error) {
	if r.ending() == nil {
		r.length, r.cause = length, cause
		close(r.ended)
		r.gate.interrupt()
	}
}

func (r *reader) ending() error {
	select {
	case <-r.ended:
		return r.cause
	default:
		return nil
	}
}

func (r *reader) read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		ctx, err := r.gate.enter()
		if err != nil || len(p) == 0 {
			return 0, err
		}
		n := 0
		switch {
		case r.broken != nil:
			return 0, r.broken
		case r.landing:
			err = r.awaitSegment(ctx)
		case len(r.unread) > 0:
			n, err = r.copyOut(p)
		default:
			n, err = r.nextPiece(ctx, p)
		}
		if !errors.Is(err, context.Canceled) {
			r.broken = err
		}
		if n > 0 {
			r.consumed += uint64(n)
			return n, nil
		}
	}
}

// nextPiece receives the next piece, straight into p if that is sure to hold it.
func (r *reader) nextPiece(ctx context.Context, p []byte) (int, error) {
	switch cause := r.ending(); {
	case errors.Is(cause, errEnded) && r.consumed > r.length:
		return 0, errProtocol
	case errors.Is(cause, errEnded) && r.consumed == r.length, errors.Is(cause, errAborted), errors.Is(cause, errProtocol):
		return 0, cause
	}
	into, direct := p, len(p) >= maxInline
	if !direct {
		if r.buf == nil {
			r.buf = make([]byte, maxInline)
		}
		into = r.buf
	}
	m, err := r.peer.Recv(ctx, tagInline, into[:maxInline], sdk.Mask(pieceMask))
	switch {
	case m.N > maxInline:
		return 0, errProtocol
	case errors.Is(err, sdk.ErrPeerLost):
		// The stream's end may have arrived first, and not been looked at yet.
		if <-r.ended; errors.Is(r.cause, errEnded) && r.consumed == r.length {
			return 0, errEnded
		}
		return 0, err
	case err != nil && errors.Is(r.ending(), errProtocol):
		return 0, errProtocol // for which conn.control has closed the peer
	case err != nil:
		return 0, err
	case m.Tag == tagSegment:
		return 0, r.expectSegment(m.Data)
	case direct:
		return m.N, nil
	}
	r.unread, r.inRing = m.Data, false
	return 0, nil
}

func (r *reader) expectSegment(header []byte) error {
	ring := r.ring.Load()
	if ring == nil || len(header) != 4 {
		return errProtocol
	}
	size := binary.LittleEndian.Uint32(header)
	if size == 0 || size > uint32(ring.at.leftInChunk()) {
		return errProtocol
	}
	r.unread, r.inRing, r.landing = ring.region.Bytes()[ring.at.offset():][:size], true, true
	return nil
}

func (r *reader) awaitSegment(ctx context.Context) error {
	ring, cause := r.ring.Load(), r.ending()
	if errors.Is(cause, errEnded) { // which is sent only after all has landed
		r.landing = false
		return nil
	}
	if cause != nil {
		ctx = expired // what has landed can still be read, but no more will
	}
	err := ring.window.Wait(ctx, sdk.Notice(ring.at), 1)
	if r.landing = err != nil; r.landing && cause != nil {
		return cause
	}
	return err
}

func (r *reader) copyOut(p []byte) (int, error) {
	n := copy(p, r.unread)
	if r.unread = r.unread[n:]; !r.inRing {
		return n, nil
	}
	ring := r.ring.Load()
	if ring.at += position(n); ring.at.leftInChunk() < chunkSize || r.ending() != nil {
		return n, nil
	}
	// The writer has used the oldest of these to send what was just read, so
	// neither call waits. If one fails, so has the peer or the node, and the
	// pieces that are here can be read all the same.
	if ring.unreaped == ringChunks {
		reaped, _ := ring.freed.Wait(expired, ring.completions[:])
		if ring.unreaped -= reaped; reaped == 0 {
			return n, errProtocol
		}
	}
	taken, _ := ring.freed.Submit(context.Background(), r.peer.SendOp(0, tagFreed, sdk.Span{}))
	ring.unreaped += taken
	return n, nil
}

// offerRing makes a ring and sends its token. If any step fails, the writer
// hears nothing and goes on without.
func (r *reader) offerRing(ctx context.Context) {
	if ring := r.makeRing(); ring != nil {
		token, _ := ring.window.Token().MarshalBinary() // it never fails
		_ = tell(ctx, r.peer, verbRing, token...)
	}
}

func (r *reader) makeRing() *inRing {
	r.ringMu.Lock()
	defer r.ringMu.Unlock()
	if r.released {
		return nil
	}
	region, err := r.node.Alloc(ringSize)
	if err != nil {
		return nil
	}
	window, err := region.Expose(0, ringSize, sdk.ReadWrite)
	if err != nil {
		_ = region.Close()
		return nil
	}
	ring := &inRing{region: region, window: window, freed: r.node.NewQueue(ringChunks)}
	r.ring.Store(ring)
	return ring
}

// release frees the ring. The gate must be shut.
func (r *reader) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ringMu.Lock()
	defer r.ringMu.Unlock()
	r.released, r.unread = true, nil
	if ring := r.ring.Load(); ring != nil {
		_ = ring.freed.Close()
		_ = ring.region.Close() // if it is quarantined, the node frees it later
	}
}

// expired makes a wait take only what is there already.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
