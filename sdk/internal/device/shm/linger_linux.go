package shm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// A closed link lingers while anyone is inside one of its gates. A side ends its half of the socket
// only once its own goroutines are out, so the socket's end proves that the peer touches
// nothing any more, whether it has closed the link or died.

const maxLingerPause = 100 * time.Millisecond

// closeGates closes the gates of both sides, and lets the link go.
func (l *link) closeGates() {
	d := l.device
	d.mu.Lock()
	l.closeExports()
	l.closeImports()
	idle := l.copying.Load() == 0 && !l.peerWrites()
	d.mu.Unlock()
	if idle {
		l.release()
	} else {
		go l.linger()
	}
}

func (l *link) linger() {
	while(func() bool { return l.copying.Load() > 0 })
	_ = unix.Shutdown(l.socket, unix.SHUT_WR) // the peer may be gone
	while(l.Writing)
	l.release()
}

// awaitEmpty waits for this process's goroutines to leave some closed gates.
func awaitEmpty(gates []device.Gate) {
	for _, g := range gates {
		while(func() bool { return g.Close() != 0 })
	}
}

// while waits for a condition to end. Those who leave a gate tell nobody, so it has to look.
func while(holds func() bool) {
	for pause := 50 * time.Microsecond; holds(); pause = min(2*pause, maxLingerPause) {
		time.Sleep(pause)
	}
}

func (l *link) release() {
	l.device.mu.Lock()
	l.granted = nil
	died, viewed := l.path != "" && l.shared != nil && l.peerEnded() && l.in.closed.Load() == 0, l.viewed
	l.device.mu.Unlock()
	_ = unix.Close(l.socket)
	if l.shared != nil {
		l.shared.release(viewed)
	}
	if died && !removeIfDead(l.path) {
		time.AfterFunc(maxLingerPause, func() { removeIfDead(l.path) }) // a process's sockets close one by one
	}
}

// Writing implements device.Mapper.
func (l *link) Writing() bool {
	l.device.mu.Lock()
	defer l.device.mu.Unlock()
	return l.sealed && l.peerWrites()
}

// peerWrites needs Device.mu.
func (l *link) peerWrites() bool {
	for _, g := range l.granted {
		if g.gate.Word != nil && g.gate.Close().Writes() {
			return !l.peerEnded()
		}
	}
	return false
}

// peerEnded reports whether the peer has ended its half of the socket.
func (l *link) peerEnded() bool {
	socket := []unix.PollFd{{Fd: int32(l.socket), Events: unix.POLLRDHUP}}
	_, err := unix.Poll(socket, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(socket, 0)
	}
	return socket[0].Revents&(unix.POLLRDHUP|unix.POLLHUP) != 0
}
