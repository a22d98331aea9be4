package descriptor

import (
	"bytes"
	"crypto/rand"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Census keeps track of a provider's descriptors. libfabric watches each of them in
// an epoll set that hangs from the wait descriptors of its queues, and /proc lists
// the members of a set. So one that is found this way is not the application's.
// The zero value is ready, and it does no locking.
type Census struct {
	members map[member]finding
}

// member is a descriptor in an epoll set. The inode tells it from a later one with its number.
type member struct {
	fd    FD
	inode uint64
}

type finding struct {
	isSocket bool
	socket   Socket
}

// Take keeps all that hangs from the wait descriptors from child processes, and
// returns the TCP sockets among them. It fails if /proc cannot be read.
func (c *Census) Take(waits []FD) (sockets []Socket, err error) {
	found := make(map[member]finding, len(c.members))
	var signals []FD
	for _, fd := range waits {
		unix.CloseOnExec(int(fd))
	}
	for sets := append([]FD(nil), waits...); len(sets) > 0; sets = sets[1:] {
		members, err := membersOf(sets[0])
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			if _, again := found[m]; again {
				continue
			}
			f, known := c.members[m]
			if !known {
				var stat unix.Stat_t
				if unix.Fstat(int(m.fd), &stat) != nil || stat.Ino != m.inode {
					continue
				}
				unix.CloseOnExec(int(m.fd))
				f = finding{isSocket: stat.Mode&unix.S_IFMT == unix.S_IFSOCK, socket: SocketAt(m.fd)}
				if f.isSocket && !f.socket.Valid() {
					signals = append(signals, m.fd)
				}
			}
			if found[m] = f; f.socket.Valid() {
				sockets = append(sockets, f.socket)
			} else if !f.isSocket {
				sets = append(sets, m.fd)
			}
		}
	}
	c.members = found
	return sockets, confineOtherEnds(signals)
}

// membersOf lists an epoll set. Any other descriptor has no members.
func membersOf(set FD) ([]member, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(int(set)))
	return parseMembers(info), err
}

// parseMembers reads lines such as "tfd: 8 events: 19 data: 5 pos:0 ino:23d42 sdev:9".
func parseMembers(info []byte) (members []member) {
	for line := range bytes.Lines(info) {
		rest, isMember := bytes.CutPrefix(line, []byte("tfd:"))
		if !isMember {
			continue
		}
		number, rest, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
		_, rest, _ = bytes.Cut(rest, []byte("ino:"))
		hex, _, _ := bytes.Cut(rest, []byte(" "))
		fd, fdErr := strconv.Atoi(string(number))
		if inode, inodeErr := strconv.ParseUint(string(hex), 16, 64); fdErr == nil && inodeErr == nil {
			members = append(members, member{FD(fd), inode})
		}
	}
	return members
}

// confineOtherEnds is for the socket pairs with which libfabric wakes itself. Only
// the end that it reads is in a set. Once that has a name, the other end is the one
// socket whose peer has that name. Nothing can connect to it, since it does not listen.
func confineOtherEnds(ends []FD) error {
	names := make(map[string]bool, len(ends))
	for _, fd := range ends {
		if name := "@weft-" + rand.Text(); unix.Bind(int(fd), &unix.SockaddrUnix{Name: name}) == nil {
			names[name] = true
		}
	}
	if len(names) == 0 {
		return nil
	}
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name()) // the kernel lists numbers only
		peer, _ := unix.Getpeername(fd)     // most descriptors have none
		if peer, ok := peer.(*unix.SockaddrUnix); ok && names[peer.Name] {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
