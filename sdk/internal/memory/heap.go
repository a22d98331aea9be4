package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// HeapBuffer is pooled Go memory: for messages that nothing has matched yet,
// and for those that RecvPooled hands out, where a mistake must not be a crash.
type HeapBuffer struct {
	Data []byte
	loan atomic.Uint32 // changes at each return, so that a second one does nothing
}

const (
	minHeapClass = 6
	// maxQuickHeap is the most that is allocated under a lock.
	maxQuickHeap = 256 << 10
	// heapArena is the step by which Go grows its heap.
	heapArena = 64 << 20
)

// heapBuffers has a pool for each power of two.
var heapBuffers [64]sync.Pool

func heapClass(size int) int { return max(bits.Len(uint(max(size, 1)-1)), minHeapClass) }

func newHeapBuffer(size int) *HeapBuffer {
	return &HeapBuffer{Data: make([]byte, size, 1<<heapClass(size))}
}

// QuickHeap returns size bytes, which hold whatever they held before. For more
// than any small message has, it returns nil if they would take long to get.
func QuickHeap(size int) *HeapBuffer {
	if b, ok := heapBuffers[heapClass(size)].Get().(*HeapBuffer); ok {
		b.Data = b.Data[:size]
		return b
	}
	if size > maxQuickHeap {
		return nil
	}
	return newHeapBuffer(size)
}

// LargeHeap allocates a buffer whose size a peer chose. It fails if the process has no
// room for that, where Go would end the process.
func LargeHeap(size int) (*HeapBuffer, error) {
	if size >= heapArena/4 {
		room, err := Map(1<<heapClass(size) + heapArena)
		if err != nil {
			return nil, err
		}
		room.Close()
	}
	return newHeapBuffer(size), nil
}

// CopyToHeap copies a packet or a small message.
func CopyToHeap(data []byte) *HeapBuffer {
	b := QuickHeap(len(data))
	copy(b.Data, data)
	return b
}

// Recycle puts the buffer back.
func (b *HeapBuffer) Recycle() { heapBuffers[heapClass(cap(b.Data))].Put(b) }

// Loan is a HeapBuffer that the application has. The zero value is none.
type Loan struct {
	buffer *HeapBuffer
	number uint32
}

// Lend hands the buffer out.
func (b *HeapBuffer) Lend() Loan { return Loan{b, b.loan.Load()} }

// Return recycles the buffer, the first time.
func (l Loan) Return() {
	if l.buffer != nil && l.buffer.loan.CompareAndSwap(l.number, l.number+1) {
		l.buffer.Recycle()
	}
}
