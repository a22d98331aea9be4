package sdk

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// firstResend is longer than any peer delays an acknowledgement.
	firstResend = 4 * maxTick
	maxResend   = 2 * time.Second
	// maxBacklog bounds the frames other than messages that wait for a peer
	// which asks and asks, and never acknowledges.
	maxBacklog = 64 << 20
)

// packet is a header and frames in a registered buffer.
type packet struct {
	buffer    *memory.Buffer
	data      []byte
	holders   int   // the stream until it is acknowledged, and each post
	link      *link // where it was last sent
	heartbeat bool
	barrier   bool // its completion is waited for
	place     list.Link[*packet]
}

// stream is a peer's reliable, ordered flow of frames. It is under Node.mu, as
// is all in this file.
type stream struct {
	unsent  list.List[*packet] // the last one takes more frames until it is posted
	sender  sequence.Sender[packet]
	outlet  *link // the link that takes unsent packets
	timeout time.Duration
	// resendAt is when, by Node.clock, the unacknowledged packets go out again.
	resendAt time.Duration
	// lastMessage is the number of the packet after the last that holds a
	// message, while hasMessages says that the peer has yet to acknowledge it.
	lastMessage sequence.Number
	hasMessages bool

	receiver sequence.Receiver[heapBuffer]
	inlet    *link // where the last packet arrived
	unacked  int   // packets used since the last acknowledgement
}

func (n *Node) newPacket(size int) (*packet, error) {
	buffer, err := n.packets.Get()
	if err != nil {
		return nil, err
	}
	pkt := n.sparePackets.Get()
	if pkt == nil {
		pkt = new(packet)
		pkt.place.Value = pkt
	}
	pkt.buffer, pkt.data, pkt.holders = buffer, buffer.Data[:wire.HeaderSize:size], 1
	return pkt, nil
}

func (n *Node) releasePacket(pkt *packet) {
	if pkt.holders--; pkt.holders == 0 {
		n.packets.Put(pkt.buffer)
		pkt.link, pkt.heartbeat, pkt.barrier = nil, false, false
		n.sparePackets.Put(pkt)
	}
}

// openPacket returns the packet to add a frame to, with room for a body of at
// least size. If there is no memory for one, the peer is lost and it returns nil.
func (p *Peer) openPacket(size int) *packet {
	if last := p.unsent.Back(); last != nil && cap(last.Value.data)-len(last.Value.data) >= wire.FrameHeaderSize+size {
		return last.Value
	}
	if p.err != nil || p.lossCause != nil {
		return nil
	}
	pkt, err := p.node.newPacket(p.packetSize)
	if err == nil && p.unsent.Len()*p.packetSize > maxBacklog+4*int(p.terms.Credit.Bytes) {
		p.node.releasePacket(pkt)
		err = errors.New("it does not acknowledge what it is sent")
	}
	if err != nil {
		p.lose(err, 0)
		return nil
	}
	if p.unsent.PushBack(&pkt.place); p.unsent.Len() == 1 {
		p.chooseOutlet()
	}
	return pkt
}

// frame queues a frame, which must fit in the smallest packet.
func (p *Peer) frame(typ wire.FrameType, flags wire.FrameFlags, word uint64, body []byte) {
	if pkt := p.openPacket(len(body)); pkt != nil {
		pkt.data = wire.AppendFrame(pkt.data, typ, flags, word, body)
	}
}

// frameCount queues a frame whose body is one number.
func (p *Peer) frameCount(typ wire.FrameType, word, count uint64) {
	var body [8]byte
	p.frame(typ, 0, word, wire.AppendCount(body[:0], count))
}

// frameMessage queues a small message, in parts if no packet can hold it.
func (p *Peer) frameMessage(tag Tag, flags wire.FrameFlags, payload []byte) {
	for most := p.packetSize - wire.HeaderSize - wire.FrameHeaderSize; len(payload) > most; {
		pkt := p.openPacket(1)
		if pkt == nil {
			return
		}
		part := cap(pkt.data) - len(pkt.data) - wire.FrameHeaderSize
		pkt.data = wire.AppendFrame(pkt.data, wire.Message, flags|wire.More, uint64(tag), payload[:part])
		payload = payload[part:]
	}
	p.frame(wire.Message, flags, uint64(tag), payload)
	p.lastMessage, p.hasMessages = p.sender.Next()+sequence.Number(p.unsent.Len()), true
}

// chooseOutlet picks the link for the unsent packets, and schedules it.
func (p *Peer) chooseOutlet() {
	if p.outlet = p.leastLoaded(0); p.outlet != nil {
		p.outlet.schedule()
	}
}

