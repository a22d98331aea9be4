package op

// Tally counts the operations of one kind that have ended.
type Tally struct{ Count, Errors, Bytes uint64 }

// Counter names one of the other things that are counted.
type Counter uint8

// The counters, as in sdk.Stats.
const (
	ServedRead Counter = iota
	ServedWritten
	Retries
	Resends
	Reroutes
	LinksLost
	PeersLost
	Undelivered
	Discarded
	counters
)

// Counts is one peer's counters, or their sum. They only grow.
type Counts struct {
	Ops [Flush + 1]Tally
	Of  [counters]uint64
}

// Count adds an operation that has ended.
func (c *Counts) Count(kind Kind, bytes int, err error) {
	if kind > Flush {
		return
	}
	t := &c.Ops[kind]
	if t.Count, t.Bytes = t.Count+1, t.Bytes+uint64(bytes); err != nil {
		t.Errors++
	}
}

// add adds what now has over before.
func (c *Counts) add(now, before *Counts) {
	for kind := range c.Ops {
		t, n, b := &c.Ops[kind], &now.Ops[kind], &before.Ops[kind]
		t.Count, t.Errors, t.Bytes = t.Count+n.Count-b.Count, t.Errors+n.Errors-b.Errors, t.Bytes+n.Bytes-b.Bytes
	}
	for i := range c.Of {
		c.Of[i] += now.Of[i] - before.Of[i]
	}
}
