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

// ParallelSink is a Sink that can store several chunks at once, in any order.
type ParallelSink interface {
	Sink
	// StoreAt is called in place of Write.
	StoreAt(chunk []byte, offset int64) error
}

// Receive moves the offered bytes into sink, and then closes the peer. nil means
// that sink has committed them. progress is given the number written so far.
//
// After an error, some last calls of sink or progress may still be under way.
func (o *Offer) Receive(node *sdk.Node, sink Sink, progress func(int64)) (Summary, error) {
	r := &receiver{conversation: o.conversation, size: o.Size, sink: sink, progress: progress}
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
	remote   *sdk.Remote

	stored Summary
	freed  atomic.Int64 // chunks
}

func (r *receiver) accept(node *sdk.Node, o *Offer) (err error) {
	r.slotSize = narrowSlot
	if o.token.Len() == slots*wideSlot {
		r.slotSize = wideSlot
	}
	if r.ring, err = node.Alloc(slots * r.slotSize); err != nil {
		return err
	}
	if r.remote, err = r.peer.Attach(r.ctx, o.token); err != nil {
		return err
	}
	if err := r.sink.Begin(o.Header); err != nil {
		return err
	}
	return r.say(message{kind: kindAccept, size: int64(r.slotSize)})
}

// arrival is an announced chunk, or the end.
type arrival struct {
	message
	data sdk.Span
	done chan error // gets the result of fetch
}

// fetchChunks starts to fetch each chunk as it is announced, and passes the
// announcements on, the end included.
func (r *receiver) fetchChunks(announced chan<- arrival) error {
	for index, total := int64(0), int64(0); ; index++ {
		m, err := r.next()
		switch {
		case err != nil:
			return err
		case m.kind == kindEnd && r.size != UnknownSize && total != r.size:
			return fmt.Errorf("%w: it offered %d bytes and sent %d", errProtocol, r.size, total)
		case m.kind == kindEnd:
			announced <- arrival{message: m}
			return nil
		case m.kind != kindChunk, index-r.freed.Load() == slots:
			return m.unexpected()
		case m.size < 1 || m.size > int64(r.slotSize):
			return fmt.Errorf("%w: a chunk of %d bytes", errProtocol, m.size)
		}
		offset := total
		if total += m.size; r.size != UnknownSize && total > r.size {
			return fmt.Errorf("%w: it offered %d bytes and sent more", errProtocol, r.size)
		}
		a := arrival{m, r.slot(index, int(m.size)), make(chan error, 1)}
		r.users.Go(func() { a.done <- r.fetch(a, r.slotOffset(index), offset) })
		announced <- a
	}
}

// fetch reads and checks a chunk, and stores it if the sink need not wait for those before it.
func (r *receiver) fetch(a arrival, slot, offset int64) error {
	if err := r.remote.Read(r.ctx, a.data, slot); err != nil {
		return err
	}
	if sdk.Checksum(a.data.Bytes()) != a.crc {
		return fmt.Errorf("%w in the %d bytes at offset %d", sdk.ErrChecksum, a.size, offset)
	}
	if sink, ok := r.sink.(ParallelSink); ok {
		return sink.StoreAt(a.data.Bytes(), offset)
	}
	return nil
}

// storeChunks finishes the chunks in order, and gives their slots back.
func (r *receiver) storeChunks() error {
	announced := make(chan arrival, slots+1)
	var fetchErr error
	r.users.Go(func() {
		fetchErr = r.fetchChunks(announced)
		close(announced)
	})
	_, parallel := r.sink.(ParallelSink)
	for a := range announced {
		if a.kind == kindEnd {
			return r.stored.agree(a.message)
		}
		err := <-a.done
		if err == nil && !parallel {
			_, err = r.sink.Write(a.data.Bytes())
		}
		if err != nil {
			return err
		}
		r.stored.add(a.message)
		r.progress(r.stored.Size)
		r.freed.Add(1)
		if err := r.say(message{kind: kindFree, size: r.stored.Size}); err != nil {
			return err
		}
	}
	return fetchErr
}
