package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/checksum"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// crcSlack is how many checksums are left to the polling goroutine, between its
// steps, on a host with no core to spare: there a thread of the pool would only
// take the core of that goroutine or of the peer.
const crcSlack = 16

// Checksums computes the CRCs of a node's chunks, under no lock.
type Checksums struct {
	*checksum.Pool[*chunk]
	// Processors returns how many there are.
	Processors func() int
}

// NewChecksums returns an idle pool.
func NewChecksums() *Checksums { return &Checksums{Pool: checksum.NewPool((*chunk).summed)} }

// sum has the chunk's share of the CRC computed: from its bounce buffer, which it takes over, if it has one.
func (ch *chunk) sum(bounce *memory.Buffer) {
	t, local := ch.transfer, ch.post.Local
	ch.summing, ch.bounce, ch.job.Following = true, bounce, ch.after
	if t.Hold(); bounce != nil {
		local = memory.OnHeap(bounce.Data[:local.Len()])
	}
	if ch.job.Data = local.Bytes(); local.Kind() == memory.File {
		ch.job.Guard = local.Region().Claim
	}
	pool, slack := t.Mover.common.Checksums, 0
	if pool.Processors() <= 2 {
		slack = crcSlack
	}
	pool.Add(&ch.job, slack)
}

// summed is called with no lock held.
func (ch *chunk) summed(share uint32) {
	t := ch.transfer
	m := t.Mover
	m.Lock()
	defer m.Unlock()
	if t.CRC ^= share; ch.bounce != nil {
		ch.bounce.Release()
	}
	ch.summing, ch.bounce, ch.job.Data, ch.job.Guard = false, nil, nil, nil
	ch.recycle()
	t.holdEnded()
}
