package op

import "slices"

// Run is the results of operations in a row that succeeded at once. It holds their queue's lock until End.
type Run struct {
	watch *Watch
	owner *Owner
	count int
}

// BeginRun begins one, for operations that have places. It needs their owner's lock.
func (w *Watch) BeginRun(owner *Owner) Run {
	q := w.queue
	if q.mu.Lock(); q.taken > len(q.results)/2 {
		q.results, q.taken = slices.Delete(q.results, 0, q.taken), 0
	}
	return Run{watch: w, owner: owner}
}

// Add adds a result. The room beyond a queue's results is always clear, so it sets only what is not zero.
func (r *Run) Add(id ID, kind Kind, n int, value uint64) {
	q := r.watch.queue
	last := len(q.results)
	if last == cap(q.results) {
		q.results = slices.Grow(q.results, 1)
	}
	q.results = q.results[:last+1]
	result := &q.results[last]
	result.ID, result.Kind, result.N, result.Value, result.Owner = id, kind, n, value, r.owner
	r.count++
	r.owner.Counts.Count(kind, n, nil)
}

// End gives the results to whoever waits.
func (r *Run) End() {
	q := r.watch.queue
	if r.count > 0 {
		q.vacate(r.watch, r.count)
		q.wake()
	}
	q.mu.Unlock()
}
