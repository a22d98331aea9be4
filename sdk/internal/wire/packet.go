// Package wire encodes and parses all that one node says to another: packets
// and their frames, tokens, addresses and the terms of a handshake. Parsers
// trust nothing in their input and keep no state.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/sequence"
)

// Version is the version of the protocol. Nodes talk only if theirs are equal.
const Version = 1

// Limits of the protocol.
const (
	// MinPacket and MaxPacket bound the packet size that a node may offer.
	MinPacket = 1 << 10
	MaxPacket = 16 << 10
	// MaxWidePacket bounds the size that a Widen frame may offer.
	MaxWidePacket = 1 << 20
	// MaxEager is the largest message that may travel in packets.
	MaxEager = 64 << 10
	// MaxMessage is the largest message that may be announced.
	MaxMessage = 1 << 40
	// MaxLinks is the most links between two nodes.
	MaxLinks = 32
	// MaxRequests is the most unanswered requests from one node to another.
	MaxRequests = 1024
)

var le = binary.LittleEndian

// ConnID names a peer in the packets that it sends. The receiver draws it at
// random and tells only that peer, so a stranger's packets are dropped.
type ConnID uint64

// Incarnation is drawn at random by each node when it opens.
type Incarnation uint64

// Kind says what follows a packet's header.
type Kind uint8

const (
	// Data carries frames, and is the only kind with a sequence number.
	Data Kind = iota + 1
	// Signal carries only its header: an acknowledgement, credit or a heartbeat.
	Signal
	// Greet carries a Greeting to a node that does not know the sender yet.
	Greet
	// Welcome answers Greet with a Party.
	Welcome
	// Bye ends a connection. Its Seq is the sender's next unused number.
	Bye
)

// Flags qualify a packet.
type Flags uint8

const (
	// AckNow asks for an answer without delay, on the same link.
	AckNow Flags = 1 << iota
	// Heartbeat marks a Signal that was sent only because the link was quiet.
	Heartbeat
	// Drained on a Bye promises that the sender has no RMA in flight.
	Drained
	// Leads on a Heartbeat says that its sender has many peers and beats slowly,
	// and asks the receiver to wait for its beats.
	Leads
	// Expelled on a Bye says that the sender counts the receiver as lost.
	Expelled
)

// HeaderSize is the length of an encoded Header.
const HeaderSize = 28

// Header starts every packet.
type Header struct {
	Conn  ConnID
	Kind  Kind
	Flags Flags
	Link  uint16
	Seq   sequence.Number
	Ack   sequence.Number // the first packet that the sender has not yet used
	Freed credit.Amount   // the sender's running total
}

// Put encodes h at the start of packet.
func (h *Header) Put(packet []byte) {
	b := packet[:HeaderSize]
	le.PutUint64(b, uint64(h.Conn))
	b[8], b[9] = byte(h.Kind), byte(h.Flags)
	le.PutUint16(b[10:], h.Link)
	le.PutUint32(b[12:], uint32(h.Seq))
	le.PutUint32(b[16:], uint32(h.Ack))
	le.PutUint32(b[20:], h.Freed.Messages)
	le.PutUint32(b[24:], h.Freed.Bytes)
}

var errHeader = errors.New("malformed packet header")

// Parse decodes the start of packet into h, and returns the rest.
func (h *Header) Parse(packet []byte) (body []byte, err error) {
	if len(packet) < HeaderSize || Kind(packet[8]) < Data || Kind(packet[8]) > Bye {
		return nil, errHeader
	}
	h.Conn = ConnID(le.Uint64(packet))
	h.Kind, h.Flags = Kind(packet[8]), Flags(packet[9])
	h.Link = le.Uint16(packet[10:])
	h.Seq = sequence.Number(le.Uint32(packet[12:]))
	h.Ack = sequence.Number(le.Uint32(packet[16:]))
	h.Freed = credit.Amount{Messages: le.Uint32(packet[20:]), Bytes: le.Uint32(packet[24:])}
	return packet[HeaderSize:], nil
}
