package sys

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/weft-fabric/weft/sys/internal/logring"
)

// LogRecord is one line of libfabric's log.
type LogRecord struct {
	Time      time.Time
	Level     LogLevel
	Subsystem LogSubsys
	Provider  string
	Function  string // the C function that wrote it
	Line      int
	Message   string
}

// CaptureLog loads libfabric and sends its log, up to the given level, to a ring in
// C's memory instead of standard error. [DrainLog] empties the ring. The level takes
// the place of FI_LOG_LEVEL, and a later call changes it. The hook is the process's
// only one and stays for good; FI_EALREADY means that something else has it.
func CaptureLog(level LogLevel) error {
	if err := Load(); err != nil {
		return err
	}
	logring.SetLevel(int(level))
	return importLog()
}

var importLog = sync.OnceValue(func() error {
	enabled, log, err := logring.Start(unsafe.Offsetof(Provider{}.Name), FI_LOG_PROV_FILTERED)
	if err == nil {
		// libfabric may keep both, so they are never freed.
		hook := New[FidLogging]()
		hook.Ops = New[OpsLog]()
		hook.Ops.Enabled, hook.Ops.Log = Func(enabled), Func(log)
		err = ImportLog(APIVersion(), 0, hook)
	}
	if err != nil {
		return fmt.Errorf("capture libfabric's log: %w", err)
	}
	return nil
})

// DrainLog calls f with each record in the ring, oldest first, and returns how many
// were lost to a full ring since the last call. Of concurrent calls, one gets each record.
func DrainLog(f func(LogRecord)) (lost int) {
	// Bounded, in case f itself makes libfabric log.
	for range logring.Capacity {
		r, ok := logring.Take()
		if !ok {
			break
		}
		f(LogRecord{r.Time, LogLevel(r.Level), LogSubsys(r.Subsystem), r.Provider, r.Function, r.Line, strings.TrimRight(r.Message, "\n")})
	}
	return logring.Lost()
}

// WaitLog returns nil once the ring holds a record, or ctx's error. It uses no CPU meanwhile.
func WaitLog(ctx context.Context) error { return logring.Wait(ctx) }
