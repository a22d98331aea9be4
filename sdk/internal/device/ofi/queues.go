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

func (w *Worker) addsQueues() bool { return w.traits.Hardware && w.traits.FewReceives }

// bindQueue binds an endpoint to a completion queue that has room for it.
func (e *Endpoint) bindQueue() error {
	w := e.worker
	cq := w.cq
	if w.addsQueues() {
		q, err := w.queueWithRoom()
		if err != nil {
			return err
		}
		q.endpoints++
		cq, e.queue = q.cq, q
	}
	return sys.EpBind(e.ep, &cq.Fid, sys.FI_TRANSMIT|sys.FI_RECV)
}

func (w *Worker) queueWithRoom() (*queue, error) {
	for _, q := range w.queues {
		if q.endpoints < endpointsPerQueue {
			return q, nil
		}
	}
	if polled := w.cq; len(w.queues) > 0 {
		wakes := w.wakes.Load()
		if err := w.openQueue(); err != nil {
			w.cq = polled
			return nil, fmt.Errorf("open another completion queue: %w", w.explainLimit(err))
		}
		w.wakes.Store(wakes && w.wakes.Load())
		w.Interrupt() // a wait that is under way has not armed the new queue
	}
	w.queues = append(w.queues, &queue{cq: w.cq})
	return w.queues[len(w.queues)-1], nil
}

// nextQueue has the next poll read another queue, so that none starves.
func (w *Worker) nextQueue() {
	w.polled = (w.polled + 1) % len(w.queues)
	w.cq = w.queues[w.polled].cq
}

// pollOtherQueues follows a poll that found nothing. It returns what fi_cq_read did for the last queue that it tried.
func (w *Worker) pollOtherQueues() (n int) {
	header := &w.memory.header
	for range len(w.queues) - 1 {
		w.nextQueue()
		header.count, header.polls, header.cq = 0, 1, addressOf(w.cq)
		if n = run(header); !foundNothing(n) {
			break
		}
	}
	return n
}

func foundNothing(n int) bool { return n == 0 || n == -int(sys.FI_EAGAIN) }
