package matching

import "github.com/weft-fabric/weft/sdk/internal/list"

// Message is an entry of Held. Its owner embeds it.
type Message[T any] struct {
	Source Source
	Tag    Tag
	// Order places the message among the others; lower is older.
	Order uint64
	Value T

	all     list.Link[*Message[T]]
	buckets [3]list.Link[*Message[T]] // one for each of keys
}

// Waiting reports whether the message is in a Held.
func (m *Message[T]) Waiting() bool { return m.all.Linked() }

// keys returns the patterns that m is indexed under. The last one does not
// apply to a private source.
func (m *Message[T]) keys() [3]Pattern {
	return [3]Pattern{{Source: m.Source}, {m.Source, m.Tag, Exact}, {AnySource, m.Tag, Exact}}
}

// Held holds messages. A look-up with a whole tag or none is one probe; with
// a partial mask it scans the messages of the source. The zero value is empty.
type Held[T any] struct {
	all       list.List[*Message[T]]
	unindexed *list.Link[*Message[T]] // it and all after it are not in index
	index     index[*Message[T]]
}

// Len returns the number of messages.
func (h *Held[T]) Len() int { return h.all.Len() }

// Oldest returns the oldest message, or nil.
func (h *Held[T]) Oldest() *Message[T] {
	if e := h.all.Front(); e != nil {
		return e.Value
	}
	return nil
}

// Add puts m in its place by Order. That is cheap for the newest message; an
// older one, put back after a cancelled receive, costs a pass over the rest.
func (h *Held[T]) Add(m *Message[T]) {
	m.all.Value = m
	if last := h.all.Back(); last == nil || last.Value.Order <= m.Order {
		h.all.PushBack(&m.all)
		if h.unindexed == nil {
			h.unindexed = &m.all
		}
		return
	}
	mark := h.all.Front()
	for mark.Value.Order < m.Order {
		mark = mark.Next()
	}
	h.all.InsertBefore(&m.all, mark)
	for e := h.all.Front(); e != nil; e = e.Next() {
		h.unindex(e.Value)
	}
	h.unindexed = h.all.Front()
}

// Remove takes m out.
func (h *Held[T]) Remove(m *Message[T]) {
	if h.unindexed == &m.all {
		h.unindexed = m.all.Next()
	}
	m.all.Unlink()
	h.unindex(m)
}

// Find returns the oldest message that the pattern matches, or nil.
func (h *Held[T]) Find(p Pattern) *Message[T] {
	e := h.all.Front()
	for i := 0; e != nil && i < glance; e, i = e.Next(), i+1 {
		if p.Matches(e.Value.Source, e.Value.Tag) {
			return e.Value
		}
	}
	if e == nil {
		return nil
	}
	switch {
	case p.Mask == Exact:
		h.catchUp()
		e = h.index.front(p)
	case p.Source != AnySource:
		h.catchUp()
		e = h.index.front(Pattern{Source: p.Source})
	}
	for ; e != nil; e = e.Next() {
		if p.Matches(e.Value.Source, e.Value.Tag) {
			return e.Value
		}
	}
	return nil
}

func (h *Held[T]) catchUp() {
	for ; h.unindexed != nil; h.unindexed = h.unindexed.Next() {
		m := h.unindexed.Value
		for i, key := range m.keys() {
			if key.Matches(m.Source, m.Tag) {
				m.buckets[i].Value = m
				h.index.add(key, &m.buckets[i])
			}
		}
	}
}

func (h *Held[T]) unindex(m *Message[T]) {
	if !m.buckets[0].Linked() {
		return
	}
	for i, key := range m.keys() {
		h.index.remove(key, &m.buckets[i])
	}
}
