package ofi

import (
	"fmt"

	"github.com/weft-fabric/weft/sys"
)

// endpointsPerQueue fills half of a completion queue with the receives, the packets and the
// one chunk that each connection may always have under way. The rest is for the device's other RMA.
const endpointsPerQueue = queueSize / 2 / 32

// queue is one of the completion queues of a device that must never overrun one, and on which
// each peer has receives of its own. Such a device gains queues as it gains peers.
type queue struct {
	cq        *sys.FidCq
	endpoints int
}

func (d *Device) addsQueues() bool { return d.traits.Hardware && d.traits.FewReceives }

// bindQueue binds an endpoint to a completion queue that has room for it.
func (e *Endpoint) bindQueue() error {
	d := e.device
	cq := d.cq
	if d.addsQueues() {
		q, err := d.queueWithRoom()
		if err != nil {
			return err
		}
		q.endpoints++
		cq, e.queue = q.cq, q
	}
	return sys.EpBind(e.ep, &cq.Fid, sys.FI_TRANSMIT|sys.FI_RECV)
}

func (d *Device) queueWithRoom() (*queue, error) {
	for _, q := range d.queues {
		if q.endpoints < endpointsPerQueue {
			return q, nil
		}
	}
	if polled := d.cq; len(d.queues) > 0 {
		wakes := d.wakes.Load()
		if err := d.openQueue(); err != nil {
			d.cq = polled
			return nil, fmt.Errorf("open another completion queue: %w", d.explainLimit(err))
		}
		d.wakes.Store(wakes && d.wakes.Load())
		d.Interrupt() // a wait that is under way has not armed the new queue
	}
	d.queues = append(d.queues, &queue{cq: d.cq})
	return d.queues[len(d.queues)-1], nil
}

// nextQueue has the next poll read another queue, so that none starves.
func (d *Device) nextQueue() {
	d.polled = (d.polled + 1) % len(d.queues)
	d.cq = d.queues[d.polled].cq
}

// pollOtherQueues follows a poll that found nothing. It returns what fi_cq_read did for the last queue that it tried.
func (d *Device) pollOtherQueues() (n int) {
	header := &d.memory.header
	for range len(d.queues) - 1 {
		d.nextQueue()
		header.count, header.polls, header.cq = 0, 1, addressOf(d.cq)
		if n = run(header); !foundNothing(n) {
			break
		}
	}
	return n
}

func foundNothing(n int) bool { return n == 0 || n == -int(sys.FI_EAGAIN) }
