package memory

import "math/bits"

// index finds a claim that contains some memory, in a time that does not grow
// with the number of claims. One of up to 2^k bytes is filed at level k, under
// the one or two cells of that size that it touches. A look-up tries one cell on
// each level in use.
type index struct {
	cells  map[cell][]*Claim
	counts [64]int
	levels uint64 // a bit for each count that is not zero
}

type cell struct {
	level  int
	number uintptr
}

func levelOf(data []byte) int { return bits.Len(uint(len(data) - 1)) }

func cellsOf(data []byte) (cells [2]cell, count int) {
	level := levelOf(data)
	cells = [2]cell{{level, address(data) >> level}, {level, (address(data) + uintptr(len(data)-1)) >> level}}
	return cells, 1 + int(cells[1].number-cells[0].number)
}

func (x *index) add(c *Claim) {
	if len(c.Data) == 0 {
		return
	}
	if x.cells == nil {
		x.cells = make(map[cell][]*Claim)
	}
	cells, count := cellsOf(c.Data)
	for i, at := range cells[:count] {
		c.places[i] = len(x.cells[at])
		x.cells[at] = append(x.cells[at], c)
	}
	c.listed = true
	x.counts[cells[0].level]++
	x.levels |= 1 << cells[0].level
}

func (x *index) remove(c *Claim) {
	if !c.listed {
		return
	}
	c.listed = false
	cells, count := cellsOf(c.Data)
	for i, at := range cells[:count] {
		claims := x.cells[at]
		last := len(claims) - 1
		moved := claims[last]
		moved.places[at.number-address(moved.Data)>>at.level] = c.places[i]
		claims[c.places[i]] = moved
		if claims[last] = nil; last == 0 {
			delete(x.cells, at)
		} else {
			x.cells[at] = claims[:last]
		}
	}
	if x.counts[cells[0].level]--; x.counts[cells[0].level] == 0 {
		x.levels &^= 1 << cells[0].level
	}
}

func (x *index) find(data []byte) *Claim {
	for levels := x.levels &^ (1<<levelOf(data) - 1); levels != 0; {
		level := bits.Len64(levels) - 1
		levels &^= 1 << level
		for _, c := range x.cells[cell{level, address(data) >> level}] {
			if contains(c.Data, data) {
				return c
			}
		}
	}
	return nil
}
