package shm

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device"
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
		for i := range records {
			size := next()
			for !w.fits(size) {
				runtime.Gosched()
			}
			if head := min(size, i%(device.MaxHead+1)); i%3 > 0 {
				w.put(ones[:head], ones[head:size])
			} else {
				copy(w.reserve(size), ones)
				w.publish(packetRecord, size)
			}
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

func TestARecordThatIsCutShortLeavesNoHeaderBehind(t *testing.T) {
	shared, ones := new(ring), bytes.Repeat([]byte{0xff}, clearedAhead)
	w, r := writer{ring: shared}, reader{ring: shared}
	require.True(t, w.fits(maxRecord))
	w.put(nil, ones[:1])
	copy(w.reserve(len(ones)), ones)
	w.publish(answerRecord, 1)
	w.put(nil, ones[:1])
	for _, want := range []kind{packetRecord, answerRecord, packetRecord, noRecord} {
		k, record, err := r.peek()
		require.NoError(t, err)
		require.Equal(t, want, k)
		r.consume(record)
	}
}

func TestAFullRingKeepsEveryByteOfItsPackets(t *testing.T) {
	bytesOf := make([]byte, 4*lineSize)
	for i := range bytesOf {
		bytesOf[i] = byte(1 + i%251)
	}
	for size := range len(bytesOf) {
		shared, head := new(ring), min(size, device.MaxHead)
		w, r := writer{ring: shared}, reader{ring: shared}
		for lap := range 3 {
			unread := 0
			for ; w.fits(size); unread++ {
				w.put(bytesOf[:head], bytesOf[head:size])
			}
			for unread > 0 {
				k, record, err := r.peek()
				if k != skipRecord {
					if unread--; err != nil || k != packetRecord || !bytes.Equal(bytesOf[:size], record) {
						require.Failf(t, "wrong record", "size %d, lap %d: kind %d, %x, %v", size, lap, k, record, err)
					}
				}
				r.consume(record)
			}
			require.False(t, r.ready())
		}
	}
}
