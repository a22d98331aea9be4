package shm

import "testing"

// BenchmarkRingAlone gives the time that a 64-byte message's packet takes one way through a ring, with no engine and no lock.
func BenchmarkRingAlone(b *testing.B) {
	rings := new([2]ring)
	side := func(out, in *ring) (send, receive func()) {
		w, r, packet := writer{ring: out}, reader{ring: in}, make([]byte, 104)
		return func() {
				if !w.fits(len(packet)) {
					b.Error("the ring is full")
				}
				copy(w.reserve(len(packet)), packet)
				w.publish(packetRecord, len(packet))
			}, func() {
				for k := noRecord; k != packetRecord; {
					var record []byte
					if k, record, _ = r.peek(); k != noRecord {
						copy(packet, record)
						r.consume(record)
					}
				}
			}
	}
	go func() {
		send, receive := side(&rings[1], &rings[0])
		for range b.N {
			receive()
			send()
		}
	}()
	send, receive := side(&rings[0], &rings[1])
	for range b.N {
		send()
		receive()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(2*b.N), "ns/op")
}
