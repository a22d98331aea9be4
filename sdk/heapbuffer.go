package sdk

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// heapBuffer is pooled Go memory: for messages that nothing has matched yet,
// and for those that RecvPooled hands out, where a mistake must not be a crash.
type heapBuffer struct {
	data []byte
	// lease changes at each release, so that a second one does nothing.
	lease atomic.Uint32
}

const minHeapClass = 6

// heapBuffers has a pool for each power of two.
var heapBuffers [64]sync.Pool

func heapClass(size int) int { return max(bits.Len(uint(max(size, 1)-1)), minHeapClass) }

// newHeapBuffer returns size bytes, which hold whatever they held before.
func newHeapBuffer(size int) *heapBuffer {
	b, _ := heapBuffers[heapClass(size)].Get().(*heapBuffer)
	if b == nil {
		b = &heapBuffer{data: make([]byte, 1<<heapClass(size))}
	}
	b.data = b.data[:size]
	return b
}

// maxQuickHeap is the most that is allocated under Node.mu.
const maxQuickHeap = 256 << 10

// spareHeapBuffer is newHeapBuffer, but returns nil if that would take long.
func spareHeapBuffer(size int) *heapBuffer {
	if size <= maxQuickHeap {
		return newHeapBuffer(size)
	}
	b, _ := heapBuffers[heapClass(size)].Get().(*heapBuffer)
	if b != nil {
		b.data = b.data[:size]
	}
	return b
}

// heapArena is the step by which Go grows its heap.
const heapArena = 64 << 20

// checkHeap fails if the process has no room for a large buffer, whose size a peer
// chose. Go would end the process.
func checkHeap(size int) error {
	if size < heapArena/4 {
		return nil
	}
	room, err := memory.Map(1<<heapClass(size) + heapArena)
	if err == nil {
		room.Close()
	}
	return err
}

func copyToHeap(data []byte) *heapBuffer {
	b := newHeapBuffer(len(data))
	copy(b.data, data)
	return b
}

func (b *heapBuffer) recycle() { heapBuffers[heapClass(cap(b.data))].Put(b) }
