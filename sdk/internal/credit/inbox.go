package credit

import (
	"errors"

	"github.com/weft-fabric/weft/sdk/internal/matching"
)

// Inbox is a receiver's account with one sender. Patterns here have no source.
type Inbox struct {
	// Limit is what the sender may have outstanding.
	Limit Amount

	owed   tally  // arrived and not yet freed
	held   tally  // the part of owed that no receive has matched
	kept   int64  // the bytes of those that are at the sender
	untold tally  // freed since Report
	freed  Amount // running total
	asking bool
	asked  map[matching.Pattern]struct{}
	passes
}

// Arrive accounts for a message, and fails if the sender had no right to it.
func (in *Inbox) Arrive(size Load, passed bool) error {
	in.owed = in.owed.plus(in.Limit.cost(size))
	if passed {
		return in.pass()
	}
	if in.owed.exceeds(in.Limit, 1) {
		return errors.New("it sent a message without credit")
	}
	return nil
}

// Covers reports whether a message that arrives now has credit.
func (in *Inbox) Covers(size Load) bool {
	return !in.owed.plus(in.Limit.cost(size)).exceeds(in.Limit, 1)
}

// Pass is Arrive and Free, for a message that the credit Covers.
func (in *Inbox) Pass(size Load) (report bool) { return in.release(in.Limit.cost(size)) }

// Hold accounts for a message that no receive matched. If it returns true,
// the receiver must now Ask for the pattern of every waiting receive.
func (in *Inbox) Hold(size Load) (startAsking bool) {
	in.held, in.kept = in.held.plus(in.Limit.cost(size)), in.kept+int64(size.Kept)
	startAsking = !in.asking && in.holdsOver(2)
	in.asking = in.asking || startAsking
	return startAsking
}

func (in *Inbox) holdsOver(divisor uint32) bool {
	return in.held.exceeds(in.Limit, divisor) || in.kept > MaxCopies/int64(divisor)
}

// Unhold undoes Hold. When stopAsking is true the receiver asks no more, and
// when retract is true too it must tell the sender to drop all wants.
func (in *Inbox) Unhold(size Load) (stopAsking, retract bool) {
	in.held, in.kept = in.held.minus(in.Limit.cost(size)), in.kept-int64(size.Kept)
	if !in.asking || in.holdsOver(4) {
		return false, false
	}
	in.asking, retract = false, len(in.asked) > 0
	clear(in.asked)
	return true, retract
}

// Free accounts for a message that is done with. If it returns true, the
// receiver must Report soon, even if it has nothing else to send.
func (in *Inbox) Free(size Load) (report bool) {
	cost := in.Limit.cost(size)
	in.owed = in.owed.minus(cost)
	return in.release(cost)
}

func (in *Inbox) release(cost tally) (report bool) {
	in.untold = in.untold.plus(cost)
	in.freed.Messages++
	in.freed.Bytes += uint32(cost.bytes)
	return in.untold.exceeds(in.Limit, 4)
}

// Freed returns the running total of freed credit, for the sender's Refund.
func (in *Inbox) Freed() Amount { return in.freed }

// Report is Freed for a packet that is sure to leave.
func (in *Inbox) Report() Amount {
	in.untold = tally{}
	return in.freed
}

// Ask reports whether the sender must be told that a receive wants p.
func (in *Inbox) Ask(p matching.Pattern) bool {
	if _, told := in.asked[p]; told || !in.asking || len(in.asked) >= MaxWants {
		return false
	}
	if in.retracted() >= maxRetracted {
		in.withheld = true
		return false
	}
	if in.asked == nil {
		in.asked = make(map[matching.Pattern]struct{})
	}
	in.asked[p] = struct{}{}
	in.granted, in.live = in.granted+1, in.live+1
	return true
}

// Forget ends the want for p, which was used or is needed no more, and reports
// whether it stood.
func (in *Inbox) Forget(p matching.Pattern) bool {
	_, told := in.asked[p]
	delete(in.asked, p)
	return told
}
