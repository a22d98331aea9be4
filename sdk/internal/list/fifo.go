package list

// FIFO is a queue of values, which allocates nothing once it has grown. The zero value is empty.
type FIFO[T any] struct {
	items      []T // a ring, whose length is a power of two
	head, size int
}

// Len returns the number of values.
func (q *FIFO[T]) Len() int { return q.size }

// At returns the i-th oldest, which stays where it is until the next Push.
func (q *FIFO[T]) At(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds a zero value, and returns it.
func (q *FIFO[T]) Push() *T {
	if q.size == len(q.items) {
		q.grow()
	}
	q.size++
	return q.At(q.size - 1)
}

func (q *FIFO[T]) grow() {
	items := make([]T, max(2*q.size, 2))
	copy(items[copy(items, q.items[q.head:]):], q.items[:q.head])
	q.items, q.head = items, 0
}

// Drop removes the oldest.
func (q *FIFO[T]) Drop() {
	var zero T
	q.items[q.head] = zero
	q.head, q.size = (q.head+1)&(len(q.items)-1), q.size-1
}

// Pop is Drop, and returns that value.
func (q *FIFO[T]) Pop() T {
	oldest := q.items[q.head]
	q.Drop()
	return oldest
}
