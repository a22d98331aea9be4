// Package handshake is the conversation on the TCP connection between Dial and
// Listen: versions, authentication, and the terms of the fabric connection.
// Afterwards the connection is the SDK's, for telling whether the other side lives.
//
//	dialer                          listener
//	preamble                    ->
//	                            <-  preamble
//	Hello (nonce)               ->
//	                            <-  Challenge (nonce)
//	Proposal (proof, transports) ->
//	                            <-  Offer (proof, transport, party)
//	Join (party, pairs, counts) ->                     any number of times,
//	                            <-  Counts             on plain efa
//	Join (party, pairs)         ->
//	                            <-  Ready
//
// After the preambles each step is a length and a JSON object. In place of any
// step, a side may send a refusal with its reason.
package handshake

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// MaxStep is the longest step, in bytes.
const MaxStep = 32 << 10

const magic = "WEFT"

// ErrRefused is in the chain of an error that reports the other side's refusal.
var ErrRefused = errors.New("the peer refused the connection")

// ErrCrossed is the refusal of a node that is connecting to the dialer at the same moment.
var ErrCrossed = errors.New("the two nodes are connecting to each other")

var errMalformed = errors.New("a handshake step is malformed")

// step is any one turn of the conversation; only its own fields are set.
type step struct {
	Refusal    string           `json:"refusal,omitempty"`
	Nonce      []byte           `json:"nonce,omitempty"`
	Proof      []byte           `json:"proof,omitempty"`
	Transports []wire.Transport `json:"transports,omitempty"`
	Party      *wire.Party      `json:"party,omitempty"`
	Pairs      []wire.Pair      `json:"pairs,omitempty"`
	Counts     []wire.Count     `json:"counts,omitempty"`
	Attempt    uint64           `json:"attempt,omitempty"`
	Crossed    bool             `json:"crossed,omitempty"`
}

// conversation is what both sides share. The caller sets the deadlines.
type conversation struct {
	rw         io.ReadWriter
	secret     []byte
	transcript []byte // both nonces
}

func (c *conversation) sendPreamble() error {
	_, err := c.rw.Write(binary.LittleEndian.AppendUint32([]byte(magic), wire.Version))
	return err
}

var errNotWeft = errors.New("the other side does not speak Weft, or only one side uses TLS")

// readPreamble returns the other side's version. It reads the magic alone, so
// that a stranger who says little is turned away without a wait.
func (c *conversation) readPreamble() (uint32, error) {
	var b [4]byte
	if _, err := io.ReadFull(c.rw, b[:]); err != nil {
		return 0, fmt.Errorf("%w: %w", errNotWeft, err)
	}
	if string(b[:]) != magic {
		return 0, fmt.Errorf("%w: it began with %q", errNotWeft, b[:])
	}
	_, err := io.ReadFull(c.rw, b[:])
	return binary.LittleEndian.Uint32(b[:]), err
}

func checkVersion(theirs uint32) error {
	if theirs != wire.Version {
		return VersionError(int(theirs))
	}
	return nil
}

// VersionError describes a peer that speaks another version of the protocol.
func VersionError(theirs int) error {
	return fmt.Errorf("the peer speaks protocol version %d and this node version %d; upgrade the older side", theirs, wire.Version)
}

func (c *conversation) send(s step) error {
	body, err := json.Marshal(s)
	if err != nil {
		return err
	}
	_, err = c.rw.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func (c *conversation) read() (s step, err error) {
	var length [4]byte
	if _, err := io.ReadFull(c.rw, length[:]); err != nil {
		return s, fmt.Errorf("the handshake broke off: %w", err)
	}
	n := binary.LittleEndian.Uint32(length[:])
	if n > MaxStep {
		return s, c.Refuse(fmt.Errorf("a handshake step of %d bytes is over the limit of %d", n, MaxStep))
	}
	body := make([]byte, n)
	if _, err := io.ReadFull(c.rw, body); err != nil {
		return s, fmt.Errorf("the handshake broke off: %w", err)
	}
	if json.Unmarshal(body, &s) != nil {
		return s, c.Refuse(errMalformed)
	}
	if s.Crossed {
		return s, ErrCrossed
	}
	if s.Refusal != "" {
		return s, fmt.Errorf("%w: %.1000q", ErrRefused, s.Refusal)
	}
	return s, nil
}

func (c *conversation) exchange(s step) (step, error) {
	if err := c.send(s); err != nil {
		return step{}, err
	}
	return c.read()
}

// Refuse tells the other side why the handshake ends, and returns why.
func (c *conversation) Refuse(why error) error {
	_ = c.send(step{Refusal: why.Error(), Crossed: errors.Is(why, ErrCrossed)}) // a courtesy: the reason matters more than its delivery
	return why
}

func (c *conversation) checkParty(p *wire.Party) error {
	if p == nil || len(p.Names) == 0 {
		return c.Refuse(errors.New("the handshake lists no device"))
	}
	if err := p.Validate(); err != nil {
		return c.Refuse(fmt.Errorf("bad terms from the peer: %w", err))
	}
	return nil
}
