package shm

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// An introduction follows the first byte of a hello or a welcome: the address and the value
// of the sender's beacon, and the name of its device.
const (
	nameSize         = len("weft-0123456789abcdef.link")
	introductionSize = 2*8 + nameSize
)

func (d *Device) introduce(first byte) []byte {
	message := make([]byte, 1+2*8)
	message[0] = first
	putWords(message[1:], d.beacon.address(), d.beacon.value)
	return append(message, d.name...)
}

// meet reads the peer's introduction, and finds out whether its memory can be reached.
func (l *link) meet(introduction []byte, life int) error {
	if len(introduction) < introductionSize || CheckName(introduction[2*8:introductionSize]) != nil {
		return errors.New("the peer is not a Weft node on shm")
	}
	if life < 0 {
		return errNoRoom()
	}
	if err := memfd.MapOver(l.shared.data[:lifeSize], life); err != nil {
		return err
	}
	pid, err := peerOf(l.socket)
	l.path, l.process = pathOf(introduction[2*8:introductionSize]), findProcess(pid, word(introduction, 0), word(introduction, 1))
	return err
}

func (d *Device) newLink(socket int, state state) (*link, error) {
	if err := d.watch(socket); err != nil {
		_ = unix.Close(socket)
		return nil, fmt.Errorf("watch a socket: %w", err)
	}
	l := &link{device: d, socket: socket, state: state}
	d.links[socket] = l
	return l, nil
}

// OpenLink implements device.Device.
func (d *Device) OpenLink(name wire.Name, hello []byte) (device.Link, error) {
	socket, err := newSocket(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	if err = unix.Connect(socket, &unix.SockaddrUnix{Name: pathOf(name)}); err == nil {
		_, err = peerOf(socket)
	}
	if err != nil {
		_ = unix.Close(socket)
		return nil, fmt.Errorf("connect to %s: %w", pathOf(name), err)
	}
	l, err := d.newLink(socket, calling)
	if err != nil {
		return nil, err
	}
	shared, file, err := createSegment()
	if err == nil {
		l.attach(shared, 0)
		if err = send(socket, []byte{memoryMessage}, file); err == nil {
			err = send(socket, append(d.introduce(helloMessage), hello...), d.life.file)
		}
		// A peer that has hung up already has left its reason, which the socket's next event brings.
		if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
			err = nil
		}
		_ = unix.Close(file)
	}
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("share memory with the peer: %w", descriptor.Explain(err))
	}
	return l, nil
}

func (d *Device) acceptCallers() {
	for range device.MaxBatch {
		socket, _, err := unix.Accept4(d.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if descriptor.Exhausted(err) && d.turnAway(err) {
			continue
		} else if err != nil {
			return
		}
		if l, err := d.newLink(socket, called); err == nil {
			l.readSocket()
		}
	}
}

// turnAway refuses one caller for want of a descriptor, and reports whether there was one.
func (d *Device) turnAway(cause error) bool {
	d.reserve.Spend()
	defer d.reserve.Fill()
	socket, _, err := unix.Accept4(d.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err == nil {
		refuse(socket, descriptor.Explain(cause))
		_ = unix.Close(socket)
	}
	return err == nil
}

// readSocket acts on what the socket holds.
func (l *link) readSocket() {
	for range 1024 {
		if l.state >= hungUp {
			return
		}
		message, file, err := l.device.mailbox.receive(l.socket)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return
		case errors.Is(err, unix.ECONNRESET): // reported once, ahead of what the peer sent last
		case err != nil:
			l.fail(err)
		case len(message) == 0:
			l.hangUp()
		default:
			if err = l.receiveMessage(message[0], message[1:], file); err != nil {
				l.fail(err)
			}
		}
		if file >= 0 {
			_ = unix.Close(file)
		}
	}
}

func (l *link) receiveMessage(first byte, body []byte, file int) error {
	switch {
	case first == bellMessage && l.state == up:
		l.wake()
	case first == fileMessage && l.state == up && len(body) == fileMessageSize-1:
		l.receiveFile(body, file)
	case first == memoryMessage && l.state == called && l.shared == nil:
		return l.receiveMemory(file)
	case first == helloMessage && l.state == called && l.shared != nil:
		return l.receiveHello(body, file)
	case first == welcomeMessage && l.state == calling:
		if err := l.meet(body, file); err != nil {
			return err
		}
		l.connected()
	case first == refusalMessage:
		return fmt.Errorf("the peer refused the link: %q", body)
	default:
		return errors.New("the peer sent nonsense on the link's socket")
	}
	return nil
}

// errNoRoom explains a message that came without its file: the kernel drops one that there is no room for.
func errNoRoom() error { return descriptor.Explain(unix.EMFILE) }

func (l *link) receiveMemory(file int) error {
	if file < 0 {
		return errNoRoom()
	}
	shared, err := mapSegment(file)
	if err == nil {
		l.attach(shared, 1)
	}
	return err
}

func (l *link) receiveHello(body []byte, file int) error {
	if err := l.meet(body, file); err != nil {
		return err
	}
	l.state = offered
	*l.device.events.Push() = device.Event{Request: &request{l, slices.Clone(body[introductionSize:])}}
	return nil
}

func (l *link) connected() {
	l.state = up
	l.wake()
	*l.device.events.Push() = device.Event{Link: l}
}

// request is a link that the engine has yet to accept.
type request struct {
	link  *link
	hello []byte
}

func (r *request) Hello() []byte { return r.hello }

func (r *request) Accept() (device.Link, error) {
	l := r.link
	if l.state != offered {
		return nil, errGone
	}
	if err := send(l.socket, l.device.introduce(welcomeMessage), l.device.life.file); err != nil {
		l.Close()
		return nil, fmt.Errorf("%w: %w", errGone, err)
	}
	l.connected()
	return l, nil
}

func (r *request) Reject() { r.link.fail(errors.New("it expects no such link")) }
