package op

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sdk/internal/sched"
)

func TestAWaitWakesOnlyForItsOwnPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := Table{Scheduler: sched.Runtime()}
		var own, other Owner
		table.Add(&own)
		table.Add(&other)
		looks, over := 0, false
		go own.Await(t.Context(), sched.Forever, func() bool {
			looks++
			return over
		})
		change := func(o *Owner, what func()) int {
			synctest.Wait()
			o.Lock()
			what()
			o.Unlock()
			synctest.Wait()
			return looks
		}
		assert.Equal(t, 1, change(&other, func() {}))
		assert.Equal(t, 2, change(&own, func() { over = true }))
	})
}
