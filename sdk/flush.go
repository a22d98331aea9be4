package sdk

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Flush makes length bytes of the window, from offset on, durable. It returns
// nil only after every write that this node started earlier on the window has
// landed, and the owner has synced the range to its file.
//
// It fails with [errors.ErrUnsupported] unless the window lies in a region from
// [Node.MapFile]. Once a sync has failed, so does every later flush of that
// region, since the kernel may have dropped the pages that it could not write.
func (r *Remote) Flush(ctx context.Context, offset, length int64) error {
	spec := r.FlushOp(0, offset, length)
	return r.peer.node.do(ctx, &spec, nil).Err
}

// FlushOp describes [Remote.Flush] for a [Queue]. It covers the writes that
// were submitted before it, and fails if one that is still under way does.
func (r *Remote) FlushOp(id OpID, offset, length int64) Op {
	return Op{kind: OpFlush, id: id, node: r.peer.node, peer: r.peer, remote: r, offset: offset, length: length}
}

// All that follows needs Node.mu.

func (o *op) startFlush() {
	r := o.remote
	err := checkRange("window", o.offset, o.length, r.info.Length)
	switch {
	case !r.info.Persistent:
		err = unsupported("the window's memory cannot persist; its owner must get it from MapFile")
	case !r.info.Writable:
		err = errWindowReadOnly
	}
	if err != nil {
		o.end(err)
		return
	}
	o.request = wire.Request{Verb: wire.Flush, Window: r.id, Args: [6]uint64{uint64(o.offset), uint64(o.length)}}
	for e := r.ops.Front(); e != nil; e = e.Next() {
		if e.Value.kind == OpWrite && !e.Value.ended {
			o.awaited++
		}
	}
	if o.awaited == 0 {
		o.ask()
	} else {
		r.flushes.PushBack(&o.turn)
	}
}

// writeEnded moves on the flushes that were started after a write.
func (r *Remote) writeEnded(write *op, err error) {
	for e := r.flushes.Front(); e != nil; {
		flush := e.Value
		if e = e.Next(); flush.serial < write.serial {
			continue
		}
		if flush.awaited--; err != nil {
			flush.end(fmt.Errorf("an earlier write failed: %w", err))
		} else if flush.awaited == 0 {
			flush.turn.Unlink()
			flush.ask()
		}
	}
}

func (w *Window) serveFlush(p *Peer, id wire.RequestID, offset, length int64) {
	if w.rights != ReadWrite || checkRange("window", offset, length, int64(len(w.data))) != nil {
		p.answer(id, &wire.Reply{Status: wire.Denied})
		return
	}
	w.busy.Go(func() {
		reply := &wire.Reply{}
		if err := w.region.claim.Sync(w.data[offset:][:length]); err != nil {
			reply = failedReply(err)
		}
		p.node.mu.Lock()
		p.answer(id, reply)
		p.node.unlock()
	})
}
