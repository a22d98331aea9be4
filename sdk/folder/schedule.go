package folder

import (
	"context"
	"slices"
	"sync"
)

// none stands for a block that a source lacks.
const none blockID = -1

// schedule hands the missing blocks to the lanes of all sources, as fast as each asks.
type schedule struct {
	*listing

	mu      sync.Mutex
	changed sync.Cond
	free    []bool // by block: missing, and no lane has it
	left    int    // missing blocks
	out     int    // blocks that lanes have
	returns int    // how often blocks have become free again
}

func newSchedule(l *listing, missing []bool) *schedule {
	s := &schedule{listing: l, free: missing}
	s.changed.L = &s.mu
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
}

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

// take returns one long block or several short ones. It waits while another lane
// may yet give some back, and returns none once this source can be of no more use.
func (s *schedule) take(ctx context.Context, from *stock) (blocks []blockID) {
	defer context.AfterFunc(ctx, func() { s.settle(nil, nil) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() == nil {
		if from.returns != s.returns {
			from.next, from.returns = 0, s.returns
		}
		for size := int64(0); from.next < len(s.free) && size < chunkSize && len(blocks) < maxRequest; from.next++ {
			if b := blockID(from.next); s.free[b] && from.theirs[b] != none {
				s.free[b], blocks, size = false, append(blocks, b), size+s.length(b)
			}
		}
		if s.out += len(blocks); len(blocks) > 0 || s.out == 0 {
			break
		}
		s.changed.Wait()
	}
	return blocks
}

// settle takes back a lane's blocks, and reports whether the last has been stored.
func (s *schedule) settle(stored, failed []blockID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left -= len(stored)
	s.out -= len(stored) + len(failed)
	for _, b := range failed {
		s.free[b] = true
		s.returns++
	}
	s.changed.Broadcast()
	return s.left == 0
}
