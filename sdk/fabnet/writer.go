package fabnet

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

const (
	// maxSegments is more than a ring holds of Writes of minBulk.
	maxSegments = 32
	// sweepEvery is how soon a failed segment is noticed if no Write follows it.
	sweepEvery = 100 * time.Millisecond
)

// writer is the sending half of a connection.
type writer struct {
	node *sdk.Node
	peer *sdk.Peer
	gate gate
	ring atomic.Pointer[outRing]

	mu       sync.Mutex // held by Write, and guards the rest and the ring's fields
	asked    bool
	written  uint64
	broken   error // the stream has a gap
	finished bool
	outcome  error // of finish
}

// outRing is the other side's ring, and a mirror of it from which pieces leave
// after Write has returned.
type outRing struct {
	remote      *sdk.Remote
	mirror      *sdk.Region
	segments    *sdk.Queue
	unreaped    int
	moving      [ringChunks]int // the unreaped segments of each chunk
	completions [maxSegments]sdk.Completion
	at, limit   position
	header      [4]byte
	sweeper     *time.Timer
	sweeping    bool
}

func (w *writer) write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	bulk := len(p) >= minBulk
	for {
		ctx, err := w.gate.enter()
		if err == nil {
			err = w.broken
		}
		if err != nil || len(p) == 0 {
			return n, err
		}
		sent := 0
		switch ring := w.ring.Load(); {
		case bulk && ring != nil:
			sent, err = w.sendSegment(ctx, ring, p[n:])
		case bulk && !w.asked:
			err = tell(ctx, w.peer, verbAsk)
			w.asked = err == nil
		default:
			piece := p[n:min(n+maxInline, len(p))]
			if err = w.peer.Send(ctx, tagInline, piece); err == nil {
				sent = len(piece)
			}
		}
		n, w.written = n+sent, w.written+uint64(sent)
		if n == len(p) || err != nil && !errors.Is(err, context.Canceled) {
			return n, err
		}
	}
}

// sendSegment takes one step towards sending the start of p through the ring.
func (w *writer) sendSegment(ctx context.Context, ring *outRing, p []byte) (int, error) {
	// A chunk is reused once its segments have ended, and then been read. Waiting
	// in the other order would never end if one had failed.
	if ring.unreaped == maxSegments || ring.at == ring.limit && ring.moving[ring.at.chunk()] > 0 {
		return 0, w.reap(ctx, ring)
	}
	if ring.at == ring.limit {
		if _, err := w.peer.Recv(ctx, tagFreed, nil); err != nil {
			return 0, err
		}
		ring.limit += chunkSize
	}
	size := min(len(p), ring.at.leftInChunk())
	span := ring.mirror.Span(ring.at.offset(), size)
	copy(span.Bytes(), p)
	binary.LittleEndian.PutUint32(ring.header[:], uint32(size))
	if err := w.peer.Send(ctx, tagSegment, ring.header[:]); err != nil {
		return 0, err
	}
	// The piece is promised now, so the deadline no longer applies to it.
	write := ring.remote.WriteOp(sdk.OpID(ring.at.chunk()), span, int64(ring.at.offset()), sdk.Notify(sdk.Notice(ring.at)))
	if _, err := ring.segments.Submit(context.Background(), write); err != nil {
		w.fail(err)
		return 0, err
	}
	ring.moving[ring.at.chunk()]++
	ring.at += position(size)
	if ring.unreaped++; !ring.sweeping {
		ring.sweeping = true
		ring.sweeper.Reset(sweepEvery)
	}
	return size, nil
}

// reap waits for at least one segment to end.
func (w *writer) reap(ctx context.Context, ring *outRing) error {
	n, err := ring.segments.Wait(ctx, ring.completions[:])
	ring.unreaped -= n
	for i := range n {
		ring.moving[ring.completions[i].ID]--
		if err := ring.completions[i].Err; err != nil {
			w.fail(err)
		}
	}
	return err
}

// fail tells the reader, who would otherwise wait for the missing piece. The peer
// stays open, since the other direction may have bytes yet to be read.
func (w *writer) fail(err error) {
	if w.broken == nil {
		w.broken = err
		go func() { _ = tell(context.Background(), w.peer, verbAbort) }() // it ends with the peer
	}
}

// sweep looks for failed segments on behalf of a Write that has returned.
func (w *writer) sweep() {
	ring := w.ring.Load()
	if !w.mu.TryLock() {
		ring.sweeper.Reset(sweepEvery)
		return
	}
	defer w.mu.Unlock()
	_ = w.reap(expired, ring)
	if ring.sweeping = ring.unreaped > 0 && !w.finished; ring.sweeping {
		ring.sweeper.Reset(sweepEvery)
	}
}

// attachRing lets later Writes use the ring. If it fails, they go on without.
func (w *writer) attachRing(ctx context.Context, token sdk.Token) {
	remote, err := w.peer.Attach(ctx, token)
	if err != nil {
		return
	}
	mirror, err := w.node.Alloc(ringSize)
	if err != nil {
		return
	}
	ring := &outRing{remote: remote, mirror: mirror, segments: w.node.NewQueue(maxSegments), limit: ringSize}
	ring.sweeper = time.AfterFunc(time.Hour, w.sweep)
	ring.sweeper.Stop()
	w.ring.Store(ring)
}

// finish ends the stream, once. The gate must be shut.
func (w *writer) finish(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return w.outcome
	}
	for ring := w.ring.Load(); ring != nil && ring.unreaped > 0 && w.broken == nil; {
		if err := w.reap(ctx, ring); err != nil {
			w.fail(err)
		}
	}
	if w.finished, w.outcome = true, w.broken; w.broken == nil {
		w.outcome = tell(ctx, w.peer, verbEnd, binary.LittleEndian.AppendUint64(nil, w.written)...)
	}
	return w.outcome
}

// release frees the mirror. The stream must be finished, and attachRing over.
func (w *writer) release() {
	if ring := w.ring.Load(); ring != nil {
		_ = ring.segments.Close()
		_ = ring.mirror.Close() // if it is quarantined, the node frees it later
	}
}
