//go:build linux

package faults

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/weft-fabric/weft/sdk"
)

// logbook keeps a node's whole log. Unlike slog's own handlers it escapes
// nothing, so that it shows what the SDK has left unquoted.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) option() sdk.Option { return sdk.WithLogger(slog.New(l)) }

func (l *logbook) Enabled(context.Context, slog.Level) bool { return true }

func (l *logbook) WithGroup(string) slog.Handler { return l }

func (l *logbook) WithAttrs(attrs []slog.Attr) slog.Handler {
	var r slog.Record
	r.AddAttrs(attrs...)
	_ = l.Handle(context.Background(), r)
	return l
}

func (l *logbook) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	for attr := range r.Attrs {
		line += fmt.Sprintf(" %s=%v", attr.Key, attr.Value.Resolve())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.WriteString(line + "\n")
	return nil
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// await waits until words have been logged count times.
func (l *logbook) await(t testing.TB, words string, count int) {
	t.Helper()
	eventually(t, func() error {
		if text := l.String(); strings.Count(text, words) < count {
			return fmt.Errorf("%q is not logged %d times; the log ends:\n%s", words, count, text[max(0, len(text)-2000):])
		}
		return nil
	})
}
