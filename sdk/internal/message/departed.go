package message

import (
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Small messages outlive their sender, until they are received or the application
// closes that peer. It may never have seen a peer that came by address, so what all
// departed peers have left has one bound.

const (
	// maxLeftBehind is that bound, unless one peer's credit needs more.
	maxLeftBehind = 64 << 20
	// What a message and an ended peer take beside payloads, roughly.
	inboundOverhead = 576
	peerOverhead    = 4 << 10
)

// footprint returns the memory that a held message takes.
func (in *inbound) footprint() int {
	if in.buffer == nil {
		return inboundOverhead
	}
	return inboundOverhead + cap(in.buffer.Data)
}

// Depart counts what a peer that has ended leaves behind.
func (c *Channel) Depart() {
	m := c.matcher
	c.partial, c.spare = nil, list.Spare[inbound]{}
	m.Lock()
	defer m.Unlock()
	if c.asking.Unlink(); c.unexpected.Len() == 0 {
		return
	}
	m.departed.PushBack(&c.departure)
	m.leftBehind += peerOverhead
	for e := c.unexpected.Front(); e != nil; e = e.Next() {
		m.leftBehind += e.Value.footprint()
	}
	if m.excess() != nil {
		m.Table().Scheduler.Go(m.discard)
	}
}

func (m *Matcher) limit() int {
	return max(maxLeftBehind, 2*int(m.credit.Bytes)+inboundOverhead*int(m.credit.Messages)+peerOverhead)
}

// excess returns the peer whose messages go next, or nil. It needs the matcher's lock.
func (m *Matcher) excess() *Channel {
	if m.leftBehind <= m.limit() || m.departed.Len() < 2 {
		return nil
	}
	return m.departed.Front().Value
}

// discard keeps within the bound. It drops messages of those that left first, the
// newest first, so that no hole opens. It needs no lock.
func (m *Matcher) discard() {
	next := func() *Channel {
		m.Lock()
		defer m.Unlock()
		return m.excess()
	}
	dropped := 0
	for c := next(); c != nil; c = next() {
		c.Lock()
		for ; next() == c; dropped++ {
			c.unexpected.Back().Value.drop()
			c.Counts.Of[op.Discarded]++
		}
		c.Unlock()
	}
	if dropped > 0 {
		m.Table().Log.Warn("messages of departed peers discarded, since nothing received them", "messages", dropped, "limit", m.limit())
	}
}

// unheld follows a message's leaving those that are held. It needs both locks.
func (c *Channel) unheld(in *inbound) {
	if m := c.matcher; c.departure.Linked() {
		if m.leftBehind -= in.footprint(); c.unexpected.Len() == 0 {
			m.leftBehind -= peerOverhead
			c.departure.Unlink()
		}
	}
}
