package shm

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// These benchmarks have no engine, and so give the least that an operation can take.

// BenchmarkRingAlone gives the time that a 64-byte message's packet takes one way through a ring. With
// a lock, each send and receive takes one mutex, as it must if any goroutine may call it.
func BenchmarkRingAlone(b *testing.B) {
	b.Run("bare", func(b *testing.B) { bounce(b, false) })
	b.Run("locked", func(b *testing.B) { bounce(b, true) })
}

// ringEnd is padded, so that the two of a benchmark share no cache line.
type ringEnd struct {
	mu     sync.Mutex
	locks  bool
	out    writer
	in     reader
	packet [104]byte
	_      [2 * lineSize]byte
}

func (e *ringEnd) send(b *testing.B) {
	if e.locks {
		e.mu.Lock()
		defer e.mu.Unlock()
	}
	if !e.out.fits(len(e.packet)) {
		b.Error("the ring is full")
	}
	e.out.put(e.packet[:device.MaxHead], e.packet[device.MaxHead:])
}

func (e *ringEnd) receive() {
	if e.locks {
		e.mu.Lock()
		defer e.mu.Unlock()
	}
	for k := noRecord; k != packetRecord; {
		var record []byte
		if k, record, _ = e.in.peek(); k != noRecord {
			copy(e.packet[:], record)
			e.in.consume(record)
		}
	}
}

func bounce(b *testing.B, locks bool) {
	rings := new([2]ring)
	near := &ringEnd{locks: locks, out: writer{ring: &rings[0]}, in: reader{ring: &rings[1]}}
	far := &ringEnd{locks: locks, out: writer{ring: &rings[1]}, in: reader{ring: &rings[0]}}
	go func() {
		for range b.N {
			far.receive()
			far.send(b)
		}
	}()
	for range b.N {
		near.send(b)
		near.receive()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/op")
}

// BenchmarkAtomicAlone gives the time of an addition to mapped memory: by itself, behind the
// gate that lets Revoke prove that nobody is inside, and under a mutex as well.
func BenchmarkAtomicAlone(b *testing.B) {
	var (
		word, gateWord atomic.Uint64
		life           atomic.Uint32
		mu             sync.Mutex
	)
	life.Store(1)
	gate, opened := device.OpenGate(&gateWord)
	require.True(b, opened)
	gate.Life = &life
	gated := func() {
		if !gate.Enter(device.Writer) {
			b.Error("the gate is shut")
		}
		word.Add(1)
		gate.Leave(device.Writer)
	}
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			word.Add(1)
		}
	})
	b.Run("gated", func(b *testing.B) {
		for b.Loop() {
			gated()
		}
	})
	b.Run("locked", func(b *testing.B) {
		for b.Loop() {
			mu.Lock()
			gated()
			mu.Unlock()
		}
	})
}
