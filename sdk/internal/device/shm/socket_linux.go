package shm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Scope is equal in the processes that can meet. It fails if this one cannot meet any.
func Scope() (string, error) {
	var stat unix.Stat_t
	if err := errors.Join(unix.Stat(Folder, &stat), unix.Access(Folder, unix.W_OK)); err != nil {
		return "", fmt.Errorf("peers meet in %s, which must be a folder that this user can write to: %w", Folder, err)
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("tell this host from others: %w", descriptor.Explain(err))
	}
	// Both sides print it when they have no provider in common, whatever their release.
	return fmt.Sprintf("host %.13s, %s %x:%x, user %d; upgrade a peer that has shm/rdm instead", boot, Folder, stat.Dev, stat.Ino, os.Geteuid()), nil
}

func newSocket(kind int) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, descriptor.Explain(err)
}

// listen makes a socket that only this user can connect to.
func listen(path string) (int, error) {
	fd, err := newSocket(unix.SOCK_SEQPACKET)
	if err != nil {
		return -1, err
	}
	if err = unix.Fchmod(fd, 0o600); err == nil {
		err = unix.Bind(fd, &unix.SockaddrUnix{Name: path})
	}
	if err == nil {
		err = unix.Listen(fd, 1<<16)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("make a socket in %s: %w", Folder, err)
	}
	return fd, nil
}

// ListenForContacts makes the socket at a device's ContactPath, which only this user can connect to.
func ListenForContacts(name wire.Name) (net.Listener, error) {
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }) // it is open
		return err
	}}
	socket, err := private.Listen(context.Background(), "unix", ContactPath(name))
	return socket, descriptor.Explain(err)
}

// peerOf returns the id of the process at the other end, or 0 if this one's namespace has none for it.
func peerOf(socket int) (pid int, err error) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	if int(peer.Uid) != os.Geteuid() {
		return 0, fmt.Errorf("shm is for the processes of one user, and these are of users %d and %d", os.Geteuid(), peer.Uid)
	}
	return int(peer.Pid), nil
}

// removeIfDead removes a socket that no process holds, and its contact, and reports whether it is gone.
// A socket of the wrong type finds that out and wakes nobody.
func removeIfDead(path string) bool {
	fd, err := newSocket(unix.SOCK_DGRAM)
	if err != nil {
		return false
	}
	err = unix.Connect(fd, &unix.SockaddrUnix{Name: path})
	if _ = unix.Close(fd); !errors.Is(err, unix.ECONNREFUSED) {
		return errors.Is(err, unix.ENOENT)
	}
	_, _ = os.Remove(path+contactSuffix), os.Remove(path) // another may have been quicker
	return true
}

// sweepAge spares a socket that is being bound.
const sweepAge = time.Minute

// sweep removes the sockets of nodes that were killed.
func sweep() {
	entries, _ := os.ReadDir(Folder)
	for _, entry := range entries {
		if entry.Type() != os.ModeSocket || !socketForm.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > sweepAge {
			removeIfDead(filepath.Join(Folder, entry.Name()))
		}
	}
}

// The first byte of a message on a link's socket says what it is.
const (
	// bellMessage wakes its receiver.
	bellMessage = 'b'
	// memoryMessage brings the link's memory, and is the caller's first.
	memoryMessage = 'm'
	// helloMessage brings the caller's life. It has the caller's introduction, and then the engine's bytes.
	helloMessage = 'h'
	// welcomeMessage has the other side's life and introduction.
	welcomeMessage = 'w'
	// refusalMessage has the reason in words.
	refusalMessage = 'r'
	// fileMessage brings a region. It has the file's id, its size, and whether it is writable.
	fileMessage = 'f'

	maxSocketMessage = 512
)

var bell = []byte{bellMessage}

// send never waits. file is -1 for none.
func send(socket int, message []byte, file int) error {
	var rights []byte
	if file >= 0 {
		rights = unix.UnixRights(file)
	}
	return unix.Sendmsg(socket, message, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// refuse tells the other side why, if it still listens.
func refuse(socket int, reason error) {
	_ = send(socket, fmt.Appendf(nil, "%c%.400s", refusalMessage, reason), -1)
}

// mailbox is where messages are received, with no allocation.
type mailbox struct {
	header  unix.Msghdr
	part    unix.Iovec
	message [maxSocketMessage]byte
	// rights has room for one descriptor. The kernel closes any others.
	rights struct {
		unix.Cmsghdr
		file int32
	}
}

// receive returns the next message, which is empty if the other side has hung up, and the file that came with it or -1.
func (m *mailbox) receive(socket int) (message []byte, file int, err error) {
	m.part, m.rights.Cmsghdr = unix.Iovec{Base: &m.message[0], Len: maxSocketMessage}, unix.Cmsghdr{}
	m.header = unix.Msghdr{Iov: &m.part, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&m.rights)), Controllen: uint64(unix.CmsgLen(4))}
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(socket), uintptr(unsafe.Pointer(&m.header)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if errno != 0 {
		return nil, -1, errno
	}
	if file = -1; m.rights.Type == unix.SCM_RIGHTS && m.rights.Len == uint64(unix.CmsgLen(4)) {
		file = int(m.rights.file)
	}
	return m.message[:n], file, nil
}
