//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// process is the supervisor's view of a member. Only the supervisor's goroutine uses it.
type process struct {
	id      memberID
	cmd     *exec.Cmd
	input   io.WriteCloser
	contact *contact // nil until it is ready
	tally   tally
	usage   *usage
	heardAt time.Time

	resumeAt time.Time // zero unless it is suspended
	killed   bool
	leaving  bool
	exited   bool
}

// event is a member's report or, if that is nil, its exit.
type event struct {
	from   *process
	report *report
	exit   error
}

// startProcess must be called from a thread that lasts as long as the program:
// the kernel kills the member when that thread ends.
func startProcess(e enrolment, events chan<- event) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{id: e.ID, cmd: exec.Command(self), heardAt: time.Now()}
	p.cmd.Env = append(os.Environ(), memberVariable+"=1")
	p.cmd.Stderr = os.Stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for reports := json.NewDecoder(output); ; {
			r := new(report)
			if reports.Decode(r) != nil {
				break
			}
			events <- event{from: p, report: r}
		}
		events <- event{from: p, exit: p.cmd.Wait()}
	}()
	return p, json.NewEncoder(p.input).Encode(e)
}

func (p *process) String() string { return fmt.Sprintf("member %d", p.id) }

// tell and signal fail only if the member has ended, which its exit reports.

func (p *process) tell(o order) { _ = json.NewEncoder(p.input).Encode(o) }

func (p *process) signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

func (p *process) suspended() bool { return !p.resumeAt.IsZero() }

func (p *process) suspend(d time.Duration) {
	p.signal(syscall.SIGSTOP)
	p.resumeAt = time.Now().Add(d)
}

func (p *process) resume() {
	p.signal(syscall.SIGCONT)
	p.resumeAt, p.heardAt = time.Time{}, time.Now()
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	p.killed = true
}

// dismiss has the member shut its node down and exit.
func (p *process) dismiss() {
	_ = p.input.Close()
	p.leaving = true
}
