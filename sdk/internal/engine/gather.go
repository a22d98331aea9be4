package engine

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
)

// maxGathered is how many bytes of messages are framed before the locks are offered to others.
const maxGathered = 256 << 10

// gathering is small sends in a row, to one peer from one region. They share a lease, and the queue's lock.
type gathering struct {
	peer   *peer.Peer
	region *memory.Region
	bytes  int
}

// gather sends a message that has a place, if nothing is in its way, and reports whether it did.
func (b *Batch) gather(o *Op) bool {
	g, n, region := &b.gathering, b.queue.node, o.Local.Region()
	if o.Fault != nil || o.Local.Kind() > memory.Mapped || !o.Peer.Messages.Quick(o.Local) {
		return false
	}
	if b.run != sending || g.peer != o.Peer || g.region != region || g.bytes > maxGathered {
		if b.run != idle {
			b.endRun()
			b.hold.letGo()
		}
		if n.timed || o.Node != n || o.Peer.Foreign() || b.watch.Ended() != nil || region != nil && (!region.In(n.Quarantine) || !region.Lease()) {
			return false
		}
		b.hold.take(&o.Peer.Owner)
		*g, b.run, b.results = gathering{peer: o.Peer, region: region}, sending, b.watch.BeginRun(&o.Peer.Owner)
	}
	sent := o.Peer.Messages.TrySend(o.Tag, memory.OnHeap(o.Local.Leased()), false)
	if sent {
		g.bytes += o.Local.Len()
		b.results.Add(o.ID, op.Send, o.Local.Len(), 0)
	}
	return sent
}
