// Package descriptor looks after the file descriptors that libfabric opens and
// does not show: it finds them, keeps them from child processes, reads the kernel's
// counters on them, and deals with a process that has none left.
//
// It changes only a descriptor that is known to be the provider's, and never closes one.
package descriptor

import (
	"net/netip"
	"syscall"
	"time"
)

// FD is a file descriptor.
type FD int

// Of calls f with the descriptor of one of Go's own sockets, unless that is closed.
func Of(socket syscall.Conn, f func(FD)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(FD(fd)) })
	}
}

// Socket is a TCP socket of the provider's. The zero value is none.
type Socket struct {
	fd FD
	// Remote is not valid for a listener. Neither address has a zone.
	Local, Remote netip.AddrPort
}

// Valid reports whether s is a socket.
func (s Socket) Valid() bool { return s.Local.IsValid() }

// Traffic is what the kernel has seen on a connection.
type Traffic struct {
	// Moved counts the bytes received, and those sent that were acknowledged.
	Moved uint64
	// SinceData and SinceAck are the times since a byte, and since an acknowledgement, arrived.
	SinceData, SinceAck time.Duration
}
