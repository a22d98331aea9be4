package progress

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/op"
)

// A device that nothing can wake is polled between naps, which grow with the silence. That is the silence
// of all such devices of the node: a peer takes its links in turn, so its next packet comes on another.
const (
	maxNap = 32 * time.Millisecond
	// From deepSilence on, naps last deepNap.
	deepSilence, deepNap = time.Second, 2 * maxNap
)

// endSilence follows work on a rail. If its device naps, the others that do are soon polled too.
func (p *poller) endSilence() {
	if p.Device.Wakes() {
		return
	}
	now := p.driver.scheduler.Now()
	if silence := now - time.Duration(p.driver.busyAt.Swap(int64(now))); silence < 4*standby {
		return
	}
	for other := range p.driver.each(op.AllRails &^ p.Bit) {
		if !other.Device.Wakes() {
			other.Device.Interrupt()
		}
	}
}

// nap returns how long the next lasts. Devices that nap alike wake together, which costs one wake-up.
func (d *Driver) nap() time.Duration {
	now := d.scheduler.Now()
	nap, silence := standby, now-time.Duration(d.busyAt.Load())
	for nap < maxNap && nap < silence {
		nap *= 2
	}
	if silence >= deepSilence {
		nap = deepNap
	}
	return nap - now%nap
}
