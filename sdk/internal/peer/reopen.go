package peer

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// The side that called tries each link that is down again, less and less often. It sends Reopen
// over another, and the other side answers with its own, or with LinkDown if its end is not yet
// spent. Both then open the link as they first did, and it carries work once it is heard. Frames
// keep their order, so a side's LinkDown of one life comes before its Reopen of the next.

const (
	// The pause before an attempt doubles from one to the other. It starts again only after a link
	// has stood for the longer, so that one which flaps does not fail writes at the shorter.
	minReopenPause = 250 * time.Millisecond
	maxReopenPause = 30 * time.Second
)

// reopenStage is where the attempts at a link stand.
type reopenStage uint8

const (
	unattempted reopenStage = iota // the link stands, or waits for the next attempt
	resetting                      // a goroutine is making it Opening
	offered                        // the caller waits for the answer
)

type reopening struct {
	stage       reopenStage
	pause       time.Duration
	due, backAt time.Duration
}

func (p *Peer) mayReopen() bool {
	return len(p.Links) > 1 && p.Has(wire.Reopening|wire.Placing) && !p.Doomed() && p.Intent() == op.Staying
}

// planReopening follows a link's failure, in a peer that has others.
func (p *Peer) planReopening(l *rail.Link) {
	if p.reopenings == nil {
		p.reopenings = make([]reopening, len(p.Links))
	}
	r, clock := &p.reopenings[l.Index], p.Common.Clock.Now()
	if !l.OnTrial() && clock-r.backAt > maxReopenPause {
		r.pause = 0
	}
	r.pause = min(max(2*r.pause, minReopenPause), maxReopenPause)
	r.stage, r.due = unattempted, clock+r.pause
	p.NeedTick()
}

// tickReopenings makes the attempts that are due, and returns when the next will be.
func (p *Peer) tickReopenings(clock time.Duration) (next time.Duration) {
	next = sched.Forever
	for i := range p.reopenings {
		r, l := &p.reopenings[i], p.Links[i]
		if !l.IsDown() || !p.Calls || !p.mayReopen() {
			continue
		}
		if clock >= r.due {
			if r.due = clock + minReopenPause; r.stage == unattempted && l.Spent() {
				p.reopen(l, nil)
			}
		}
		next = min(next, r.due)
	}
	return next
}

// reopen starts this side's part. theirs is the caller's name for its end, and nil on the caller.
func (p *Peer) reopen(l *rail.Link, theirs wire.Name) {
	r := &p.reopenings[l.Index]
	r.stage = resetting
	p.Common.Scheduler.Go(func() {
		done := l.Reopen(func(ours wire.Name) {
			if r.stage = unattempted; p.Calls {
				r.stage = offered
			}
			p.Frame(wire.Reopen, 0, uint64(l.Index), ours)
			p.NeedTick()
		})
		if !done {
			p.Lock()
			defer p.Unlock()
			if r.stage = unattempted; !p.Calls {
				p.Frame(wire.LinkDown, 0, uint64(l.Index), nil)
			}
		} else if !p.Calls {
			l.Open(theirs, 0)
		}
	})
}

func (p *Peer) receiveReopen(index uint64, body []byte) error {
	if index >= uint64(len(p.Links)) {
		return errors.New("it reopened a link that does not exist")
	}
	name, err := wire.ParseReopen(body)
	if err != nil {
		return err
	}
	switch l := p.Links[index]; {
	case p.reopenings == nil: // it has given up none
	case p.Calls && p.reopenings[index].stage == offered:
		p.reopenings[index].stage = unattempted
		dial := p.Terms.Conn
		p.Common.Scheduler.Go(func() { l.Open(name, dial) })
	case p.Calls, p.reopenings[index].stage == resetting: // of an attempt that has been given up
	case p.mayReopen() && l.Spent():
		p.reopen(l, name)
	default:
		p.Frame(wire.LinkDown, 0, index, nil)
	}
	return nil
}

// readmit follows the first packet on a link that was on trial.
func (p *Peer) readmit(l *rail.Link) {
	p.reopenings[l.Index].backAt = p.Common.Clock.Now()
	p.Guest.ReviewGrants()
	p.Common.Scheduler.Go(func() {
		p.FindSockets()
		p.Common.Log.Info("link up again", "peer", p.Name, "device", l.Rail.Info.Name)
	})
}
