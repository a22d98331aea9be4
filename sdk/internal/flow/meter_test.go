package flow

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// carry has a meter see chunks that are all sent at once, over a link of a rate.
func carry(m *Meter, at time.Duration, chunks, size int, rate float64) time.Duration {
	for range chunks {
		m.Sent(at)
	}
	for range chunks {
		at += time.Duration(float64(size) / rate * float64(time.Second))
		m.Ended(at, size)
	}
	return at
}

func TestAMeterCountsOnlyBusyTimeAndFollowsAChange(t *testing.T) {
	var m Meter
	at := carry(&m, 0, 3, 1<<20, 1e8)
	assert.Zero(t, m.Rate(), "too little has moved")
	at = carry(&m, at+time.Hour, 8, 1<<20, 1e8)
	assert.InEpsilon(t, 1e8, m.Rate(), 0.01)

	m.Sent(at)
	m.Ended(at+time.Minute, 0)
	assert.InEpsilon(t, 1e8, m.Rate(), 0.01, "after a chunk that failed")
	carry(&m, at+time.Minute, 500, 1<<20, 1e9)
	assert.InEpsilon(t, 1e9, m.Rate(), 0.01, "half a second later")
}

func TestWeightsFollowRatesBeyondNoise(t *testing.T) {
	for rate, want := range map[float64]Weight{0: Full, 4e8: Full, 3.7e8: Full, 2e8: 130, 1e8: 65, 1: Full / 32} {
		assert.Equal(t, want, Weigh(rate, 4e8), "%g", rate)
	}
}

func TestStripesMakeWholeRounds(t *testing.T) {
	const limit, slow = 1 << 20, Full / 4
	for _, total := range []int{1, 300 << 10, 4 << 20, 8<<20 + 1, 1 << 40} {
		small, large := Stripe(total, slow, slow+Full, limit), Stripe(total, Full, slow+Full, limit)
		assert.LessOrEqual(t, large, limit)
		assert.InDelta(t, 4*small, large, 4)
		rounds := (total + small + large - 1) / (small + large)
		assert.InDelta(t, total, rounds*(small+large), float64(2*rounds), "%d bytes", total)
	}
}
