package main

import (
	"container/list"
	"context"
	"encoding/json"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

var (
	errMiss     = &rpc.Error{Code: 1, Message: "not in the cache"}
	errTooLarge = &rpc.Error{Code: 2, Message: "larger than the cache"}
)

const pageSize = 4 << 10

// store evicts the values that were used least recently.
type store struct {
	node     *sdk.Node
	capacity int64
	// memory is held from before a value is allocated until no reader can touch it.
	memory *semaphore.Weighted

	mu      sync.Mutex
	entries map[string]*list.Element
	recent  list.List // of *entry, the last used first
	wanted  int64     // the cost of the entries, and of the puts under way
}

// entry never changes, so a reader gets one version of a value whole, or an error.
type entry struct {
	key    string
	cost   int64
	region *sdk.Region
	token  sdk.Token
}

func newStore(node *sdk.Node, capacity int64) *store {
	return &store{node: node, capacity: capacity, memory: semaphore.NewWeighted(capacity), entries: make(map[string]*list.Element)}
}

func (s *store) methods() rpc.Methods { return rpc.Methods{"put": s.put, "lookup": s.lookup} }

// lookup takes a list of keys, and returns the token of each.
func (s *store) lookup(_ context.Context, r *rpc.Request) ([]byte, error) {
	var keys [][]byte
	if err := json.Unmarshal(r.Body, &keys); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var tokens []sdk.Token
	for _, key := range keys {
		element := s.entries[string(key)]
		if element == nil {
			return nil, errMiss
		}
		s.recent.MoveToFront(element)
		tokens = append(tokens, element.Value.(*entry).token)
	}
	return json.Marshal(tokens)
}

// put takes a key, and the token of its value.
func (s *store) put(ctx context.Context, r *rpc.Request) ([]byte, error) {
	value, err := r.Attach(ctx)
	if err != nil {
		return nil, err
	}
	defer value.Detach()
	e := &entry{key: string(r.Body), cost: (value.Len()+int64(len(r.Body)))/pageSize*pageSize + pageSize}
	if value.Len() > s.capacity || e.cost > s.capacity {
		return nil, errTooLarge
	}
	s.mu.Lock()
	s.wanted += e.cost
	s.trim()
	s.mu.Unlock()

	err = s.fill(ctx, e, value)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.wanted -= e.cost
		return nil, err
	}
	if old := s.entries[e.key]; old != nil {
		s.evict(old)
	}
	s.entries[e.key] = s.recent.PushFront(e)
	s.trim() // Other puts may have found nothing to evict.
	return nil, nil
}

// fill waits for memory, reads the value into it, and opens it to readers.
func (s *store) fill(ctx context.Context, e *entry, value *sdk.Remote) (err error) {
	if err := s.memory.Acquire(ctx, e.cost); err != nil {
		return err
	}
	if e.region, err = s.node.Alloc(int(value.Len())); err != nil {
		s.memory.Release(e.cost)
		return err
	}
	window, err := e.region.Expose(0, e.region.Len(), sdk.ReadOnly)
	if err == nil {
		e.token, err = window.Token(), value.Read(ctx, e.region.All(), 0)
	}
	if err != nil {
		go s.free(e)
	}
	return err
}

// trim needs mu, as does evict.
func (s *store) trim() {
	for s.wanted > s.capacity && s.recent.Len() > 0 {
		s.evict(s.recent.Back())
	}
}

func (s *store) evict(element *list.Element) {
	e := s.recent.Remove(element).(*entry)
	delete(s.entries, e.key)
	s.wanted -= e.cost
	go s.free(e)
}

// free revokes the value's token, and may have to wait for its readers.
func (s *store) free(e *entry) {
	_ = e.region.Close() // If a lost reader keeps it in quarantine, Freed comes later.
	<-e.region.Freed()
	s.memory.Release(e.cost)
}
