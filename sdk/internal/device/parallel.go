package device

import "sync"

// Slow is a Registrar that may wait for hardware, a millisecond or so each time.
type Slow interface{ RegistersSlowly() bool }

// RegisterOnEach calls register with the index of each device, and returns once all have returned. Slow
// devices are called side by side, but only after the first: that faults the pages in, which they would all race to do.
// If that call reports false, the memory is of no use, and no other is made.
func RegisterOnEach(devices []Registrar, register func(i int) bool) {
	if len(devices) == 0 || !register(0) {
		return
	}
	// These goroutines only wait for the kernel, as the caller would, so no scheduler need know of them.
	var waiting sync.WaitGroup
	for i := 1; i < len(devices); i++ {
		if d, ok := devices[i].(Slow); ok && d.RegistersSlowly() && i < len(devices)-1 {
			waiting.Go(func() { register(i) })
		} else {
			register(i)
		}
	}
	waiting.Wait()
}
