package descriptor

import (
	"encoding/binary"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SocketAt describes fd. The result is not valid unless that is an IP socket.
func SocketAt(fd FD) Socket {
	var name [unix.SizeofSockaddrInet6]byte
	size := uint32(len(name))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&size)))
	s := Socket{fd: fd}
	if errno != 0 || size > uint32(len(name)) {
		return s
	}
	s.Local = parseSockaddr(name[:size])
	// Unlike getpeername, this answers while the socket is still connecting.
	_, _, errno = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERNAME,
		uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&size)), 0)
	if errno == 0 {
		s.Remote = parseSockaddr(name[:size])
	}
	return s
}

func parseSockaddr(name []byte) netip.AddrPort {
	if len(name) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}
	}
	switch family := binary.NativeEndian.Uint16(name); {
	case family == unix.AF_INET && len(name) == unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(name[4:])), binary.BigEndian.Uint16(name[2:]))
	case family == unix.AF_INET6 && len(name) == unix.SizeofSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(name[8:])), binary.BigEndian.Uint16(name[2:]))
	}
	return netip.AddrPort{}
}

// Confine keeps the socket from child processes.
func (s Socket) Confine() { unix.CloseOnExec(int(s.fd)) }

// Pending reports whether a connection waits to be accepted on a listener.
func (s Socket) Pending() bool { return s.Valid() && s.fd.Pending() }

// Pending is the same for a listener of any family.
func (fd FD) Pending() bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	ready, _ := unix.Poll(fds[:], 0)
	return ready > 0 && fds[0].Revents&unix.POLLIN != 0
}

// Shut ends the connection, so that the provider finds its end after the bytes that
// have come.
func (s Socket) Shut() {
	if s.Valid() && SocketAt(s.fd) == s {
		_ = unix.Shutdown(int(s.fd), unix.SHUT_RDWR) // it fails if the connection has ended already
	}
}

// Unread returns the bytes that have come and that the provider has not taken.
func (s Socket) Unread() int {
	bytes, _ := unix.IoctlGetInt(int(s.fd), unix.SIOCINQ) // a closed socket holds none
	return bytes
}

// Traffic returns the connection's counters, unless the provider has closed it.
// It may be called at any time.
func (s Socket) Traffic() (Traffic, bool) {
	if !s.Valid() {
		return Traffic{}, false
	}
	traffic, ok := TrafficAt(s.fd)
	return traffic, ok && SocketAt(s.fd) == s
}

// TrafficAt returns the counters of a TCP connection.
func TrafficAt(fd FD) (Traffic, bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return Traffic{}, false
	}
	return Traffic{
		Moved:     info.Bytes_received + info.Bytes_acked,
		SinceData: time.Duration(info.Last_data_recv) * time.Millisecond,
		SinceAck:  time.Duration(info.Last_ack_recv) * time.Millisecond,
	}, true
}

// MaxProbes is how many calls of Probe in a row may go unanswered. The kernel
// resets the connection soon after.
const MaxProbes = 120

// Probe has the kernel send one keep-alive on a connection that has been idle for a
// second. The answer shows in Traffic.SinceAck. Unlike data, a keep-alive that is
// lost does not make the connection back off.
func Probe(fd FD) {
	const mostProbes, longestInterval = 127, 32767
	for _, option := range [...][3]int{
		{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, mostProbes},
		{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, longestInterval},
		{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
		{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 1}, // setting it restarts the timer
	} {
		_ = unix.SetsockoptInt(int(fd), option[0], option[1], option[2]) // then no answer shows, as in an outage
	}
}
