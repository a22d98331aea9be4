package memory

import (
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// shuttle is Load or Store for a GPU's memory.
func (s Segment) shuttle(heap []byte, stores bool) error {
	return s.GPU().shuttle([]Copy{{Segment: s, Heap: heap[:min(len(heap), s.Len())], Stores: stores}})
}

// copyRun carries out together the copies at the start of a batch that go one way, within one block of a GPU's.
// A driver's batch has no order, so a store ends the run if it overlaps an earlier one. It returns their number.
func copyRun(copies []Copy) (count int) {
	first := &copies[0]
	on := first.Segment.GPU()
	var stored extentSet
	for count < len(copies) {
		c := &copies[count]
		if c.Segment.GPU() != on || c.Stores != first.Stores || c.Stores && !stored.add(c.Segment) {
			break
		}
		count++
	}
	err := on.GPUs.Bouncing(on.WhyBounced())
	if err == nil {
		err = on.shuttle(copies[:count])
	}
	for i := range count {
		copies[i].Err = err
	}
	return count
}

// extentSet is segments that share no byte, by address.
type extentSet []Segment

// add reports whether s is apart from all the others, and then adds it.
func (e *extentSet) add(s Segment) bool {
	all := *e
	i, _ := slices.BinarySearchFunc(all, s.Pointer(), func(other Segment, p gpu.Pointer) int { return cmp.Compare(other.Pointer(), p) })
	if i > 0 && all[i-1].Overlaps(s) || i < len(all) && all[i].Overlaps(s) {
		return false
	}
	*e = slices.Insert(all, i, s)
	return true
}

// shuttle carries out copies that go one way, with one driver call for each pinned buffer that they fill.
func (o *OnGPU) shuttle(all []Copy) error {
	b := o.TakePinned(nil, 0)
	for ; b == nil; b = o.TakePinned(nil, 0) {
		if err := o.AwaitPinned(nil, 0); err != nil {
			return err
		}
	}
	defer b.Release()
	var copies []gpu.Copy
	var loaded [][]byte
	used := 0
	finish := func() error {
		if err := o.Copy(copies); err != nil {
			return err
		}
		rest := b.data
		for _, data := range loaded {
			rest = rest[copy(data, rest):]
		}
		copies, loaded, used = copies[:0], loaded[:0], 0
		return nil
	}
	for _, c := range all {
		for at, data := c.Segment.Pointer(), c.Heap; len(data) > 0; {
			n, here := min(len(data), b.Len()-used), b.Pointer().Add(used)
			if c.Stores {
				copy(b.data[used:], data[:n])
				copies = gpu.Append(copies, gpu.Copy{To: at, From: here, Len: n})
			} else {
				copies, loaded = gpu.Append(copies, gpu.Copy{To: here, From: at, Len: n}), append(loaded, data[:n])
			}
			if at, data, used = at.Add(n), data[n:], used+n; used == b.Len() {
				if err := finish(); err != nil {
					return err
				}
			}
		}
	}
	return finish()
}
