// Package rma owns transfers: it cuts them into chunks, deals those to a peer's links, has them
// checksummed and confirmed, and moves them to another link when one fails. It does not know
// whose memory it moves; windows and large messages build on it.
//
// All of it is under the peer's lock, except an Exposure.
package rma

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// MaxChunk keeps messages and heartbeats from waiting long behind a transfer.
	MaxChunk = 1 << 20
	// maxBriefChunk keeps short a call that copies. Go takes its only processor from a long one, and that wakes
	// threads which compete with both sides for their cores.
	maxBriefChunk = 512 << 10
	// minStripe is the least that is worth a device of its own.
	minStripe = 64 << 10
	// maxLinkBounces bounds a link's chunks in bounce buffers, which go cold if they wait.
	maxLinkBounces = 8
	// probedRead is the size from which a read waits for liveness_probe.
	probedRead = 64 << 10
	// reportEvery paces the reports of a peer whose transfers never pause.
	reportEvery = time.Second
)

// Common is what a node's transfers share.
type Common struct {
	Checksums *Checksums
	GPUs      *memory.GPUs
	// LivenessProbe and QuiesceWrites are the configuration's.
	LivenessProbe time.Duration
	QuiesceWrites bool

	// lateCopies counts the batches that were under way when their peer ended.
	lateCopies sched.Group
}

// Mover has one peer's transfers take turns on its links.
type Mover struct {
	*session.Session
	common *Common
	// connected is called when the first chunk of a foreign peer's has landed.
	connected func()

	chunkSize int
	transfers list.List[*Transfer] // with chunks yet to issue
	reroutes  list.List[*chunk]    // that need another link
	series    list.List[*Series]   // with chunks

	spare       list.Spare[chunk]
	spareSeries list.Spare[Series]

	routing
	probe     probe
	verifying bool // the peer has diverted a key
	pieces    pieces
	server    server
	stager    stager
	copier    copier
	borrower  borrower
	lending   lending
	// What this node has moved in the peer's windows, and has told it.
	moved, reported traffic
	reportedAt      time.Duration
}

type traffic struct{ read, written uint64 }

// probeState is whether a peer has shown that it answers reads.
type probeState uint8

const (
	unproven probeState = iota
	probing
	proven
)

type probe struct {
	state probeState
	due   time.Duration // when probes, however many, have had their time
}

// Init readies a mover. connected may be nil.
func (m *Mover) Init(s *session.Session, c *Common, connected func()) {
	m.Session, m.common, m.connected, m.chunkSize = s, c, connected, MaxChunk
	m.copier.run = m.runCopies
	s.OnPacketSent(m.pumpFrames)
	m.init(len(s.Links))
	for _, l := range s.Links {
		m.Limit(l.Rail.MaxTransfer)
	}
}

// Limit keeps chunks within a size.
func (m *Mover) Limit(size int) { m.chunkSize = min(m.chunkSize, size) }

// Trim drops what is spare.
func (m *Mover) Trim() { m.spare, m.spareSeries = list.Spare[chunk]{}, list.Spare[Series]{} }

// HasTimers reports whether it needs the next tick: for a probe, or for what it has borrowed or been refused.
func (m *Mover) HasTimers() bool {
	return m.probe.due != 0 || len(m.borrower.idle) > 0 || m.borrower.state == refused
}

// Tick ends a peer that has not answered its probe, and tells it what has moved.
func (m *Mover) Tick(clock time.Duration) {
	if m.probe.due != 0 && clock >= m.probe.due {
		m.End(fmt.Errorf("%w: it did not answer a read within liveness_probe, %v", op.ErrPeerLost, m.common.LivenessProbe))
	}
	if m.tickLoans(clock); !m.Moving() || clock-m.reportedAt >= reportEvery {
		m.Report()
	}
}

// CountCopied notes bytes that were copied to or from a mapping of the peer's window, with no post.
func (m *Mover) CountCopied(kind op.Kind, bytes int) {
	if kind == op.Write {
		m.moved.written += uint64(bytes)
	} else {
		m.moved.read += uint64(bytes)
	}
	m.Links[0].Rail.CountCopied(bytes)
	m.NeedTick()
}

// Report tells the peer what this node has moved in its windows, if that is news.
func (m *Mover) Report() {
	if m.moved != m.reported && m.Has(wire.Reports) {
		m.reported, m.reportedAt = m.moved, m.Common.Clock.Now()
		m.FrameCount(wire.Moved, m.moved.read, m.moved.written)
	}
}

// ReceiveReport takes the peer's own.
func (m *Mover) ReceiveReport(read uint64, body []byte) error {
	written, err := wire.ParseCount(body)
	if served := &m.Counts.Of; err == nil && read >= served[op.ServedRead] && written >= served[op.ServedWritten] {
		served[op.ServedRead], served[op.ServedWritten] = read, written
	}
	return err
}
