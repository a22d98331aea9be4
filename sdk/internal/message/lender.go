package message

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Lender returns a large message that the peer has yet to release, for its Get frames, or nil.
func (c *Channel) Lender(id wire.MessageID) rma.Lender {
	switch rs := c.rendezvous[id]; {
	case rs == nil:
		return nil
	case rs.send != nil:
		return rs.send
	default:
		return rs
	}
}

// Lent implements [rma.Lender].
func (s *send) Lent() (local memory.Segment, writable bool) { return s.Local, false }

// BeginCopy implements [rma.Lender].
func (s *send) BeginCopy() { s.Hold() }

// EndCopy implements [rma.Lender]. A send that fails is withdrawn.
func (s *send) EndCopy(err error) {
	if err != nil {
		s.End(err)
	}
	s.LetGo()
}

// Lent implements [rma.Lender], for the copy of a plain slice.
func (rs *Rendezvous) Lent() (local memory.Segment, writable bool) { return rs.exposure.Memory, false }

// BeginCopy implements [rma.Lender]. The copy is not slow, and so is read only under the lock.
func (*Rendezvous) BeginCopy() {}

// EndCopy implements [rma.Lender].
func (*Rendezvous) EndCopy(error) {}
