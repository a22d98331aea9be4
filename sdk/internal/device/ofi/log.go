package ofi

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/weft-fabric/weft/sys"
)

// CaptureLog routes libfabric's log to DrainLog, at the level that FI_LOG_LEVEL
// names. If something else in the process has the hook, the log stays there.
func CaptureLog() {
	level, ok := map[string]sys.LogLevel{
		"trace": sys.FI_LOG_TRACE, "info": sys.FI_LOG_INFO, "debug": sys.FI_LOG_DEBUG,
	}[strings.ToLower(os.Getenv("FI_LOG_LEVEL"))]
	if !ok {
		level = sys.FI_LOG_WARN
	}
	if LoadLibrary() == nil {
		_ = sys.CaptureLog(level)
	}
}

// DrainLog passes on what libfabric has logged, all at the debug level: even its
// warnings are mostly of what the SDK expects, such as a provider that does not fit.
func DrainLog(ctx context.Context, logger *slog.Logger) {
	lost := sys.DrainLog(func(r sys.LogRecord) {
		logger.DebugContext(ctx, "libfabric", "severity", r.Level, "provider", r.Provider, "function", r.Function, "text", strings.TrimSpace(r.Message))
	})
	if lost > 0 {
		logger.DebugContext(ctx, "libfabric logged faster than it was read", "lost", lost)
	}
}
