package disk

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Reserve claims the disk space up front, so that a file that will not fit
// fails at once. On a file system that cannot, a write finds out later.
func Reserve(file *os.File, size int64) error {
	return control(file, func(fd int) error {
		if size <= 0 || unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, 1) != nil {
			return nil
		}
		// An attempt that is bound to fail would fill the disk for everyone while it ran.
		var (
			disk unix.Statfs_t
			held unix.Stat_t
		)
		if unix.Fstatfs(fd, &disk) == nil && unix.Fstat(fd, &held) == nil && disk.Blocks > 0 &&
			disk.Bfree*uint64(disk.Bsize)+uint64(held.Blocks)*512 < uint64(size) {
			return unix.ENOSPC
		}
		if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, size); !errors.Is(err, unix.EINTR) {
			return err
		}
		return nil
	})
}

// writebackStep is how much is written before the disk is told to start on it.
const writebackStep = 1 << 20

// WriteBehind is WriteAt for a large file. The disk starts on the bytes at once,
// which leaves the final sync little to do. From Linux 6.14 on, their pages are
// then used again, in place of evicting what other programs have cached.
func WriteBehind(file *os.File, p []byte, offset int64) error {
	return control(file, func(fd int) error {
		n, _ := unix.Pwritev2(fd, [][]byte{p}, offset, unix.RWF_DONTCACHE)
		if n = max(n, 0); n == len(p) {
			return nil
		}
		if _, err := file.WriteAt(p[n:], offset+int64(n)); err != nil {
			return err
		}
		if from, to := offset&^(writebackStep-1), (offset+int64(len(p)))&^(writebackStep-1); from < to {
			_ = unix.SyncFileRange(fd, from, to-from, unix.SYNC_FILE_RANGE_WRITE) // Any fault shows in the final sync.
		}
		return nil
	})
}

// SyncFileSystem syncs all of the file system that holds file. It fails with
// errors.ErrUnsupported where that would not be as good as a sync of each file, as on FUSE.
func SyncFileSystem(file *os.File) error {
	return control(file, func(fd int) error {
		var disk unix.Statfs_t
		if err := unix.Fstatfs(fd, &disk); err != nil {
			return err
		}
		switch uint32(disk.Type) {
		case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
			return unix.Syncfs(fd)
		}
		return errors.ErrUnsupported
	})
}

// syncAround syncs the file system that holds file, as well as that can. Unlike SyncAll, it reports a failure.
func syncAround(file *os.File) error { return control(file, unix.Syncfs) }

// copyAttributes reports whether the draft has come to have the same ACL as path.
func copyAttributes(draft *os.File, path string) bool {
	const most = 64 << 10 // The kernel's limit, on the list and on a value.
	return nil == control(draft, func(fd int) error {
		_ = unix.Fremovexattr(fd, "system.posix_acl_access") // The folder's default, if it has one.
		buf := make([]byte, most)
		n, err := unix.Listxattr(path, buf)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil
		} else if err != nil {
			return err
		}
		for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
			switch name {
			case "", "security.capability", "security.ima", "security.evm": // These vouch for the old bytes.
				continue
			}
			if n, err = unix.Getxattr(path, name, buf); err == nil {
				err = unix.Fsetxattr(fd, name, buf[:n], 0)
			}
			if err != nil && strings.HasPrefix(name, "system.") {
				return err
			}
		}
		return nil
	})
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// SyncAll syncs every file system, for want of the right to open a file.
func SyncAll() { unix.Sync() }
