//go:build linux

package main

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
)

// supervisor starts the members, deals the faults and judges the growth.
type supervisor struct {
	plan
	random  *rand.Rand
	secret  []byte
	began   time.Time
	events  chan event
	ticker  *time.Ticker
	running []*process // the steady ones first
	nextID  memberID
	working bool
	link    *link // nil without -link
	past    tally // of the members that have exited

	kills, pauses, outages, departures int
}

// warmUp is the share of a run after which memory must grow no more.
const warmUp = 4

func supervise(p plan, out io.Writer) error {
	runtime.LockOSThread() // for good: see startProcess and newLink
	version, err := sys.Version()
	if err != nil {
		return err
	}
	s := &supervisor{
		plan: p, random: rand.New(rand.NewPCG(p.Seed, 0)), secret: []byte(cryptorand.Text()),
		began: time.Now(), events: make(chan event), ticker: time.NewTicker(50 * time.Millisecond),
	}
	defer s.stop()
	if p.Link {
		if s.link, err = newLink(); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "%v %v, libfabric %d.%d, seed %d\n", p.Provider, p.Endpoint, sys.FI_MAJOR(version), sys.FI_MINOR(version), p.Seed)
	err = s.run(out)
	t := s.total()
	fmt.Fprintf(out, "  %d operations and %.1f GiB in %.0f s; %d connections, %d cancels, %d revokes\n",
		t.Operations, mebibytes(t.Bytes)/1024, time.Since(s.began).Seconds(), t.Sessions, t.Cancels, t.Revokes)
	fmt.Fprintf(out, "  %d kills, %d shutdowns, %d short and %d long suspensions; %d connections lost, %.1f MiB quarantined\n",
		s.kills, s.departures, s.pauses, s.outages, t.Lost, mebibytes(t.Quarantined))
	if l := s.link; l != nil {
		fmt.Fprintf(out, "  %d changes of the link's rate, %d spells of loss and %d outages\n", l.reshapes, l.spells, l.breaks)
	}
	return err
}

func (s *supervisor) run(out io.Writer) error {
	if err := s.gather(); err != nil {
		return err
	}
	fresh, err := s.rest(func(memberID, usage) error { return nil })
	if err != nil {
		return err
	}
	connections := 0
	if s.Provider == config.TCP && s.Endpoint == config.EndpointRDM {
		connections = 2 * (steadyMembers + s.Victims - 1) // one each way to each live member
	}
	counts := func(id memberID, u usage) error { return u.checkCounts(fresh[id], connections) }

	if err := s.work(s.Operations/warmUp, s.Kills/warmUp); err != nil {
		return err
	}
	warm, err := s.rest(counts)
	if err != nil {
		return err
	}
	if err := s.work(s.Operations, s.Kills); err != nil {
		return err
	}
	last, err := s.rest(func(id memberID, u usage) error { return errors.Join(counts(id, u), u.checkMemory(warm[id])) })
	for id := range steadyMembers {
		if last[id] == (usage{}) {
			break // the run failed before this one was measured
		}
		fmt.Fprintf(out, "  member %d fresh: %v\n            warm: %v\n            last: %v\n", id, fresh[id], warm[id], last[id])
	}
	if err != nil {
		return err
	}
	for _, p := range s.running {
		p.dismiss()
	}
	return s.await("the members to shut down", func() bool { return len(s.running) == 0 })
}

// work runs until the totals are reached, spreading the kills over the operations.
func (s *supervisor) work(operations uint64, kills int) error {
	s.working = true
	s.publish()
	for s.kills < kills {
		due := uint64((float64(s.kills) + s.random.Float64()) / float64(s.Kills) * float64(s.Operations))
		if err := s.reach(due); err != nil {
			return err
		}
		if err := s.strike(); err != nil {
			return err
		}
	}
	return s.reach(operations)
}

func (s *supervisor) reach(operations uint64) error {
	for done := s.total().Operations; done < operations; done = s.total().Operations {
		if err := s.await("an operation to succeed", func() bool { return s.total().Operations > done }); err != nil {
			return err
		}
	}
	return nil
}

// strike deals one kill, and perhaps a lesser fault to another victim.
func (s *supervisor) strike() error {
	kind, pause := s.random.IntN(8), time.Duration(s.random.Int64N(int64(s.PeerTimeout/10)))
	victim, err := s.pick()
	if err != nil {
		return err
	}
	if s.link != nil {
		if err := s.await("the link to heal", func() bool { return s.link.healAt.IsZero() }); err != nil {
			return err
		}
		if err := s.link.strike(s.random, s.PeerTimeout); err != nil {
			return err
		}
	}
	switch {
	case s.kills%outageEvery == 1:
		victim.suspend(s.PeerTimeout*8/5 + pause)
		s.outages++
	case kind < 3:
		victim.suspend(pause)
		s.pauses++
	case kind == 3:
		victim.dismiss()
		s.departures++
	}
	if err := s.replenish(); err != nil {
		return err
	}
	if victim, err = s.pick(); err != nil {
		return err
	}
	victim.kill()
	s.kills++
	return s.replenish()
}

// outageEvery is the number of kills for each suspension that is long enough to lose a peer.
const outageEvery = 16