// leastLoaded returns the usable link with the least in flight, or nil. Of
// equals it takes the first from start on. Suspect links are the last resort.
func (p *Peer) leastLoaded(start int) *link {
	var best *link
	for i := range p.links {
		if i += start; i >= len(p.links) {
			i -= len(p.links)
		}
		l := p.links[i]
		if l.state != linkUp || !l.heard {
			continue
		}
		if best == nil || best.suspect && !l.suspect || best.suspect == l.suspect && l.load() < best.load() {
			best = l
		}
	}
	return best
}

// load weighs a post as much as the bytes that take as long as posting it.
func (l *link) load() int { return l.bytes + (l.chunks+l.packets)<<12 }

// emit turns what the peer has for a link into posts.
func (p *Peer) emit(l *link) {
	for l == p.outlet && p.unsent.Len() > 0 && !p.sender.Full() {
		pkt, _ := p.unsent.Pop()
		if p.sender.Len() == 0 {
			p.needTick()
			p.timeout, p.resendAt = firstResend, p.node.clock()+firstResend
		}
		h := wire.Header{Kind: wire.Data, Seq: p.sender.Add(pkt), Flags: l.takeFlags() & wire.AckNow}
		if p.leaving {
			h.Flags |= wire.AckNow
		}
		pkt.holders++
		pkt.link = l
		l.send(pkt, &h)
	}
	if l.signalling && p.terms.Conn != 0 && l.packets < 2*sequence.MaxWindow {
		l.sendLoose(&wire.Header{Kind: wire.Signal, Flags: l.takeFlags()}, nil)
	}
}

func (l *link) takeFlags() wire.Flags {
	flags := l.flags
	l.signalling, l.flags = false, 0
	return flags
}

// send completes a packet's header and queues it, taking over one hold on it.
func (l *link) send(pkt *packet, h *wire.Header) {
	p := l.peer
	post, err := l.device.newPost(postPacket, l)
	if err != nil {
		p.node.releasePacket(pkt)
		l.lossy = true // as if the fabric had lost it
		return
	}
	h.Conn, h.Link, h.Ack, h.Freed = p.terms.Conn, uint16(l.index), p.receiver.Expected(), p.inbox.Report()
	h.Put(pkt.data)
	pkt.heartbeat = h.Flags&wire.Heartbeat != 0
	p.unacked, l.sentAt, post.packet = 0, p.node.clock(), pkt
	l.packets++
	l.waiting.PushBack(&post.place)
}

// sendLoose queues a packet that is not kept, and so may be lost.
func (l *link) sendLoose(h *wire.Header, body []byte) {
	if l.state != linkUp || wire.HeaderSize+len(body) > l.device.packetSize {
		return
	}
	if pkt, err := l.peer.node.newPacket(l.device.packetSize); err == nil {
		pkt.data = append(pkt.data, body...)
		l.send(pkt, h)
	} else {
		l.lossy = true
	}
}

// acknowledge lets go of the packets before expected.
func (p *Peer) acknowledge(expected sequence.Number) {
	pkt := p.sender.Acknowledge(expected)
	if pkt == nil {
		return
	}
	for ; pkt != nil; pkt = p.sender.Acknowledge(expected) {
		p.node.releasePacket(pkt)
	}
	p.timeout, p.resendAt = firstResend, p.node.clock()+firstResend
	p.hasMessages = p.hasMessages && p.lastMessage.After(expected)
	if p.unsent.Len() > 0 {
		p.chooseOutlet()
	}
}

// resend sends every unacknowledged packet again, on the best link. It sends
// copies, since the provider may still be reading the originals.
func (p *Peer) resend() {
	p.resendAt, p.timeout = p.node.clock()+p.timeout, min(2*p.timeout, maxResend)
	p.chooseOutlet()
	l := p.outlet
	for i := 0; l != nil && i < p.sender.Len() && l.packets < 2*sequence.MaxWindow; i++ {
		pkt := p.sender.At(i)
		// A connection of the link's own delivers all that it took, or fails.
		if pkt.link == l && (l.endpoint != nil && !l.lossy || pkt.holders > 1 && !l.suspect) {
			continue
		}
		p.node.stats.Resends++
		pkt.link = l
		seq := p.sender.Next() - sequence.Number(p.sender.Len()-i)
		l.sendLoose(&wire.Header{Kind: wire.Data, Flags: wire.AckNow, Seq: seq}, pkt.data[wire.HeaderSize:])
	}
}

// answerLink returns the link for acknowledgements: the one last heard on,
// which is the likeliest to work.
func (p *Peer) answerLink() *link {
	if p.inlet != nil && p.inlet.state == linkUp {
		return p.inlet
	}
	return p.leastLoaded(0)
}

func (p *Peer) signal(flags wire.Flags) {
	if l := p.answerLink(); l != nil {
		l.signal(flags)
	}
}
