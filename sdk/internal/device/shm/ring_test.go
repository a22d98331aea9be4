package shm

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// The records are all ones, so that any which is taken for a header on a later lap shows.
func TestRingCarriesRecordsOfAllSizesInOrderBetweenThreads(t *testing.T) {
	const records = 20000
	shared := new(ring)
	w, r := writer{ring: shared}, reader{ring: shared}
	ones := bytes.Repeat([]byte{0xff}, maxRecord)
	sizes := func() func() int {
		random := rand.New(rand.NewPCG(1, 2))
		return func() int { return random.IntN(maxRecord+1) >> random.IntN(12) }
	}
	go func() {
		next := sizes()
		for range records {
			size := next()
			for !w.fits(size) {
				runtime.Gosched()
			}
			copy(w.reserve(size), ones)
			w.publish(packetRecord, size)
		}
	}()
	next := sizes()
	for got := 0; got < records; {
		k, record, err := r.peek()
		require.NoError(t, err)
		if k == noRecord {
			runtime.Gosched()
			continue
		}
		if k != skipRecord {
			require.True(t, k == packetRecord && bytes.Equal(ones[:next()], record), "record %d", got)
			got++
		}
		r.consume(record)
	}
	require.False(t, r.ready())
}

func TestRingWriterStaysInBoundsWhateverTheReaderReports(t *testing.T) {
	for _, consumed := range []uint64{1, ringSize - 1, 1 << 40, ^uint64(0)} {
		w := writer{ring: new(ring)}
		w.consumed.Store(consumed)
		for i := 0; i < 100 && w.fits(maxRecord); i++ {
			require.Len(t, w.reserve(maxRecord), maxRecord)
			w.publish(packetRecord, maxRecord)
		}
	}
}
