package ofi

import (
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Two shm endpoints in one process are neighbours. The provider then takes a
// short cut: each uses the other's own mapping, not one of its own. That goes
// wrong twice. Closing one unmaps memory that the other still follows pointers
// into; and 2.6 skips a step of the set-up, so that RMA works in one direction only.
//
// So a neighbour is addressed under a second spelling of its name, which the
// short cut does not recognise, and since what it sends still arrives under the
// first, a closed endpoint stays open until its neighbours have let go of it.
var neighbours struct {
	sync.Mutex
	byName map[string]*neighbour
}

// neighbour is an shm worker of this process. It is under the lock of neighbours.
type neighbour struct {
	name           string
	holds, holders map[*neighbour]struct{}
	finish         func() error // set once it is closed, until it is let go
}

func newNeighbour(name wire.Name) *neighbour {
	n := &neighbour{name: string(name), holds: make(map[*neighbour]struct{}), holders: make(map[*neighbour]struct{})}
	neighbours.Lock()
	defer neighbours.Unlock()
	if neighbours.byName == nil {
		neighbours.byName = make(map[string]*neighbour)
	}
	neighbours.byName[n.name] = n
	return n
}

// secondSpelling names the same file: shm_open skips leading slashes.
func secondSpelling(name wire.Name) wire.Name {
	return wire.Name(shmScheme + "/" + fileOf(name) + "\x00")
}

// meet returns the neighbour with this name, or nil. Each then holds the other,
// since a greeting reaches a worker before it has inserted the sender.
func (n *neighbour) meet(name wire.Name) *neighbour {
	neighbours.Lock()
	defer neighbours.Unlock()
	other := neighbours.byName[string(name)]
	if other != nil {
		n.holds[other], other.holders[n] = struct{}{}, struct{}{}
		if other.finish == nil {
			other.holds[n], n.holders[other] = struct{}{}, struct{}{}
		}
	}
	return other
}

func (n *neighbour) letGo(other *neighbour) {
	neighbours.Lock()
	defer neighbours.Unlock()
	n.drop(other)
}

func (n *neighbour) drop(other *neighbour) {
	delete(n.holds, other)
	delete(other.holders, n)
	_ = other.finishIfFree() // its Close has long returned
}

// leave has finish called once nobody holds n: now, if that is so already.
func (n *neighbour) leave(finish func() error) error {
	neighbours.Lock()
	defer neighbours.Unlock()
	for other := range n.holds {
		n.drop(other)
	}
	n.finish = finish
	return n.finishIfFree()
}

func (n *neighbour) finishIfFree() error {
	if n.finish == nil || len(n.holders) > 0 || neighbours.byName[n.name] != n {
		return nil
	}
	delete(neighbours.byName, n.name)
	return n.finish()
}
