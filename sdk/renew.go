package sdk

import "context"

// A read that is in flight to a dead device is held for minutes on EFA, and for
// ever on tcp, and its buffer cannot be read into again meanwhile. Only closing
// the endpoint ends it. A shared endpoint can be closed, and replaced, when that
// harms no one: no other link uses it, and its name is not out in the world.

// pin keeps the devices' names good, until unpin. It waits for a renewal under way.
func (n *Node) pin(devices []*device) {
	for _, d := range devices {
		_ = n.waitUntil(context.Background(), func() bool {
			if !d.renewing {
				d.pins++
			}
			return !d.renewing
		})
	}
}

func (n *Node) unpin(devices []*device) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, d := range devices {
		d.pins--
	}
}

// mayRenew reports whether the endpoint of a link that has just gone down should
// be replaced, so that its work can move to the peer's other links. It needs Node.mu.
func (l *link) mayRenew() bool {
	d, p := l.device, l.peer
	return l.chunks > 0 && p.err == nil && p.lossCause == nil && d.links+d.pins == 0 && !d.renewing && !d.traits.HostLocal
}

// renew replaces the shared endpoint. It needs the progress lock.
func (d *device) renew(cause error) {
	n := d.node
	d.worker.Shared().Close()
	d.refill = d.refill[:0]
	d.renewed = true // so that no receive is posted while the queue drains
	d.drain()
	err := d.worker.Renew()

	n.mu.Lock()
	defer n.mu.Unlock()
	d.refill, d.resting, d.renewed = d.refill[:0], d.resting[:0], false
	for _, p := range d.posts {
		if p.state != postFree && p.kind == postReceive {
			d.receives.Put(p.buffer)
			d.freePost(p)
		} else if p.state == postFlying {
			d.finish(p, cause)
		}
	}
	if err == nil {
		_, err = d.addReceives(nil, d.worker.Shared())
	}
	d.broken = err
}
