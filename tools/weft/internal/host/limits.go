package host

import (
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// capIPCLock is the capability that lifts the locked-memory limit.
const capIPCLock = 1 << 14

// LockedMemory returns how many bytes this process may pin, if there is a limit.
func (h Host) LockedMemory() (limit uint64, limited bool) {
	var r unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &r) != nil || r.Cur == unix.RLIM_INFINITY {
		return 0, false
	}
	return r.Cur, true
}

// MayExceedLockedMemory reports whether this process has CAP_IPC_LOCK where it
// counts, which is outside any user namespace.
func (h Host) MayExceedLockedMemory() bool {
	if ids := strings.Fields(attribute(h.Proc, "self/uid_map")); len(ids) > 0 && strings.Join(ids, " ") != "0 0 4294967295" {
		return false
	}
	for line := range strings.Lines(attribute(h.Proc, "self/status")) {
		if text, ok := strings.CutPrefix(line, "CapEff:"); ok {
			capabilities, _ := strconv.ParseUint(strings.TrimSpace(text), 16, 64)
			return capabilities&capIPCLock != 0
		}
	}
	return false
}

// SharedMemory returns the folder in which peers on shm meet. It fails if this user cannot make files there.
func (h Host) SharedMemory() (dir string, err error) {
	dir = filepath.Join(h.Dev, "shm")
	return dir, Usable(dir)
}