// pick waits for a victim that is running, and mostly for one that is well under
// way. The others are caught in their handshakes.
func (s *supervisor) pick() (*process, error) {
	choice, least := s.random.Uint(), uint64(min(s.random.IntN(6), 1)*200)
	var fit []*process
	err := s.await("a victim to get to work", func() bool {
		fit = slices.DeleteFunc(s.present(), func(p *process) bool {
			return p.id.steady() || p.suspended() || p.contact == nil || p.tally.Operations < least
		})
		return len(fit) > 0
	})
	if err != nil {
		return nil, err
	}
	return fit[choice%uint(len(fit))], nil
}

// rest stops the work and waits until judge accepts what the steady members hold.
func (s *supervisor) rest(judge func(memberID, usage) error) (usages [steadyMembers]usage, err error) {
	s.working = false
	s.publish()
	if err := s.gather(); err != nil {
		return usages, err
	}
	for _, p := range s.running[:steadyMembers] {
		for deadline := time.Now().Add(hangLimit); ; {
			p.usage = nil
			p.tell(order{Measure: true})
			if err := s.await("a measurement", func() bool { return p.usage != nil }); err != nil {
				return usages, err
			}
			usages[p.id] = *p.usage
			if err = judge(p.id, *p.usage); err == nil {
				break
			}
			if time.Now().After(deadline) {
				s.dump(p)
				return usages, fmt.Errorf("%v: %w", p, err)
			}
			again := time.Now().Add(100 * time.Millisecond)
			if err := s.await("time to pass", func() bool { return time.Now().After(again) }); err != nil {
				return usages, err
			}
		}
	}
	return usages, nil
}

// gather waits until there is a full set of members, and all are running.
func (s *supervisor) gather() error {
	if err := s.replenish(); err != nil {
		return err
	}
	return s.await("the members to be ready", func() bool {
		return !slices.ContainsFunc(s.running, func(p *process) bool {
			return p.contact == nil || p.suspended() || p.killed || p.leaving
		})
	})
}

func (s *supervisor) present() []*process {
	return slices.DeleteFunc(slices.Clone(s.running), func(p *process) bool { return p.killed || p.leaving })
}

func (s *supervisor) replenish() error {
	for len(s.present()) < steadyMembers+s.Victims {
		p, err := startProcess(enrolment{Plan: s.plan, ID: s.nextID, Secret: s.secret}, s.events)
		if p != nil {
			s.running, s.nextID = append(s.running, p), s.nextID+1
		}
		if err != nil {
			return fmt.Errorf("start a member: %w", err)
		}
	}
	return nil
}

// publish tells every member whom to work with. It runs only when a member
// joins or resumes, so the others first learn of a death from the SDK.
func (s *supervisor) publish() {
	var o order
	for _, p := range s.present() {
		if p.contact != nil && s.working {
			o.Roster = append(o.Roster, *p.contact)
		}
	}
	for _, p := range s.present() {
		if !p.suspended() { // its pipe would fill, and nobody would be left to resume it
			p.tell(o)
		}
	}
}

func (s *supervisor) total() tally {
	t := s.past
	for _, p := range s.running {
		t.add(p.tally)
	}
	return t
}

// await handles events until done, and fails if a member does.
func (s *supervisor) await(what string, done func() bool) error {
	// A member notices its own hang first, and can say more about it.
	for deadline := time.Now().Add(2 * hangLimit); !done(); {
		select {
		case e := <-s.events:
			if err := s.handle(e); err != nil {
				return err
			}
		case now := <-s.ticker.C:
			if err := s.link.heal(now); err != nil {
				return err
			}
			for _, p := range s.running {
				if p.suspended() && now.After(p.resumeAt) {
					p.resume()
					s.publish()
				} else if !p.suspended() && now.Sub(p.heardAt) > 2*hangLimit {
					s.dump(p)
					return fmt.Errorf("hang: %v has stopped reporting", p)
				}
			}
			if now.After(deadline) {
				s.dump(slices.Clone(s.running)...)
				return fmt.Errorf("hang: waited %v for %s", 2*hangLimit, what)
			}
			if now.Sub(s.began) > s.Limit {
				return fmt.Errorf("not done within -limit, %v", s.Limit)
			}
		}
	}
	return nil
}

func (s *supervisor) handle(e event) error {
	p := e.from
	if r := e.report; r != nil {
		p.tally, p.heardAt = r.Tally, time.Now()
		if r.Usage != nil {
			p.usage = r.Usage
		}
		if r.Ready != nil {
			p.contact = r.Ready
			s.publish()
		}
		return nil
	}
	p.exited = true
	s.past.add(p.tally)
	s.running = slices.DeleteFunc(s.running, func(other *process) bool { return other == p })
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if p.killed && status.Signal() == syscall.SIGKILL || p.leaving && e.exit == nil {
		return nil
	}
	return fmt.Errorf("%v failed: %v", p, p.cmd.ProcessState)
}

// dump ends members in turn with SIGQUIT, on which Go prints every goroutine.
func (s *supervisor) dump(members ...*process) {
	for _, p := range members {
		p.signal(syscall.SIGQUIT)
		for limit := time.Now().Add(5 * time.Second); !p.exited && time.Now().Before(limit); {
			select {
			case e := <-s.events:
				_ = s.handle(e) // the run has failed already
			case <-s.ticker.C:
			}
		}
	}
}

func (s *supervisor) stop() {
	s.ticker.Stop()
	for len(s.running) > 0 {
		for _, p := range s.running {
			p.kill()
		}
		_ = s.handle(<-s.events) // the verdict is in
	}
}
