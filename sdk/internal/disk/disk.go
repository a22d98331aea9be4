// Package disk holds the steps by which package folder makes a
// file appear whole or not at all: a draft beside the real name is written, synced
// and renamed. A flush makes a mapped file's name durable in the same way.
// It touches only the files that it is given.
package disk

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A draft holds its file's bytes at their own offsets, and nothing else. The
// number is the version of that layout.
const draftPrefix, draftSuffix = ".weft-1-", ".part"

// DraftName returns the name of the draft for a file called name. It is always
// the same, so that a later run finds what a killed one left.
func DraftName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return draftPrefix + hex.EncodeToString(sum[:16]) + draftSuffix
}

// IsDraft reports whether name is a draft's.
func IsDraft(name string) bool {
	return strings.HasPrefix(name, draftPrefix) && strings.HasSuffix(name, draftSuffix)
}

// ErrChanged means that a file was written to while it was being read.
var ErrChanged = errors.New("changed while it was being sent")

// Taken locks file until it is closed, unless another open file has the lock,
// and reports that. Where the file system has no locks, nothing is ever taken.
func Taken(file *os.File) bool {
	return errors.Is(control(file, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) }), unix.EWOULDBLOCK)
}

// Inherit gives a draft the owner, permissions, ACL and extended attributes of
// the old file at path, as far as this user and this file system allow. What
// fails leaves the draft more private.
func Inherit(draft *os.File, path string, old fs.FileInfo) {
	mode := old.Mode().Perm()
	if !copyAttributes(draft, path) {
		mode &^= 0o077 // These bits mean something else without the ACL.
	}
	if ids, ok := old.Sys().(*syscall.Stat_t); ok && draft.Chown(-1, int(ids.Gid)) == nil {
		_ = draft.Chown(int(ids.Uid), -1)
	} else {
		mode &^= 0o070 &^ (mode << 3) // Another group gets no more than everyone.
	}
	_ = draft.Chmod(mode)
}

// SyncDir makes the names in an open folder durable.
func SyncDir(dir *os.File) error {
	// Some network file systems cannot, and have no need to.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// SyncPath is SyncDir for the folder at path. A drop box can be written but not opened,
// so then its whole file system is synced, through member, which is something in it.
func SyncPath(path, member string) error {
	sync := SyncDir
	opened, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		sync = syncAround
		if opened, err = os.Open(member); errors.Is(err, fs.ErrPermission) {
			opened, err = os.OpenFile(member, os.O_WRONLY, 0)
		}
	}
	if err != nil {
		return err
	}
	defer opened.Close()
	return sync(opened)
}

// Device identifies a file system.
type Device uint64

// Stamp tells the versions of a file apart. Unlike the modification time, no
// program can set it back.
type Stamp struct {
	Device                  Device
	inode                   uint64
	size, modified, changed int64
}

// StampOf returns the stamp of a file that package os has described.
func StampOf(info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return Stamp{Device(stat.Dev), stat.Ino, info.Size(), info.ModTime().UnixNano(), changeTime(info)}
}

// SettledBy reports whether any write after t must change the stamp. One in the
// same tick of the file system's clock as the last would not.
func (s Stamp) SettledBy(t time.Time) bool {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return s.changed < t.Add(-tick).UnixNano()
}

// control calls f with file's descriptor, which a concurrent Close leaves valid.
func control(file *os.File, f func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
