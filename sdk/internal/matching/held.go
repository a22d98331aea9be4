package matching

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// Message is an entry of Held. Its owner embeds it.
type Message[T any] struct {
	Source Source
	Tag    Tag
	// Order places the message among the others; lower is older.
	Order uint64
	Value T

	all     list.Link[*Message[T]]
	buckets [fixedViews + maskedViews]list.Link[*Message[T]] // one for each view
}

// Waiting reports whether the message is in a Held.
func (m *Message[T]) Waiting() bool { return m.all.Linked() }

func (m *Message[T]) age() uint64 { return m.Order }

// view is a way to index messages: by some bits of their tags, and by their source unless it is shared.
type view struct {
	mask   Tag
	shared bool
}

const (
	fixedViews  = 3
	maskedViews = 2
	// indexCost is about how many steps of a scan it takes to index one message.
	indexCost = 64
	// treeCost is the same for a tree.
	treeCost = 32
	// recentViews bounds those whose costs are kept.
	recentViews = 16
	// shortBacklog is the most messages for which a scan beats a tree.
	shortBacklog = 128
)

var fixed = [fixedViews]view{{}, {mask: Exact}, {mask: Exact, shared: true}}

func (v view) key(source Source, tag Tag) Pattern {
	if v.shared {
		source = AnySource
	}
	return NewPattern(source, tag, v.mask)
}

// Held holds messages. A look-up with a whole tag or none is one probe. With a partial mask
// it scans the messages of the source, or searches a tree of a long backlog, until that has
// cost as much as an index for the mask would. The zero value is empty.
type Held[T any] struct {
	all       list.List[*Message[T]]
	unindexed *list.Link[*Message[T]] // it and all after it are not in index
	index     index[*Message[T]]

	masked  [maskedViews]view // the zero view is none
	replace int               // the one of those to go next
	scanned int               // steps of long look-ups since it was last empty
	costs   map[view]int      // the steps of long look-ups since the last was chosen, for some recent views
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
	h.dropIndex()
	mark := h.all.Front()
	for mark.Value.Order < m.Order {
		mark = mark.Next()
	}
	h.all.InsertBefore(&m.all, mark)
	h.unindexed = h.all.Front()
}

// dropIndex takes every message out of the index.
func (h *Held[T]) dropIndex() {
	h.index.tree = nil
	for e := h.all.Front(); e != h.unindexed; e = e.Next() {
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
	if h.unindex(m); h.all.Len() == 0 {
		h.scanned = 0
	}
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
	v := view{p.Mask, p.Source == AnySource}
	indexed := slices.Contains(fixed[:], v) || slices.Contains(h.masked[:], v)
	if !indexed && h.costs[v] > indexCost*h.all.Len() {
		h.dropIndex()
		clear(h.costs)
		h.masked[h.replace], h.replace, indexed = v, (h.replace+1)%maskedViews, true
	}
	steps := 0
	switch {
	case indexed:
		h.catchUp()
		e = h.index.front(p)
	case h.all.Len() > shortBacklog && (h.index.tree != nil || h.scanned > treeCost*h.all.Len()):
		h.catchUp()
		e, steps = h.index.search(Exact, p, func(m *Message[T]) bool { return p.Matches(m.Source, m.Tag) })
	case p.Source != AnySource:
		h.catchUp()
		e = h.index.front(Pattern{Source: p.Source})
	}
	for ; e != nil && !p.Matches(e.Value.Source, e.Value.Tag); e = e.Next() {
		steps++
	}
	h.charge(v, steps)
	if e == nil {
		return nil
	}
	return e.Value
}

// charge notes what a look-up cost, unless that was about as little as a probe.
func (h *Held[T]) charge(v view, steps int) {
	if steps <= glance {
		return
	}
	if _, known := h.costs[v]; !known && len(h.costs) >= recentViews {
		clear(h.costs)
	}
	if h.costs == nil {
		h.costs = make(map[view]int)
	}
	h.costs[v] += steps
	h.scanned += steps
}

// view returns the one that a message's ith bucket is for.
func (h *Held[T]) view(i int) view {
	if i < fixedViews {
		return fixed[i]
	}
	return h.masked[i-fixedViews]
}

func (h *Held[T]) catchUp() {
	for ; h.unindexed != nil; h.unindexed = h.unindexed.Next() {
		m := h.unindexed.Value
		for i := range m.buckets {
			// A shared view leaves out private sources.
			if key := h.view(i).key(m.Source, m.Tag); key.Matches(m.Source, m.Tag) && (i < fixedViews || h.view(i) != view{}) {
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
	for i := range m.buckets {
		h.index.remove(h.view(i).key(m.Source, m.Tag), &m.buckets[i])
	}
}
