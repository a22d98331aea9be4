package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// maxHold is how long frames wait for those that slow goroutines may add.
const maxHold = 500 * time.Microsecond

// batcher carries the frames of tagBatch, both ways and in order. Those that wait together
// share a message, and nobody who adds one waits for the other side.
type batcher struct {
	peer *sdk.Peer
	// queue has a receive and at most one send, whose end wakes run to poll for the answer.
	queue *sdk.Queue

	mu              sync.Mutex
	sending, taking bool   // either keeps frames waiting
	queued          []byte // frames behind batch
	frames          int    // in queued
	batch, rest     []byte // the frames that go first, and those of them not yet submitted

	// handed counts the frames given to goroutines that have yet to run. Polling before they
	// do would take a core from them, and the frames that they add can then leave together.
	handed    atomic.Int32
	holdUntil atomic.Pointer[time.Time] // while run waits for them
	resume    chan struct{}

	nextYield time.Time // run's own
}

// newBatcher must be followed by run.
func newBatcher(node *sdk.Node, peer *sdk.Peer) *batcher {
	return &batcher{peer: peer, queue: node.NewQueue(2), resume: make(chan struct{}, 1)}
}

// hand notes that take is giving a frame to a goroutine, which must then call claim.
func (b *batcher) hand() { b.handed.Add(1) }

func (b *batcher) claim() {
	last := b.handed.Add(-1) == 0
	if until := b.holdUntil.Load(); until != nil && (last || time.Until(*until) < 0) && b.holdUntil.CompareAndSwap(until, nil) {
		b.resume <- struct{}{}
	}
}

// awaitClaims needs no timer, since each goroutine that it waits for is ready to run.
func (b *batcher) awaitClaims(ctx context.Context) {
	if b.handed.Load() == 0 {
		return
	}
	until := time.Now().Add(maxHold)
	if b.holdUntil.Store(&until); b.handed.Load() == 0 && b.holdUntil.CompareAndSwap(&until, nil) {
		return
	}
	select {
	case <-b.resume:
	case <-ctx.Done():
	}
}

func (b *batcher) push(f *frame) {
	b.mu.Lock()
	b.queued = f.append(b.queued)
	b.frames++
	b.sendAndUnlock()
}

// unsent returns the number of frames that wait behind others.
func (b *batcher) unsent() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.frames
}

func (b *batcher) sendAndUnlock() {
	if b.sending || b.taking || len(b.rest)+len(b.queued) == 0 {
		b.mu.Unlock()
		return
	}
	if len(b.rest) == 0 {
		b.batch, b.queued, b.frames = b.queued, b.batch[:0], 0
		b.rest = b.batch
	}
	n := frameLen(b.rest)
	for n < len(b.rest) && n+frameLen(b.rest[n:]) <= maxMessage {
		n += frameLen(b.rest[n:])
	}
	message := b.rest[:n]
	b.rest, b.sending = b.rest[n:], true
	b.mu.Unlock()
	_, _ = b.queue.Submit(context.Background(), b.peer.SendOp(0, tagBatch, sdk.Bytes(message))) // It fails only once run has.
}

// run gives take each frame that arrives, until either fails or ctx ends. A frame's bytes last until take returns.
func (b *batcher) run(ctx context.Context, take func(*frame) error) error {
	defer b.queue.Close()
	recv := b.peer.RecvOp(0, tagBatch, sdk.Bytes(make([]byte, maxMessage)))
	completions, f := make([]sdk.Completion, 1), new(frame)
	now, cancel := context.WithCancel(ctx)
	cancel()
	_, err := b.queue.Submit(ctx, recv)
	for err == nil {
		// All that has arrived is taken before anything is sent, or small messages would beget small ones for ever.
		if n, _ := b.queue.Wait(now, completions); n == 0 {
			if b.awaitClaims(ctx); ctx.Err() != nil {
				return ctx.Err()
			}
			b.set(&b.taking, false)
			b.shareCore()
			if _, err := b.queue.Wait(ctx, completions); err != nil {
				return err
			}
		}
		if completions[0].Kind == sdk.OpSend {
			b.set(&b.sending, false) // If it failed the peer has ended, which the receive says after what had arrived.
			continue
		}
		b.set(&b.taking, true)
		var rest []byte
		for rest, err = contents(completions[0].Message, completions[0].Err); err == nil && len(rest) > 0; {
			if rest, err = f.parse(rest); err == nil {
				err = take(f)
			}
		}
		if err == nil {
			_, err = b.queue.Submit(ctx, recv)
		}
	}
	return err
}

// shareCore comes before polling. The kernel tends to wake a thread on the core of whoever woke
// it, where polling would keep it from answering. If an unrelated thread takes the core for a
// whole time slice, it is not offered again for a hundred times as long.
func (b *batcher) shareCore() {
	if began := time.Now(); began.After(b.nextYield) {
		yieldCore()
		if took := time.Since(began); took > time.Millisecond {
			b.nextYield = began.Add(100 * took)
		}
	}
}

// set changes a reason to keep frames waiting, and sends if there is none.
func (b *batcher) set(reason *bool, to bool) {
	b.mu.Lock()
	*reason = to
	b.sendAndUnlock()
}
