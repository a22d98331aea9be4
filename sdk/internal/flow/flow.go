// Package flow sizes the RMA that a link has in flight to the rate that the link
// shows, where a packet waits behind all of it. That is kept to what the link moves in
// a round trip and a half, and a millisecond.
//
// A link is also drained now and then, for two reasons. libfabric's tcp provider answers
// every read before it sends anything of its own, so only a pause lets the other side's
// packets out. And only a chunk that travels alone tells a longer path from a longer queue.
//
// The package is plain state, with no locking and no clock.
package flow

import (
	"cmp"
	"time"
)

const (
	// MinLimit is what a link keeps however slow it is, and the least chunk.
	MinLimit = 4 << 10
	// firstLimit is where a link starts.
	firstLimit = 16 << 10
	// MaxLimit is the most that a link has in flight.
	MaxLimit = 16 << 20
	// chunks is how many make up the limit, so that the link is busy while one is replaced.
	chunks, maxChunk = 4, 1 << 20
	// growth is the most by which one measurement multiplies the limit.
	growth = 4
	// slack is the queue that is wanted, for when either side is late to poll.
	slack = time.Millisecond

	// A drain for reads idles the link for a round trip, and one that measures for two.
	// Each comes after so many trips, and no sooner than its pause.
	readTrips, readPause       = 20, 4 * time.Millisecond
	measureTrips, measurePause = 40, 100 * time.Millisecond
)

type phase uint8

const (
	flowing phase = iota
	draining
	// measuring is draining, and then sending one chunk alone.
	measuring
)

// Window is one link's limit. The zero value is ready.
type Window struct {
	limit int
	phase phase
	// trip is how long a chunk takes on a link that carries nothing else. It was measured
	// at measuredAt, with measuredBytes.
	trip, measuredAt time.Duration
	measuredBytes    int
	// busySince is when the link last had nothing in flight.
	busySince time.Duration
	reads     bool // since then
	timed     sample
}

// sample is the one chunk that is being timed, if since is not zero.
type sample struct {
	since time.Duration
	bytes int // its own, and those before it
	alone bool
}

// Limit returns the bytes that may be in flight.
func (w *Window) Limit() int { return cmp.Or(w.limit, firstLimit) }

// Chunk returns the size that transfers should be cut into.
func (w *Window) Chunk() int { return min(max(w.Limit()/chunks&^(MinLimit-1), MinLimit), maxChunk) }

// Open reports whether a link with this many bytes in flight takes another chunk.
// One with no chunk in flight always does.
func (w *Window) Open(inFlight int) bool { return w.phase == flowing && inFlight < w.Limit() }

// Post notes a chunk, and reports whether it is to be timed: if so, call Start, and
// later Landed or Abandon. idle says that no other is in flight.
func (w *Window) Post(read, idle bool) (timed bool) {
	if idle && w.phase == draining {
		w.phase = flowing
	}
	w.reads, w.timed.alone = w.reads && !idle || read, idle
	return w.timed.since == 0
}

// Start times a chunk of size bytes, which has ahead bytes before it. at is not zero.
func (w *Window) Start(at time.Duration, size, ahead int) {
	if w.timed.since, w.timed.bytes = at, ahead+size; w.timed.alone {
		w.busySince = at
	}
}

// Abandon follows a timed chunk that failed.
func (w *Window) Abandon() { w.timed = sample{} }

// Landed follows a timed chunk that arrived.
func (w *Window) Landed(at time.Duration) {
	timed, took := w.timed, max(at-w.timed.since, 1)
	if w.timed = (sample{}); w.trip == 0 || took < w.trip {
		w.trip, w.measuredAt, w.measuredBytes = took, at, timed.bytes
	} else if timed.alone {
		w.trip, w.measuredAt, w.measuredBytes = (w.trip+took)/2, at, timed.bytes
	}
	if timed.alone {
		w.phase = flowing
	}

	limit, ratio := float64(w.Limit()), float64(w.trip+w.trip/2+slack)/float64(took)
	if ratio < 1 {
		// One late poll is no reason to start again, but a link that has become slow is.
		limit *= max(ratio, min(8*ratio, 0.75))
	} else {
		limit = max(limit, min(float64(timed.bytes)*ratio, growth*limit))
	}
	w.limit = int(min(max(limit, MinLimit), MaxLimit))

	switch age := at - w.measuredAt; {
	case age > measurePause && (age > measureTrips*w.trip || w.measuredBytes >= 2*w.Chunk()):
		w.phase = measuring
	case w.phase == flowing && w.reads && at-w.busySince > max(readPause, readTrips*w.trip):
		w.phase = draining
	}
}
