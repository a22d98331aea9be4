// Package list is an intrusive doubly linked list. An element embeds one Link
// for each list that it can be on, so that linking never allocates. It does no
// locking.
package list

// Link is an element's place on at most one List at a time.
type Link[T any] struct {
	prev, next *Link[T]
	list       *List[T]
	// Value is the element that embeds this link.
	Value T
}

// List is a queue of links. The zero value is empty.
type List[T any] struct {
	front, back *Link[T]
	n           int
}

// Len returns the number of links on the list.
func (l *List[T]) Len() int { return l.n }

// Front returns the first link, or nil.
func (l *List[T]) Front() *Link[T] { return l.front }

// Back returns the last link, or nil.
func (l *List[T]) Back() *Link[T] { return l.back }

// PushBack appends e, which must be on no list.
func (l *List[T]) PushBack(e *Link[T]) { l.InsertBefore(e, nil) }

// PushFront prepends e, which must be on no list.
func (l *List[T]) PushFront(e *Link[T]) { l.InsertBefore(e, l.front) }

// InsertBefore puts e, which must be on no list, before mark. A nil mark
// stands for the end.
func (l *List[T]) InsertBefore(e, mark *Link[T]) {
	if e.list != nil {
		panic("list: the link is already on a list")
	}
	e.list, e.next = l, mark
	if mark == nil {
		e.prev, l.back = l.back, e
	} else {
		e.prev, mark.prev = mark.prev, e
	}
	if e.prev == nil {
		l.front = e
	} else {
		e.prev.next = e
	}
	l.n++
}

// InsertSorted puts e, which must be on no list, before the elements at the end for which
// later is true. That is cheap for the newest.
func (l *List[T]) InsertSorted(e *Link[T], later func(T) bool) {
	var mark *Link[T]
	for at := l.back; at != nil && later(at.Value); at = at.prev {
		mark = at
	}
	l.InsertBefore(e, mark)
}

// Pop removes the first link and returns its element, if there is one.
func (l *List[T]) Pop() (value T, ok bool) {
	e := l.front
	if e == nil {
		return value, false
	}
	e.Unlink()
	return e.Value, true
}

// Values returns a copy of the elements, for loops that change the list.
func (l *List[T]) Values() []T {
	values := make([]T, 0, l.n)
	for e := l.front; e != nil; e = e.next {
		values = append(values, e.Value)
	}
	return values
}

// Next returns the link after e, or nil.
func (e *Link[T]) Next() *Link[T] { return e.next }

// List returns the list that e is on, or nil.
func (e *Link[T]) List() *List[T] { return e.list }

// Linked reports whether e is on a list.
func (e *Link[T]) Linked() bool { return e.list != nil }

// Unlink takes e off its list. It does nothing if e is on none.
func (e *Link[T]) Unlink() {
	l := e.list
	if l == nil {
		return
	}
	if e.prev == nil {
		l.front = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.back = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next, e.list = nil, nil, nil
	l.n--
}

// Spare is a stack of objects kept for reuse. Unlike a sync.Pool it is never
// emptied by the collector, so the steady state allocates nothing.
type Spare[T any] struct{ items []*T }

// maxSpare bounds what a burst leaves behind.
const maxSpare = 1 << 14

// Get returns a kept object, or nil.
func (s *Spare[T]) Get() *T {
	n := len(s.items)
	if n == 0 {
		return nil
	}
	item := s.items[n-1]
	s.items[n-1] = nil
	s.items = s.items[:n-1]
	return item
}

// Put keeps item for a later Get.
func (s *Spare[T]) Put(item *T) {
	if len(s.items) < maxSpare {
		s.items = append(s.items, item)
	}
}
