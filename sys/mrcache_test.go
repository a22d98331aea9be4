//go:build cgo && linux

package sys_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// reportCache takes its arguments as steps. It learns from libfabric's log what the library read.
func reportCache(p *rig.Parent) error {
	if err := sys.CaptureLog(sys.FI_LOG_INFO); err != nil {
		return err
	}
	var read []string
	var result error
	for _, step := range p.Args {
		if step == "disable" {
			result = sys.DisableMRCache()
			sys.DrainLog(func(sys.LogRecord) {})
			continue
		}
		var params *sys.Param
		if err := sys.Getparams(&params, new(int32)); err != nil {
			return err
		}
		sys.Freeparams(params)
		sys.DrainLog(func(r sys.LogRecord) {
			if _, value, ok := strings.Cut(r.Message, "mr_cache_max_count="); ok {
				read = append(read, value)
			}
		})
	}
	if result != nil && !errors.Is(result, sys.ErrMRCacheOn) {
		return result
	}
	p.Send("library read %s, too late: %t", read[0], result != nil)
	return nil
}

func TestProcessKnowsWhetherItTurnedTheRegistrationCacheOffInTime(t *testing.T) {
	library(t)
	for _, c := range []struct{ atStart, steps, want string }{
		{"64", "disable initialise", "library read 0, too late: false"},
		{"64", "disable initialise disable", "library read 0, too late: false"},
		{"64", "initialise disable", "library read 64, too late: true"},
		{"64", "initialise disable disable", "library read 64, too late: true"},
		{"0", "initialise disable", "library read 0, too late: false"},
	} {
		t.Run(c.atStart+" "+c.steps, func(t *testing.T) {
			child := rig.Start(t, "cache", rig.Env("FI_MR_CACHE_MAX_COUNT="+c.atStart), rig.Args(strings.Fields(c.steps)...))
			assert.Equal(t, c.want, child.Line())
		})
	}
}
