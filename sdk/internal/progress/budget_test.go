package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyUnbrokenDrivingMustYield(t *testing.T) {
	for _, row := range []struct{ every, overdueAfter time.Duration }{
		{10 * time.Microsecond, maxPollTime + 10*time.Microsecond},
		{2 * time.Millisecond, 8 * time.Millisecond},
		{4 * time.Millisecond, 0},
		{50 * time.Millisecond, 0},
	} {
		var s pollBudget
		var overdueAfter time.Duration
		for elapsed := time.Duration(0); elapsed < time.Second && overdueAfter == 0; elapsed += row.every {
			if s.overdue(time.Minute + elapsed) {
				overdueAfter = elapsed
			}
		}
		assert.Equal(t, row.overdueAfter, overdueAfter, "a step every %v", row.every)
	}
}
