package descriptor

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

func placeholder() (int, error) { return unix.Eventfd(0, unix.EFD_CLOEXEC) }

// Next returns the number that the process's next descriptor gets, unless another
// thread is quicker. If it has none left, the error names the limit.
func Next() (FD, error) {
	fd, err := placeholder()
	if err != nil {
		return -1, Explain(err)
	}
	return FD(fd), unix.Close(fd)
}

// Need fails, and names the limit, unless count more descriptors can be opened.
// libfabric reports a shortage as some other fault, and may crash on it.
func Need(count int) error {
	for range count {
		fd, err := placeholder()
		if err != nil {
			return Explain(err)
		}
		defer func() { _ = unix.Close(fd) }()
	}
	return nil
}

// Exhausted reports whether err says that no descriptor is left.
func Exhausted(err error) bool { return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) }

// Explain names the limit, if err is about one.
func Explain(err error) error {
	var limit unix.Rlimit
	switch {
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w: the host is out of file descriptors; raise fs.file-max", err)
	case errors.Is(err, unix.EMFILE) && unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil:
		return fmt.Errorf("%w: the limit on file descriptors is %d, and a peer on tcp takes two; "+
			"raise it with `ulimit -n`, LimitNOFILE (systemd) or --ulimit nofile (Docker)", err, limit.Cur)
	}
	return err
}

// Reserve is a descriptor kept back for turning connections away when there is no
// other: left waiting, they would keep their listener readable, and its poller awake.
// It is safe for concurrent use, and the zero value is empty.
type Reserve struct {
	mu           sync.Mutex
	fd           int
	held, closed bool
}

// Fill takes a descriptor, unless the reserve has one.
func (r *Reserve) Fill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.held && !r.closed {
		fd, err := placeholder()
		r.fd, r.held = fd, err == nil
	}
}

// Spend frees the descriptor. Fill the reserve again once its successor is closed.
func (r *Reserve) Spend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held {
		r.held = false
		_ = unix.Close(r.fd)
	}
}

// Close frees the descriptor for good.
func (r *Reserve) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.Spend()
}

// Shed closes the connections that wait on a listener, and reports whether none is left.
func (r *Reserve) Shed(listener Socket) bool {
	r.Spend()
	defer r.Fill()
	for range 1024 {
		fd, _, err := unix.Accept4(int(listener.fd), unix.SOCK_CLOEXEC)
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		_ = unix.Close(fd)
	}
	return false
}
