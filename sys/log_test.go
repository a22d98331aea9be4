//go:build cgo && linux

package sys_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/logring"
	"github.com/weft-fabric/weft/tools/rig"
)

// logOneLine makes an initialised libfabric write one line at FI_LOG_INFO.
func logOneLine() { _ = sys.ParamGetSizeT(nil, "mr_cache_max_size", new(uint64)) }

func drained() (records []sys.LogRecord, lost int) {
	lost = sys.DrainLog(func(r sys.LogRecord) { records = append(records, r) })
	return records, lost
}

func captureLog(t *testing.T) {
	tcpEndpoint(t)
	require.NoError(t, sys.CaptureLog(sys.FI_LOG_INFO))
	t.Cleanup(func() { require.NoError(t, sys.CaptureLog(sys.FI_LOG_WARN)) })
	drained()
}

func TestLogRecordsArriveWholeAndOnlyUpToTheLevel(t *testing.T) {
	captureLog(t)
	before := time.Now().Round(0)
	logOneLine()
	records, lost := drained()
	require.Len(t, records, 1)
	assert.Zero(t, lost)
	r := records[0]
	assert.Equal(t, sys.LogRecord{
		Time: r.Time, Level: sys.FI_LOG_INFO, Subsystem: sys.FI_LOG_CORE, Provider: "core",
		Function: r.Function, Line: r.Line, Message: "variable mr_cache_max_size=<not set>",
	}, r)
	assert.Contains(t, r.Function, "fi_param_get")
	assert.Positive(t, r.Line)
	assert.WithinRange(t, r.Time, before, time.Now())

	require.NoError(t, sys.CaptureLog(sys.FI_LOG_WARN))
	logOneLine()
	records, _ = drained()
	assert.Empty(t, records)
}

func TestAFullLogCountsWhatItLoses(t *testing.T) {
	captureLog(t)
	for range logring.Capacity + 5 {
		logOneLine()
	}
	records, lost := drained()
	assert.Len(t, records, logring.Capacity)
	assert.Equal(t, 5, lost)
	_, lost = drained()
	assert.Zero(t, lost)
}

func TestWaitLogEndsWithARecordOrWithItsOwnContext(t *testing.T) {
	captureLog(t)
	patient, cancelPatient := context.WithTimeout(t.Context(), time.Minute)
	defer cancelPatient()
	woken := make(chan error, 1)
	go func() { woken <- sys.WaitLog(patient) }()

	hasty, cancelHasty := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancelHasty()
	require.ErrorIs(t, sys.WaitLog(hasty), context.DeadlineExceeded)
	require.Empty(t, woken)

	logOneLine()
	require.NoError(t, <-woken)
	require.NoError(t, sys.WaitLog(patient), "the record is still there")
}

func reportLog(p *rig.Parent) error {
	if err := sys.CaptureLog(sys.FI_LOG_INFO); err != nil {
		return err
	}
	e, err := openEndpoint("tcp")
	if err != nil {
		return err
	}
	records, _ := drained()
	p.Send("captured %t", len(records) > 0)
	return e.close()
}

func TestProcessThatCapturesTheLogWritesNothingToStandardError(t *testing.T) {
	library(t)
	child := rig.Start(t, "log", rig.Env("FI_LOG_LEVEL=info"))
	assert.Equal(t, "true", child.Expect("captured"))
	require.NoError(t, child.Wait())
	assert.NotContains(t, child.Stderr(), "libfabric:")
}
