package credit

import "errors"

// A want that is retracted may have let a message pass already, so the receiver cannot take its
// pass back at once. Once the sender has answered a request that followed the retraction,
// that message has arrived or never will, and the pass is void. Such a request is a barrier.

const (
	// barrierAt is the number of retracted passes that are worth a barrier.
	barrierAt = 16
	// maxRetracted is the number from which a sender is told no more wants until it has answered one.
	maxRetracted = 256
)

// passes is how many messages a sender may send beyond the limit.
type passes struct {
	granted int // wants told, less messages that passed and passes that are void
	// live counts the wants that stood when the last barrier began, and those told since.
	live     int
	barrier  bool // one is unanswered
	withheld bool // a want was not told
}

func (p *passes) pass() error {
	if p.granted--; p.granted < 0 {
		return errors.New("it passed the credit limit unasked")
	}
	return nil
}

func (in *Inbox) retracted() int { return in.granted - len(in.asked) }

// BeginBarrier reports whether the receiver must now send a request, and call EndBarrier on
// its answer. Call it after framing a retraction, after a want was spent, and after EndBarrier.
func (in *Inbox) BeginBarrier() bool {
	if in.barrier || in.retracted() < barrierAt {
		return false
	}
	in.barrier, in.live = true, len(in.asked)
	return true
}

// EndBarrier voids the passes that were retracted before the barrier. If it returns
// true, the receiver must Ask again for the pattern of every waiting receive.
func (in *Inbox) EndBarrier() (askAgain bool) {
	askAgain = in.withheld
	in.granted, in.barrier, in.withheld = min(in.granted, in.live), false, false
	return askAgain
}
