package ofi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const shmFolder = "/dev/shm"

// presence makes up for two things that shm lacks. A lock on the endpoint's
// file, which the kernel drops when the process dies, shows that it lives. A
// datagram socket lets senders wake it.
type presence struct {
	lock     *os.File
	doorbell int
}

type bell = *unix.SockaddrUnix

func bellOf(name wire.Name) bell { return &unix.SockaddrUnix{Name: "@" + fileOf(name)} }

func announce(name wire.Name) (*presence, error) {
	lock, err := os.Open(filepath.Join(shmFolder, fileOf(name)))
	if err != nil {
		return nil, err
	}
	p := &presence{lock: lock, doorbell: -1}
	if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX); err == nil {
		p.doorbell, err = unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	}
	if err == nil {
		err = unix.Bind(p.doorbell, bellOf(name))
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("announce the shm endpoint: %w", err)
	}
	sweep()
	return p, nil
}

func (p *presence) close() {
	if p != nil {
		_ = unix.Close(p.doorbell)
		_ = os.Remove(p.lock.Name())
		_ = p.lock.Close()
	}
}

var ding = []byte{0}

// ring may fail, if the bell is full of rings already or its owner is gone.
func (p *presence) ring(b bell) { _ = unix.Sendto(p.doorbell, ding, unix.MSG_DONTWAIT, b) }

// present reports whether an endpoint that was announced still exists.
func present(name wire.Name) bool { return keepIfLocked(filepath.Join(shmFolder, fileOf(name))) }

// keepIfLocked removes the file unless its owner holds the lock, and reports
// whether the owner may live.
func keepIfLocked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	defer f.Close()
	if unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil {
		return true
	}
	_ = os.Remove(path)
	return false
}

// sweepAge spares a file whose owner has made it and not yet locked it.
const sweepAge = time.Minute

// sweep removes the files of Weft nodes that were killed.
func sweep() {
	entries, _ := os.ReadDir(shmFolder)
	for _, entry := range entries {
		if !shmFile.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > sweepAge {
			keepIfLocked(filepath.Join(shmFolder, entry.Name()))
		}
	}
}

// HostID is equal in processes that can share memory through shm.
func HostID() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var stat unix.Stat_t
	_ = unix.Stat(shmFolder, &stat)
	// Cross-memory attach finds a peer by its process id, and a doorbell's name
	// belongs to a network namespace.
	pids, _ := os.Readlink("/proc/self/ns/pid")
	network, _ := os.Readlink("/proc/thread-self/ns/net")
	return fmt.Sprintf("host %.13s, %s %x, %s, %s, user %d", boot, shmFolder, stat.Dev, pids, network, os.Geteuid())
}
