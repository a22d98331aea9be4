package matching

import (
	"math"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// key is a pattern as bits: a tag's and then a source's, with those that must agree.
type key struct{ value, care [2]uint64 }

const keyBits = 128

func (p Pattern) key() key {
	k := key{[2]uint64{uint64(p.Tag), uint64(p.Source)}, [2]uint64{uint64(p.Mask), math.MaxUint64}}
	if p.Source == AnySource {
		k.care[1] = uint64(Private)
	}
	return k
}

// branch is what a key has in one bit: 0, 1, or either.
type branch uint8

const either branch = 2

func (k *key) branch(bit uint8) branch {
	if k.care[bit/64]>>(bit%64)&1 == 0 {
		return either
	}
	return branch(k.value[bit/64] >> (bit % 64) & 1)
}

func (k *key) overlaps(other *key) bool {
	return (k.value[0]^other.value[0])&k.care[0]&other.care[0] == 0 && (k.value[1]^other.value[1])&k.care[1]&other.care[1] == 0
}

// aged is a receive or a message. A lower age is older.
type aged interface{ age() uint64 }

// tree finds the oldest entry among queues whose patterns overlap a given one, where there
// are too many masks to probe a hash table for each. It is a decision tree on single bits. A
// search leaves out the branches that disagree, and those that hold nothing older than its best.
//
// A search visits about log n nodes if patterns differ in bits that most masks have, and
// n^0.7 if masks are random. No structure of linear size is known to do much better on all masks.
type tree[T aged] struct {
	root    node[T]
	changes int // additions and removals since it was built
	built   int // the queues that it had then
}

type item[T aged] struct {
	key   key
	queue *list.List[T]
}

type node[T aged] struct {
	// floor is no more than any age below. Searches raise it, so that removals need not.
	floor    uint64
	bit      uint8
	children *[3]node[T] // by branch; nil in a leaf
	items    []item[T]
}

const (
	leafSize = 8
	// sampleSize is how many keys are looked at to choose a node's bit.
	sampleSize = 32
)

// stale reports whether so much has changed that the tree should be built anew, with better bits.
func (t *tree[T]) stale() bool { return t.changes > 4*t.built+1024 }

func buildTree[T aged](items []item[T]) *tree[T] {
	t := &tree[T]{root: node[T]{items: items}, built: len(items)}
	t.root.split()
	return t
}

func (t *tree[T]) add(it item[T]) {
	n := t.descend(&it.key, it.queue.Front().Value.age())
	n.items = append(n.items, it)
	n.split()
}

func (t *tree[T]) remove(it item[T]) {
	n := t.descend(&it.key, math.MaxUint64)
	n.items = slices.DeleteFunc(n.items, func(other item[T]) bool { return other.queue == it.queue })
}

// descend returns the leaf for a key, and lowers the floors on the way to age.
func (t *tree[T]) descend(k *key, age uint64) *node[T] {
	t.changes++
	for n := &t.root; ; n = &n.children[k.branch(n.bit)] {
		if n.floor = min(n.floor, age); n.children == nil {
			return n
		}
	}
}

// split turns a leaf that is too full into a subtree.
func (n *node[T]) split() {
	if len(n.items) <= leafSize {
		return
	}
	bit, ok := bestBit(n.items)
	if !ok {
		return
	}
	n.bit, n.children = bit, new([3]node[T])
	for _, it := range n.items {
		child := &n.children[it.key.branch(bit)]
		child.items = append(child.items, it)
	}
	n.items = nil
	for i := range n.children {
		n.children[i].split()
	}
}

// bestBit returns the bit that leaves a search the fewest items, unless none tells any apart.
func bestBit[T aged](items []item[T]) (best uint8, ok bool) {
	stride, least := 1+len(items)/sampleSize, math.MaxInt
	for bit := range uint8(keyBits) {
		var counts [3]int
		for i := 0; i < len(items); i += stride {
			counts[items[i].key.branch(bit)]++
		}
		all := counts[0] + counts[1] + counts[either]
		if left := max(counts[0], counts[1]) + counts[either]; max(counts[0], counts[1], counts[either]) < all && left < least {
			best, least, ok = bit, left, true
		}
	}
	return best, ok
}

// search is one look-up in a tree.
type search[T aged] struct {
	key   key
	best  *list.Link[T]
	age   uint64 // of best
	steps int
}

// oldest returns the oldest front of the queues that overlap p, if accept takes it, and the nodes visited.
func (t *tree[T]) oldest(p Pattern, accept func(T) bool) (*list.Link[T], int) {
	s := search[T]{key: p.key(), age: math.MaxUint64}
	s.visit(&t.root, accept)
	return s.best, s.steps
}

func (s *search[T]) visit(n *node[T], accept func(T) bool) {
	if s.steps++; n.children == nil {
		n.floor = math.MaxUint64
		for i := range n.items {
			front := n.items[i].queue.Front()
			age := front.Value.age()
			if n.floor = min(n.floor, age); age < s.age && n.items[i].key.overlaps(&s.key) && accept(front.Value) {
				s.best, s.age = front, age
			}
		}
		return
	}
	c, wanted, first := n.children, s.key.branch(n.bit), branch(0)
	for b := range branch(3) {
		if c[b].floor < c[first].floor {
			first = b
		}
	}
	for i := range branch(3) {
		if b := (first + i) % 3; c[b].floor < s.age && (b == wanted || b == either || wanted == either) {
			s.visit(&c[b], accept)
		}
	}
	n.floor = min(c[0].floor, c[1].floor, c[either].floor)
}
