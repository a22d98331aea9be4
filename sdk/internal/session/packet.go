package session

import (
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// maxSparePackets bounds those that a peer keeps, so that it seldom meets others at the node's pool.
const maxSparePackets = 8

// packet is a header and frames.
type packet struct {
	post    rail.Post
	session *Session
	buffer  *memory.Buffer // nil if the node had none to give
	data    []byte
	holders int        // the stream until it is acknowledged, and its post
	link    *rail.Link // where it was last sent
	place   list.Link[*packet]
}

// packets keeps those that have no buffer.
var packets = sync.Pool{New: func() any {
	pkt := new(packet)
	pkt.place.Value, pkt.post.Sender = pkt, pkt
	return pkt
}}

// newPacket does not fail: a shortage that would lose a frame is left for the rail, which tries again.
func (s *Session) newPacket(size int) (pkt *packet) {
	if last := len(s.spare) - 1; last >= 0 {
		pkt, s.spare = s.spare[last], s.spare[:last]
	} else {
		pkt = packets.Get().(*packet)
		pkt.session = s
		pkt.buffer, _ = s.pool.Get()
	}
	if pkt.holders = 1; pkt.buffer != nil {
		pkt.data = pkt.buffer.Data[:wire.HeaderSize:size]
	} else {
		pkt.data = make([]byte, wire.HeaderSize, size)
	}
	return pkt
}

// room returns the longest body that one more frame can have, which may be negative.
func (pkt *packet) room() int { return cap(pkt.data) - len(pkt.data) - wire.FrameHeaderSize }

func (pkt *packet) release() {
	if pkt.holders--; pkt.holders > 0 {
		return
	}
	s := pkt.session
	pkt.link, pkt.post.Barrier = nil, false
	if pkt.buffer != nil && len(pkt.buffer.Data) >= s.packetSize && len(s.spare) < maxSparePackets && !pkt.post.Heartbeat && s.Err() == nil {
		s.spare = append(s.spare, pkt)
	} else {
		pkt.free()
	}
}

func (pkt *packet) free() {
	if pkt.buffer != nil {
		pkt.buffer.Release()
	}
	pkt.session, pkt.buffer, pkt.data, pkt.post.Packet = nil, nil, nil, nil
	packets.Put(pkt)
}

// Trim gives the spare packets back to the node.
func (s *Session) Trim() {
	for _, pkt := range s.spare {
		pkt.free()
	}
	clear(s.spare)
	s.spare = s.spare[:0]
}

// Landed implements [rail.Sender].
func (pkt *packet) Landed(_ *rail.Link, _ bool, _ *memory.Buffer, err error) {
	s := pkt.session
	if _, short := err.(rail.Shortage); short { //nolint:errorlint // It is never wrapped.
		s.lossy = true // as if the fabric had lost it
	} else if pkt.post.Barrier && err == nil {
		s.barriersPassed++
	}
	pkt.release()
	s.packetSent()
}

// send completes a packet's header and queues it, taking over one hold on it.
func (s *Session) send(l *rail.Link, pkt *packet, h *wire.Header) {
	h.Conn, h.Link, h.Ack, h.Freed = s.Terms.Conn, uint16(l.Index), s.receiver.Expected(), s.Inbox.Report()
	h.Put(pkt.data)
	pkt.post.Packet, pkt.post.OnHeap, pkt.post.Heartbeat = pkt.data, pkt.buffer == nil, h.Flags&wire.Heartbeat != 0
	s.unacked, l.SentAt = 0, s.Common.Clock.Now()
	l.Submit(&pkt.post)
}

// SendLoose sends a packet that is not kept, and so may be lost.
func (s *Session) SendLoose(l *rail.Link, h *wire.Header, body []byte) {
	if size := max(l.Rail.PacketSize, s.packetSize); l.State() == rail.Up && wire.HeaderSize+len(body) <= size {
		pkt := s.newPacket(size)
		pkt.data = append(pkt.data, body...)
		s.send(l, pkt, h)
		l.Schedule()
	}
}

// Barrier is a packet that passes once the socket of the peer's one link has it.
type Barrier uint64

// SendBarrier sends one on a link that is up. It is never zero.
func (s *Session) SendBarrier() Barrier {
	l := s.Links[0]
	pkt := s.newPacket(l.Rail.PacketSize)
	pkt.post.Barrier = true
	s.send(l, pkt, &wire.Header{Kind: wire.Signal})
	l.Schedule()
	s.barriers++
	return s.barriers
}

// Passed reports whether a barrier has.
func (s *Session) Passed(b Barrier) bool { return s.barriersPassed >= b }

// Lossy reports whether a packet has been dropped for want of memory.
func (s *Session) Lossy() bool { return s.lossy }
