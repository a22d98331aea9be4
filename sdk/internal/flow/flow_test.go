package flow

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// path is a link with one queue, under a sender that always has more.
type path struct {
	window Window
	rate   float64 // bytes a second
	trip   time.Duration
	read   bool

	now, freeAt time.Duration
	flying      []chunk
	bytes       int
}

type chunk struct {
	size    int
	landsAt time.Duration
	timed   bool
}

// outcome is what a stretch of time showed.
type outcome struct {
	share       float64       // of the rate
	longestWait time.Duration // of a chunk in the queue
	longestBusy time.Duration // with something in flight all along
}

func (p *path) run(length time.Duration) (o outcome) {
	p.now = max(p.now, 1)
	moved, began, idleAt := 0, p.now, p.now
	for p.now-began < length {
		for len(p.flying) == 0 || p.window.Open(p.bytes) {
			c := chunk{size: min(p.window.Chunk(), 1<<20)}
			if c.timed = p.window.Post(p.read, len(p.flying) == 0); c.timed {
				p.window.Start(p.now, c.size, p.bytes)
			}
			o.longestWait = max(o.longestWait, p.freeAt-p.now)
			p.freeAt = max(p.freeAt, p.now) + time.Duration(float64(c.size)/p.rate*1e9)
			c.landsAt = p.freeAt + p.trip
			p.flying, p.bytes = append(p.flying, c), p.bytes+c.size
		}
		c := p.flying[0]
		p.flying, p.bytes, p.now, moved = p.flying[1:], p.bytes-c.size, max(p.now, c.landsAt), moved+c.size
		if c.timed {
			p.window.Landed(p.now)
		}
		if o.longestBusy = max(o.longestBusy, p.now-idleAt); len(p.flying) == 0 {
			idleAt = p.now
		}
	}
	o.share = float64(moved) / p.rate / (p.now - began).Seconds()
	return o
}

func TestALinkIsKeptFullAndItsQueueShort(t *testing.T) {
	for _, rate := range []float64{250e3, 12.5e6, 125e6, 3e9} {
		for _, trip := range []time.Duration{50 * time.Microsecond, 2 * time.Millisecond, 80 * time.Millisecond} {
			for _, read := range []bool{false, true} {
				if rate*trip.Seconds() > MaxLimit {
					continue
				}
				p, name := &path{rate: rate, trip: trip, read: read}, fmt.Sprint(rate, " B/s, ", trip, ", read ", read)
				p.run(5 * time.Second)
				o := p.run(30 * time.Second)
				least := time.Duration(MinLimit / rate * 1e9)
				assert.Greater(t, o.share, 0.9, name)
				assert.Less(t, o.longestWait, 3*trip+3*slack+2*least, name)
				if read {
					assert.Less(t, o.longestBusy, 40*(trip+slack+least), "%s: the other side's packets get no turn", name)
				}
			}
		}
	}
}

func TestTheLimitFollowsAPathThatChanges(t *testing.T) {
	p := &path{rate: 125e6, trip: 100 * time.Microsecond}
	p.run(time.Second)

	p.trip = 50 * time.Millisecond // as when others fill a queue on the way
	p.run(5 * time.Second)
	assert.Greater(t, p.run(10*time.Second).share, 0.9)

	p.rate, p.trip = 1e6, time.Millisecond
	p.run(30 * time.Second)
	o := p.run(10 * time.Second)
	assert.Greater(t, o.share, 0.9)
	assert.Less(t, o.longestWait, 100*time.Millisecond)
}

func TestAChunkThatFailsDoesNotStopTheTiming(t *testing.T) {
	var w Window
	assert.True(t, w.Post(false, true))
	w.Start(1, w.Chunk(), 0)
	assert.False(t, w.Post(false, false))
	w.Abandon()
	assert.True(t, w.Post(false, false))
}
