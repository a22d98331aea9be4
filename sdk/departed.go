package sdk

// Small messages outlive their sender, until they are received or the application
// closes that peer. It may never have seen a peer that came by address, so what all
// departed peers have left has one bound. All here needs Node.mu.

const (
	// maxLeftBehind is that bound, unless one peer's credit needs more.
	maxLeftBehind = 64 << 20
	// What a message and an ended peer take beside payloads, roughly.
	inboundOverhead = 576
	peerOverhead    = 4 << 10
)

// footprint returns the memory that a held message takes.
func (m *inbound) footprint() int {
	if m.buffer == nil {
		return inboundOverhead
	}
	return inboundOverhead + cap(m.buffer.data)
}

// depart counts what a peer that has ended leaves behind. To keep within the bound it
// drops messages of those that left first, the newest first, so that no hole opens.
func (p *Peer) depart() {
	n := p.node
	if p.unexpected.Len() == 0 {
		return
	}
	n.departed.PushBack(&p.departure)
	n.leftBehind += peerOverhead
	for e := p.unexpected.Front(); e != nil; e = e.Next() {
		n.leftBehind += e.Value.footprint()
	}
	credit := n.options.credit
	limit := max(maxLeftBehind, 2*int(credit.Bytes)+inboundOverhead*int(credit.Messages)+peerOverhead)
	dropped := 0
	for ; n.leftBehind > limit && n.departed.Front().Value != p; dropped++ {
		n.departed.Front().Value.unexpected.Back().Value.drop()
	}
	if n.stats.Discarded += uint64(dropped); dropped > 0 {
		go n.log.Warn("messages of departed peers discarded, since nothing received them", "messages", dropped, "limit", limit)
	}
}

// unheld follows a message's leaving Peer.unexpected.
func (p *Peer) unheld(m *inbound) {
	if !p.departure.Linked() {
		return
	}
	if p.node.leftBehind -= m.footprint(); p.unexpected.Len() == 0 {
		p.node.leftBehind -= peerOverhead
		p.departure.Unlink()
	}
}
