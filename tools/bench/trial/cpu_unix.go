//go:build unix

package trial

import (
	"syscall"
	"time"
)

// cpuTime returns what all this process's threads have used, those of C libraries too.
func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // It fails only on a bad argument.
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
