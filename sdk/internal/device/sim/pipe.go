package sim

import (
	"bytes"
	"io"
	"net"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// pipe is one end of a TCP connection over a device's cable. As a kernel would, it
// takes bytes in whether or not its process runs. It has no deadlines, and writing never waits.
type pipe struct {
	device  *Device
	other   *pipe
	unread  bytes.Buffer
	readErr error // once nothing is unread
	changed sched.Event
	pending []func() // on their way to the other end
}

// Pipe returns a connection for a handshake between two devices' processes.
func (d *Device) Pipe(other *Device) (near, far net.Conn) {
	a, b := &pipe{device: d}, &pipe{device: other}
	a.other, b.other = b, a
	d.pipes, other.pipes = append(d.pipes, a), append(other.pipes, b)
	return a, b
}

// send has land called at the other end, behind all that was sent before.
func (p *pipe) send(land func()) {
	from, to := p.device, p.other.device
	if from.state == unplugged {
		return
	}
	w := from.network.world
	p.pending = append(p.pending, land)
	var arrive func()
	arrive = func() {
		if cut := max(from.cutUntil, to.cutUntil); cut > w.now {
			w.After(cut-w.now, arrive)
			return
		}
		next := p.pending[0]
		if p.pending = p.pending[1:]; to.state != unplugged && p.other.readErr == nil {
			next()
			p.other.changed.Fire()
		}
	}
	w.After(from.Latency+w.UpTo(from.Jitter), arrive)
}

func (p *pipe) Read(data []byte) (int, error) {
	for p.unread.Len() == 0 {
		if p.readErr != nil {
			return 0, p.readErr
		}
		p.device.network.world.block(wait{parked: true, wake: p.changed.Next(), deadline: forever})
	}
	return p.unread.Read(data)
}

func (p *pipe) Write(data []byte) (int, error) {
	data = bytes.Clone(data)
	p.send(func() { p.other.unread.Write(data) })
	return len(data), nil
}

func (p *pipe) CloseWrite() error {
	p.send(func() { p.other.readErr = io.EOF })
	return nil
}

func (p *pipe) Close() error {
	p.unread.Reset()
	p.readErr = net.ErrClosed
	p.changed.Fire()
	return p.CloseWrite()
}

// pipeAddr is a process's name.
type pipeAddr string

func (pipeAddr) Network() string  { return "sim" }
func (a pipeAddr) String() string { return string(a) }

func (p *pipe) LocalAddr() net.Addr            { return pipeAddr(p.device.process.Name) }
func (p *pipe) RemoteAddr() net.Addr           { return p.other.LocalAddr() }
func (*pipe) SetDeadline(time.Time) error      { return nil }
func (*pipe) SetReadDeadline(time.Time) error  { return nil }
func (*pipe) SetWriteDeadline(time.Time) error { return nil }
