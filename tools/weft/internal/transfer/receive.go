package transfer

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// Sink stores a stream.
type Sink interface {
	// Begin is called first.
	Begin(Header) error
	// Write is given only bytes whose CRC has been checked.
	io.Writer
	// Commit is called once the whole stream is written and agrees with the
	// sender's. If ctx ends, the sender is no longer waiting for it.
	Commit(ctx context.Context) error
}

// Receive moves the offered bytes into sink, and then closes the peer. nil means
// that sink has committed them. progress is given the number written so far.
//
// After an error, one last call of Write or progress may still be under way.
func (o *Offer) Receive(node *sdk.Node, sink Sink, progress func(int64)) (Summary, error) {
	r := &receiver{conversation: o.conversation, size: o.Size, sink: sink, progress: progress, queue: node.NewQueue(slots)}
	defer r.queue.Close()
	began := time.Now()
	err := r.accept(node, o)
	if err == nil {
		err = r.pump(r.storeChunks)
	}
	if err == nil {
		err = sink.Commit(r.ctx)
	}
	if err != nil {
		return Summary{}, r.finish(err)
	}
	r.stored.Elapsed = time.Since(began)
	// The bytes are committed whether or not the sender lives to hear it, and
	// it should hear it even if this side is being stopped.
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	_ = r.peer.Send(ctx, tag, message{kind: kindStored, size: r.stored.Size, crc: r.stored.CRC}.encode())
	return r.stored, r.finish(nil)
}

type receiver struct {
	*conversation
	size     int64
	sink     Sink
	progress func(int64)
	queue    *sdk.Queue
	remote   *sdk.Remote

	stored Summary
	freed  atomic.Int64 // chunks
}

func (r *receiver) accept(node *sdk.Node, o *Offer) (err error) {
	if r.ring, err = node.Alloc(slots * chunkSize); err != nil {
		return err
	}
	if r.remote, err = r.peer.Attach(r.ctx, o.token); err != nil {
		return err
	}
	if err := r.sink.Begin(o.Header); err != nil {
		return err
	}
	return r.say(message{kind: kindAccept})
}

// fetchChunks starts a read for each chunk as it is announced, and passes the
// announcements on, the end included.
func (r *receiver) fetchChunks(announced chan<- message) error {
	for index, total := int64(0), int64(0); ; index++ {
		m, err := r.next()
		switch {
		case err != nil:
			return err
		case m.kind == kindEnd && r.size != UnknownSize && total != r.size:
			return fmt.Errorf("%w: it offered %d bytes and sent %d", errProtocol, r.size, total)
		case m.kind == kindEnd:
			announced <- m
			return nil
		case m.kind != kindChunk, index-r.freed.Load() == slots:
			return m.unexpected()
		case m.size < 1 || m.size > chunkSize:
			return fmt.Errorf("%w: a chunk of %d bytes", errProtocol, m.size)
		}
		if total += m.size; r.size != UnknownSize && total > r.size {
			return fmt.Errorf("%w: it offered %d bytes and sent more", errProtocol, r.size)
		}
		read := r.remote.ReadOp(sdk.OpID(index), r.slot(index, int(m.size)), slotOffset(index), sdk.ExpectCRC(m.crc))
		if _, err := r.queue.Submit(r.ctx, read); err != nil {
			return err
		}
		announced <- m
	}
}

// storeChunks writes the chunks in order, though their reads end in any.
func (r *receiver) storeChunks() error {
	announced := make(chan message, slots+1)
	var fetchErr error
	go func() {
		fetchErr = r.fetchChunks(announced)
		close(announced)
	}()
	var arrived [slots]bool
	completions := make([]sdk.Completion, slots)
	for m := range announced {
		if m.kind == kindEnd {
			return r.stored.agree(m)
		}
		index := r.freed.Load()
		for !arrived[index%slots] {
			n, err := r.queue.Wait(r.ctx, completions)
			if err != nil {
				return err
			}
			for _, done := range completions[:n] {
				if done.Err != nil {
					return done.Err
				}
				arrived[done.ID%slots] = true
			}
		}
		arrived[index%slots] = false
		if err := r.store(r.slot(index, int(m.size)).Bytes()); err != nil {
			return err
		}
	}
	return fetchErr
}

func (r *receiver) store(chunk []byte) error {
	if _, err := r.sink.Write(chunk); err != nil {
		return err
	}
	r.stored.add(chunk)
	r.progress(r.stored.Size)
	r.freed.Add(1)
	return r.say(message{kind: kindFree, size: r.stored.Size})
}
