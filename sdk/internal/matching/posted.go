package matching

import (
	"iter"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

// Receive is an entry of Posted. Its owner embeds it.
type Receive[T any] struct {
	Pattern Pattern
	Value   T

	order       Place
	all, bucket list.Link[*Receive[T]]
}

// Waiting reports whether the receive is in a Posted.
func (r *Receive[T]) Waiting() bool { return r.all.Linked() }

func (r *Receive[T]) age() uint64 { return uint64(r.order) }

// fewMasks is the most distinct masks for which probing beats a tree.
const fewMasks = 8

// Posted holds receives. A look-up costs one probe for each distinct mask, however many
// receives there are, or with many masks one search of a tree. The zero value is empty.
type Posted[T any] struct {
	all       list.List[*Receive[T]]
	unindexed *list.Link[*Receive[T]] // it and all after it are not in index
	inserted  *list.Link[*Receive[T]] // the last that was not the newest, or nil
	index     index[*Receive[T]]
	masks     map[Tag]int
	order     Place
}

// Len returns the number of receives.
func (p *Posted[T]) Len() int { return p.all.Len() }

// Place orders receives; lower is older, and none has zero.
type Place uint64

// NextPlace returns the place behind all that it has returned before.
func (p *Posted[T]) NextPlace() Place {
	p.order++
	return p.order
}

// SetAside is NextPlace for count of them, which are those from first up to end.
func (p *Posted[T]) SetAside(count int) (first, end Place) {
	p.order += Place(count)
	return p.order + 1 - Place(count), p.order + 1
}

// Add appends r.
func (p *Posted[T]) Add(r *Receive[T]) { p.AddAt(r, p.NextPlace()) }

// AddAt puts r in its place. That is cheap for the newest receive; older ones in their order share one pass over the rest.
func (p *Posted[T]) AddAt(r *Receive[T], place Place) {
	r.order, r.all.Value = place, r
	if last := p.all.Back(); last == nil || last.Value.order < place {
		p.all.PushBack(&r.all)
		if p.unindexed == nil {
			p.unindexed = &r.all
		}
		return
	}
	for e := p.all.Front(); e != p.unindexed; e = e.Next() {
		p.unindex(e.Value)
	}
	mark := p.all.Front()
	if p.inserted != nil && p.inserted.Value.order < place {
		mark = p.inserted
	}
	for mark.Value.order < place {
		mark = mark.Next()
	}
	p.all.InsertBefore(&r.all, mark)
	p.unindexed, p.inserted = p.all.Front(), &r.all
}

// Remove takes r out.
func (p *Posted[T]) Remove(r *Receive[T]) {
	if p.unindexed == &r.all {
		p.unindexed = r.all.Next()
	}
	if p.inserted == &r.all {
		p.inserted = nil
	}
	r.all.Unlink()
	p.unindex(r)
}

func (p *Posted[T]) unindex(r *Receive[T]) {
	if r.bucket.Linked() {
		p.index.remove(r.Pattern, &r.bucket)
		if p.masks[r.Pattern.Mask]--; p.masks[r.Pattern.Mask] == 0 {
			delete(p.masks, r.Pattern.Mask)
		}
	}
}

// Find returns the oldest receive that matches a message, or nil.
func (p *Posted[T]) Find(source Source, tag Tag) *Receive[T] {
	e := p.all.Front()
	for i := 0; e != nil && i < glance; e, i = e.Next(), i+1 {
		if e.Value.Pattern.Matches(source, tag) {
			return e.Value
		}
	}
	if e == nil {
		return nil
	}
	p.catchUp()
	if len(p.masks) > fewMasks {
		e, _ = p.index.search(0, Pattern{source, tag, Exact}, func(r *Receive[T]) bool { return r.Pattern.Matches(source, tag) })
		return older(nil, e)
	}
	var oldest *Receive[T]
	for mask := range p.masks {
		pattern := NewPattern(source, tag, mask)
		oldest = older(oldest, p.index.front(pattern))
		if source&Private == 0 {
			oldest = older(oldest, p.index.front(pattern.From(AnySource)))
		}
	}
	return oldest
}

func older[T any](r *Receive[T], e *list.Link[*Receive[T]]) *Receive[T] {
	if e != nil && (r == nil || e.Value.order < r.order) {
		return e.Value
	}
	return r
}

// With returns the oldest receive that has exactly this pattern, or nil.
func (p *Posted[T]) With(pattern Pattern) *Receive[T] {
	p.catchUp()
	return older(nil, p.index.front(pattern))
}

// Patterns yields the pattern of each receive, oldest first.
func (p *Posted[T]) Patterns() iter.Seq[Pattern] {
	return func(yield func(Pattern) bool) {
		for e := p.all.Front(); e != nil && yield(e.Value.Pattern); e = e.Next() {
			continue
		}
	}
}

func (p *Posted[T]) catchUp() {
	for ; p.unindexed != nil; p.unindexed = p.unindexed.Next() {
		r := p.unindexed.Value
		r.bucket.Value = r
		p.index.add(r.Pattern, &r.bucket)
		if p.masks == nil {
			p.masks = make(map[Tag]int)
		}
		p.masks[r.Pattern.Mask]++
	}
}
