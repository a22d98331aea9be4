package op

import "slices"

// Run is the results of operations in a row that are of one kind, and succeeded with no Op. It holds their queue's lock until End.
type Run struct {
	watch *Watch
	owner *Owner
	kind  Kind
	// room lies beyond the queue's results, where all is clear. It has a place for each operation under way.
	room         []Result
	count, bytes int
}

// Begin begins one, for operations that have places. It needs their owner's lock.
func (r *Run) Begin(w *Watch, owner *Owner, kind Kind) {
	owner.passSuccesses()
	q := w.queue
	if q.mu.Lock(); q.taken > len(q.results)/2 {
		q.results, q.taken = slices.Delete(q.results, 0, q.taken), 0
	}
	q.results = slices.Grow(q.results, q.underway)
	r.watch, r.owner, r.kind, r.room, r.count, r.bytes = w, owner, kind, q.results[len(q.results):][:q.underway], 0, 0
}

// Add adds a result, and returns it for the rest to be filled in.
func (r *Run) Add(id ID, n int) *Result {
	result := &r.room[r.count]
	result.ID, result.Kind, result.N, result.Owner = id, r.kind, n, r.owner
	r.count++
	r.bytes += n
	return result
}

// End gives the results to whoever waits.
func (r *Run) End() {
	q := r.watch.queue
	if r.count > 0 {
		tally := &r.owner.Counts.Ops[r.kind]
		tally.Count, tally.Bytes = tally.Count+uint64(r.count), tally.Bytes+uint64(r.bytes)
		q.results = q.results[:len(q.results)+r.count]
		q.vacate(r.watch, r.count)
		r.owner.woke = q.wake() || r.owner.woke
	}
	q.mu.Unlock()
}
