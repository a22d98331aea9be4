package descriptor

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func inheritable(t *testing.T, fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	require.NoError(t, err)
	return flags&unix.FD_CLOEXEC == 0
}

// The two ends of a socket pair need not have neighbouring numbers or inodes: another
// thread can come between them, and each CPU numbers inodes from a range of its own.
func TestTheCensusFindsTheOtherEndOfASocketPairAndNotItsNeighbour(t *testing.T) {
	opened := func(fd int, err error) int {
		require.NoError(t, err)
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
	socket := func() int { return opened(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)) }
	listener, watched, applications := socket(), socket(), socket()
	path := &unix.SockaddrUnix{Name: "@weft-test-" + rand.Text()}
	require.NoError(t, unix.Bind(listener, path))
	require.NoError(t, unix.Listen(listener, 2))
	require.NoError(t, unix.Connect(watched, path))
	require.NoError(t, unix.Connect(applications, path))
	fd, _, err := unix.Accept(listener)
	otherEnd := opened(fd, err)
	set := opened(unix.EpollCreate1(0))
	require.NoError(t, unix.EpollCtl(set, unix.EPOLL_CTL_ADD, watched, &unix.EpollEvent{Events: unix.EPOLLIN}))

	_, err = new(Census).Take([]FD{FD(set)})
	require.NoError(t, err)

	require.False(t, inheritable(t, watched))
	require.False(t, inheritable(t, otherEnd))
	require.True(t, inheritable(t, applications))
}
