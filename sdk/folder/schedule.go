package folder

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// none stands for a block that a source lacks.
	none blockID = -1
	// patience is the least time that a source has for a claim before an idle one may take it over.
	patience = time.Second
)

// schedule hands the missing blocks to the lanes of all sources, as fast as each asks.
type schedule struct {
	*listing

	mu      sync.Mutex
	changed chan struct{} // closed, and replaced, when a claim is settled
	free    []bool        // by block: missing, and in no claim
	left    int           // missing blocks
	claims  map[*claim]bool
	returns int // how often blocks have become free again
}

func newSchedule(l *listing, missing []bool) *schedule {
	s := &schedule{listing: l, free: missing, changed: make(chan struct{}), claims: map[*claim]bool{}}
	for _, is := range missing {
		if is {
			s.left++
		}
	}
	return s
}

// stock is what one source can supply.
type stock struct {
	// theirs has, for each block, its number at the source, or none.
	theirs []blockID
	// No free block before next is in stock, unless the schedule's returns have moved on.
	next, returns int
	// took is how long its last claim lasted.
	took time.Duration
}

func (s *stock) has(b blockID) bool { return s.theirs[b] != none }

// stockOf matches blocks by their content, so a source may have other names, or a part.
func (s *schedule) stockOf(source *listing) *stock {
	numbers := make(map[digest]blockID, len(source.blocks))
	for b, block := range source.blocks {
		numbers[block.sum] = blockID(b)
	}
	theirs := slices.Repeat([]blockID{none}, len(s.blocks))
	for b, block := range s.blocks {
		if source == s.listing {
			theirs[b] = blockID(b) // An error then names the right one of two equal files.
		} else if number, ok := numbers[block.sum]; ok && source.length(number) == s.length(blockID(b)) {
			theirs[b] = number
		}
	}
	return &stock{theirs: theirs}
}

// claim is one long block or several short ones, which one lane fetches in order.
type claim struct {
	blocks []blockID
	from   *stock
	began  time.Time

	mu       sync.Mutex
	stored   int
	recalled bool // another lane has taken over the rest
}

// unlessRecalled guards all that a lane does to drafts, so that a block never has two writers.
func (c *claim) unlessRecalled(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recalled {
		return nil
	}
	return do()
}

// take returns a lane's next claim. It waits while another lane may yet fail or
// lag, and returns nil once this source can be of no more use.
func (s *schedule) take(ctx context.Context, from *stock) *claim {
	for ctx.Err() == nil {
		c, changed := s.try(from)
		if changed == nil {
			return c
		}
		select {
		case <-changed:
		case <-time.After(patience / 4):
		case <-ctx.Done():
		}
	}
	return nil
}

// try is take without the waiting, for which it returns a channel.
func (s *schedule) try(from *stock) (*claim, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	blocks := s.takeFree(from)
	if len(blocks) == 0 {
		blocks = s.takeOver(from)
	}
	switch {
	case len(blocks) > 0:
		c := &claim{blocks: blocks, from: from, began: time.Now()}
		s.claims[c] = true
		return c, nil
	case len(s.claims) > 0:
		return nil, s.changed
	}
	return nil, nil
}

func (s *schedule) takeFree(from *stock) (blocks []blockID) {
	if from.returns != s.returns {
		from.next, from.returns = 0, s.returns
	}
	for size := int64(0); from.next < len(s.free) && size < chunkSize && len(blocks) < maxRequest; from.next++ {
		if b := blockID(from.next); s.free[b] && from.has(b) {
			s.free[b], blocks, size = false, append(blocks, b), size+s.length(b)
		}
	}
	return blocks
}

// takeOver keeps a slow or stuck source from holding up the end of a pull.
func (s *schedule) takeOver(from *stock) (blocks []blockID) {
	for c := range s.claims {
		if c.from == from || time.Since(c.began) < max(patience, 2*from.took) ||
			slices.ContainsFunc(c.blocks, func(b blockID) bool { return !from.has(b) }) || !c.mu.TryLock() {
			continue
		}
		blocks = c.blocks[c.stored:]
		c.recalled = len(blocks) > 0
		if c.mu.Unlock(); c.recalled {
			s.left -= c.stored
			delete(s.claims, c)
			break
		}
	}
	return blocks
}

// settle ends a claim, and frees what it has not stored. It reports whether the pull has all its blocks.
func (s *schedule) settle(c *claim) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.from.took = time.Since(c.began); c.recalled {
		return false
	}
	delete(s.claims, c)
	s.left -= c.stored
	for _, b := range c.blocks[c.stored:] {
		s.free[b] = true
		s.returns++
	}
	close(s.changed)
	s.changed = make(chan struct{})
	return s.left == 0
}
