package rail

import (
	"context"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// A read that is in flight to a dead device is held for minutes on EFA, and for
// ever on tcp, and its buffer cannot be read into again meanwhile. Only closing
// the endpoint ends it. A shared endpoint can be closed, and replaced, when that
// harms no one: no other link uses it, and its name is not out in the world.

// roster counts those who rely on a rail's endpoint. Its lock is a leaf.
type roster struct {
	changed sched.Event // also when a fence may go on

	mu       sync.Mutex
	links    int // that are not down
	pins     int
	renewing bool
}

func (r *roster) join() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links++
}

func (r *roster) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links--
}

// Links returns the number that are not down.
func (r *Rail) Links() int {
	r.roster.mu.Lock()
	defer r.roster.mu.Unlock()
	return r.roster.links
}

// Pin keeps the device's name good, until Unpin. It waits for a renewal under way.
func (r *Rail) Pin() {
	r.roster.changed.Await(context.Background(), r.Table.Scheduler, sched.Forever, func() bool {
		r.roster.mu.Lock()
		defer r.roster.mu.Unlock()
		if !r.roster.renewing {
			r.roster.pins++
		}
		return !r.roster.renewing
	})
}

// Unpin undoes Pin.
func (r *Rail) Unpin() {
	r.roster.mu.Lock()
	defer r.roster.mu.Unlock()
	r.roster.pins--
}

// beginRenewal reports whether the endpoint may be replaced, and then keeps others off it.
func (r *Rail) beginRenewal() bool {
	r.roster.mu.Lock()
	defer r.roster.mu.Unlock()
	if _, can := r.Device.(device.Renewer); !can || r.roster.renewing || r.roster.links+r.roster.pins > 0 {
		return false
	}
	r.roster.renewing = true
	return true
}

func (r *Rail) endRenewal() {
	r.roster.mu.Lock()
	r.roster.renewing = false
	r.roster.mu.Unlock()
	r.roster.changed.Fire()
}

// renew replaces the shared endpoint. It needs the rail's lock.
func (r *Rail) renew(cause error) {
	d := r.Device.(device.Renewer)
	d.CloseEndpoint()
	r.state = renewing // so that no receive is posted while the queue drains
	r.drain()
	err := d.Renew()
	r.refill, r.resting, r.state = r.refill[:0], r.resting[:0], serving
	for _, s := range r.slots.all {
		if s.buffer != nil {
			r.freeReceive(s)
		} else if s.post != nil {
			r.hold(s.link.owner)
			r.finish(s, cause)
		}
	}
	if r.letGo(); err == nil {
		err = r.addReceives(nil)
	}
	r.broken = err
}
