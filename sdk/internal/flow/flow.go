// Package flow sizes the RMA that a link has in flight to the rate that the link
// shows, where transfers and packets share one byte stream.
//
// A packet waits behind all that is in flight, so that is kept to what the link moves
// in about a round trip and a few milliseconds. libfabric's tcp provider also answers
// every read before it sends anything of its own. So now and then the link is drained,
// which lets the other side's packets out, and shows the round trip with no queue.
//
// The package is plain state, with no locking and no clock.
package flow

import "time"

const (
	// MinLimit is where a link starts, and what it keeps however slow it is.
	MinLimit = 32 << 10
	// MaxLimit is the most that a link has in flight.
	MaxLimit = 16 << 20
	// chunks is how many make up the limit, so that the link is busy while one is replaced.
	chunks = 4
	// growth is the most by which one measurement multiplies the limit.
	growth = 4
	// slack is the queue that is wanted, for when either side is late to poll.
	slack = 2 * time.Millisecond

	// A drain idles the link for a round trip, so there are many between two.
	tripsPerDrain = 20
	// readDrain and writeDrain are the least pauses between drains. Writes keep no packet waiting for one.
	readDrain  = 4 * time.Millisecond
	writeDrain = 100 * time.Millisecond
)

// Window is one link's limit. The zero value is ready.
type Window struct {
	limit int
	// trip is how long a chunk takes on a link that carries nothing else.
	trip time.Duration
	// busySince is when the link last had nothing in flight.
	busySince time.Duration
	reads     bool // since then
	draining  bool

	// One chunk at a time is timed: since when, and with how many bytes before it.
	timing  bool
	timedAt time.Duration
	ahead   int
	size    int
}

// Limit returns the bytes that may be in flight.
func (w *Window) Limit() int { return max(w.limit, MinLimit) }

// Chunk returns the size that transfers should be cut into.
func (w *Window) Chunk() int { return w.Limit() / chunks &^ (4<<10 - 1) }

// Open reports whether a link with this many bytes in flight takes another chunk.
// One with no chunk in flight always does.
func (w *Window) Open(inFlight int) bool { return !w.draining && inFlight < w.Limit() }

// Post notes a chunk, and reports whether it is to be timed: if so, call Start, and
// later Landed or Abandon. idle says that no other is in flight.
func (w *Window) Post(read, idle bool) (timed bool) {
	if idle {
		w.reads, w.draining = false, false
	}
	w.reads = w.reads || read
	return !w.timing
}

// Start times a chunk of size bytes, which has others before it.
func (w *Window) Start(at time.Duration, size, ahead int) {
	w.timing, w.timedAt, w.size, w.ahead = true, at, size, ahead
	if ahead == 0 {
		w.busySince = at
	}
}

// Abandon follows a timed chunk that failed.
func (w *Window) Abandon() { w.timing = false }

// Landed follows a timed chunk that arrived.
func (w *Window) Landed(at time.Duration) {
	took := max(at-w.timedAt, 1)
	if w.timing = false; w.trip == 0 || took < w.trip {
		w.trip = took
	} else if w.ahead == 0 {
		w.trip += (took - w.trip) / 4 // the path may have grown longer, or fuller
	}

	limit, moved := float64(w.Limit()), float64(w.ahead+w.size)
	if ratio := float64(w.trip+w.trip/2+slack) / float64(took); ratio < 1 {
		// One late poll is no reason to start again, but a link that has become slow is.
		limit *= max(ratio, min(8*ratio, 0.75))
	} else {
		limit = max(limit, min(moved*ratio, growth*limit))
	}
	w.limit = int(min(limit, MaxLimit))

	pause := writeDrain
	if w.reads {
		pause = readDrain
	}
	w.draining = w.draining || at-w.busySince > max(pause, tripsPerDrain*w.trip)
}
