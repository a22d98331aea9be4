package matching

import (
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// index keeps a queue for each pattern in use, oldest first.
type index[T aged] struct {
	queues map[Pattern]*list.List[T]
	spare  list.Spare[list.List[T]]

	// tree is nil until a search needs it. It has the queues whose masks have all the bits of treeMask.
	tree     *tree[T]
	treeMask Tag
}

func (x *index[T]) add(p Pattern, e *list.Link[T]) {
	if q := x.queues[p]; q != nil {
		q.PushBack(e)
		return
	}
	q := x.spare.Get()
	if q == nil {
		q = new(list.List[T])
	}
	if x.queues == nil {
		x.queues = make(map[Pattern]*list.List[T])
	}
	x.queues[p] = q
	if q.PushBack(e); x.inTree(p) {
		x.tree.add(item[T]{p.key(), q})
	}
}

func (x *index[T]) remove(p Pattern, e *list.Link[T]) {
	q := e.List()
	if q == nil {
		return
	}
	if e.Unlink(); q.Len() > 0 {
		return
	}
	if x.inTree(p) {
		x.tree.remove(item[T]{p.key(), q})
	}
	delete(x.queues, p)
	x.spare.Put(q)
	if x.tree != nil && (len(x.queues) == 0 || x.tree.stale()) {
		x.tree = nil
	}
}

func (x *index[T]) inTree(p Pattern) bool { return x.tree != nil && p.Mask&x.treeMask == x.treeMask }

func (x *index[T]) front(p Pattern) *list.Link[T] {
	if q := x.queues[p]; q != nil {
		return q.Front()
	}
	return nil
}

// search is [tree.oldest] among the queues whose masks have all the bits of treeMask, which never changes.
func (x *index[T]) search(treeMask Tag, p Pattern, accept func(T) bool) (*list.Link[T], int) {
	if x.tree == nil || x.tree.stale() {
		var items []item[T]
		for p, q := range x.queues {
			if p.Mask&treeMask == treeMask {
				items = append(items, item[T]{p.key(), q})
			}
		}
		// So that the tree's shape does not depend on the map's order.
		slices.SortFunc(items, func(a, b item[T]) int {
			return cmp.Or(cmp.Compare(a.queue.Front().Value.age(), b.queue.Front().Value.age()), cmp.Compare(a.key.value[1], b.key.value[1]))
		})
		x.tree, x.treeMask = buildTree(items), treeMask
	}
	return x.tree.oldest(p, accept)
}
