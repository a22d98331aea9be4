package wire

import "fmt"

// RequestID pairs an Answer with its Ask.
type RequestID uint64

// WindowID names a window on the node that owns it.
type WindowID uint64

// Verb says what a request asks for, and what its Args mean.
type Verb uint8

const (
	// Echo proves that the peer lives. Args, with Fencing: 0, or the receiver's id for
	// another connection between the two nodes, which it must end before it answers.
	Echo Verb = iota + 1
	// Attach asks for a window's grants. Args: the two halves of its secret.
	Attach
	// Revoke asks an attached peer to stop using a window and drain. Args: a Reason.
	Revoke
	// Notify counts a write that has landed. Args: the value.
	Notify
	// Flush syncs a range to storage. Args: offset and length.
	Flush
	// Atomic changes a word. Args: offset, width<<8|operation, operand,
	// operand mask, comparand, comparand mask.
	Atomic
	// Suspend asks an attached peer to post nothing more under its grants, and to
	// answer once nothing is in flight. An Access frame brings new ones.
	Suspend
	// Confirm asks whether the key that a read has used still led to the window.
	Confirm
	// Share asks for the Handle of a window in GPU memory. The answer's value is the window's offset in that.
	Share
	// Borrow asks for a Loan, with its grants, for a window in GPU memory. Args: 0, or a large message in the window's place.
	Borrow
	// Fill copies a loan's extents from GPU memory into it, one after another. Args: as for Borrow, and the loan.
	Fill
	// Drain is the reverse of Fill.
	Drain
)

// Reason says why a window is revoked.
type Reason uint64

const (
	// Withdrawn means that the window is closing.
	Withdrawn Reason = iota
	// Leaving means that the owner is closing the connection.
	Leaving
	// ShuttingDown is Leaving, but the operations under way may finish.
	ShuttingDown
)

// Request is the body of an Ask frame.
type Request struct {
	Verb   Verb
	Window WindowID
	Args   [6]uint64
}

const requestSize = 1 + 8 + 6*8

// Append encodes r.
func (r *Request) Append(b []byte) []byte {
	b = le.AppendUint64(append(b, byte(r.Verb)), uint64(r.Window))
	for _, arg := range r.Args {
		b = le.AppendUint64(b, arg)
	}
	return b
}

// Parse decodes body into r.
func (r *Request) Parse(body []byte) error {
	if len(body) != requestSize {
		return errShortFrame
	}
	r.Verb, r.Window = Verb(body[0]), WindowID(le.Uint64(body[1:]))
	if r.Verb < Echo || r.Verb > Drain {
		return fmt.Errorf("unknown request %d", r.Verb)
	}
	for i := range r.Args {
		r.Args[i] = le.Uint64(body[9+8*i:])
	}
	return nil
}

// Status is the outcome of a request.
type Status uint8

const (
	// OK is success.
	OK Status = iota
	// NoWindow means that the window is revoked, or the secret is wrong.
	NoWindow
	// Denied means that the request is outside the window's range or rights.
	Denied
	// Failed means that the owner tried and failed; the reply's text says why.
	Failed
	// Full means that the window holds as many notifications as it may.
	Full
	// Quarantined means that the window takes no new writer: see WritesRefused.
	Quarantined
)

// MaxText is the longest explanation in a Reply.
const MaxText = 400

// Reply is the body of an Answer frame.
type Reply struct {
	Status Status
	// Value is an atomic's old value, or an Attachment.
	Value  uint64
	Grants []Grant // for Attach, if Status is OK
	Text   string  // otherwise
}

// Append encodes r.
func (r *Reply) Append(b []byte) []byte {
	b = le.AppendUint64(append(b, byte(r.Status)), r.Value)
	if r.Status == OK {
		return appendGrants(b, r.Grants)
	}
	return append(b, r.Text[:min(len(r.Text), MaxText)]...)
}

// Parse decodes body into r.
func (r *Reply) Parse(body []byte) (err error) {
	if len(body) < 9 {
		return errShortFrame
	}
	*r = Reply{Status: Status(body[0]), Value: le.Uint64(body[1:])}
	switch rest := body[9:]; {
	case r.Status == OK:
		r.Grants, err = parseGrants(nil, rest)
	case r.Status > Quarantined || len(rest) > MaxText:
		err = fmt.Errorf("malformed reply with status %d", r.Status)
	default:
		r.Text = string(rest)
	}
	return err
}

// Attachment is what an owner says of a window when a peer attaches. The peer
// believes this, not the token, which anyone could have edited.
type Attachment struct {
	Length     int64 // below 1<<48
	Writable   bool
	Persistent bool
	// ServesWrites means that writes must come as Put frames, though there are grants.
	ServesWrites bool
	// Keyless means that the window has no grants, and is reached only by Put and Get frames.
	Keyless bool
	// Skew is the window's address modulo 8, which decides where words start.
	Skew uint8
	// Atomics is the index of the link that runs atomics, or one of the
	// constants below.
	Atomics uint8
}

// Values of Attachment.Atomics that name no link.
const (
	AtomicsByOwner = 0xff
	AtomicsNone    = 0xfe
)

// Word encodes a for Reply.Value.
func (a Attachment) Word() uint64 {
	word := uint64(a.Length) | uint64(a.Skew&7)<<50 | uint64(a.Atomics)<<56
	if a.Writable {
		word |= 1 << 48
	}
	if a.Persistent {
		word |= 1 << 49
	}
	if a.ServesWrites {
		word |= 1 << 53
	}
	if a.Keyless {
		word |= 1 << 54
	}
	return word
}

// ParseAttachment decodes Reply.Value.
func ParseAttachment(word uint64) Attachment {
	return Attachment{
		Length:       int64(word & (1<<48 - 1)),
		Writable:     word>>48&1 != 0,
		Persistent:   word>>49&1 != 0,
		ServesWrites: word>>53&1 != 0,
		Keyless:      word>>54&1 != 0,
		Skew:         uint8(word >> 50 & 7),
		Atomics:      uint8(word >> 56),
	}
}
