package sdk

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// PeerStats is a snapshot of one peer's share of a node's [Stats].
type PeerStats struct {
	// The operations that have ended, by kind. A receive from any peer counts for the sender.
	Send, Recv, Read, Write, Atomic, Flush OpStats
	// Served is what the peer has moved in this node's windows.
	Served Served
	// Held is the number of its messages that wait for a receive, and Windows
	// that of this node's windows which it has attached.
	Held, Windows int
}

// Served counts the bytes that peers have moved in a node's windows. No provider shows
// those to their owner, so each peer reports its own: a moment after a transfer, each second
// while transfers go on, and when it leaves. Foreign peers and those of release 85aa94c do not.
type Served struct {
	// Read went to the peers, and Written came from them.
	Read, Written uint64
}

// Stats returns the peer's counters and gauges. The counters outlast the peer.
func (p *Peer) Stats() PeerStats {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	s := PeerStats{Served: p.traffic.served, Held: p.unexpected.Len(), Windows: len(p.attached)}
	s.Send, s.Recv, s.Read, s.Write, s.Atomic, s.Flush = p.counts.split()
	return s
}

// reportEvery paces the reports of a peer whose transfers never pause.
const reportEvery = time.Second

// windowTraffic is what two nodes have moved in each other's windows. It is under
// Node.mu, as is all that follows.
type windowTraffic struct {
	served          Served // by this node
	moved, reported Served // by the peer
	reportedAt      time.Duration
}

func (t *windowTraffic) count(kind OpKind, bytes int) {
	if kind == OpWrite {
		t.moved.Written += uint64(bytes)
	} else {
		t.moved.Read += uint64(bytes)
	}
}

// report tells the peer what this node has moved in its windows, if that is news.
func (p *Peer) report() {
	if t := &p.traffic; t.moved != t.reported && p.terms.Features.Has(wire.Reports) {
		t.reported, t.reportedAt = t.moved, p.node.clock()
		p.frameCount(wire.Moved, t.moved.Read, t.moved.Written)
	}
}

func (p *Peer) receiveReport(read uint64, body []byte) error {
	written, err := wire.ParseCount(body)
	if own, all := &p.traffic.served, &p.node.stats.Served; err == nil && read >= own.Read && written >= own.Written {
		all.Read, all.Written = all.Read+read-own.Read, all.Written+written-own.Written
		own.Read, own.Written = read, written
	}
	return err
}
