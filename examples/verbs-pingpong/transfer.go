package main

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys/verbs"
)

func (q *queuePair) entry(b []byte) *verbs.Sge {
	return &verbs.Sge{Addr: uint64(uintptr(unsafe.Pointer(&b[0]))), Length: uint32(len(b)), Lkey: q.mr.Lkey}
}

func (q *queuePair) postReceive() error {
	_, err := verbs.PostRecv(q.qp, &verbs.RecvWr{SgList: q.entry(q.inbox), NumSge: 1})
	return err
}

// send sends the outbox, and returns once it may be changed again.
func (q *queuePair) send() error {
	if _, err := verbs.PostSend(q.qp, &verbs.SendWr{Opcode: verbs.IBV_WR_SEND, SgList: q.entry(q.outbox), NumSge: 1}); err != nil {
		return err
	}
	for q.sending = true; q.sending; {
		if err := q.reap(); err != nil {
			return err
		}
	}
	return nil
}

// awaitMessage fills the inbox. The peer sends nothing more until it is
// answered, so the inbox can be posted again while it is still being read.
func (q *queuePair) awaitMessage() error {
	for !q.received {
		if err := q.reap(); err != nil {
			return err
		}
	}
	q.received = false
	return q.postReceive()
}

// reap handles one completion, or sleeps until there may be one.
func (q *queuePair) reap() error {
	var wc verbs.Wc
	n, err := verbs.PollCq(q.cq, 1, &wc)
	switch {
	case err != nil:
		return err
	case n == 0:
		return q.sleep()
	case wc.Status != verbs.IBV_WC_SUCCESS:
		return fmt.Errorf("an operation ended with %v", wc.Status)
	case wc.Opcode == verbs.IBV_WC_SEND:
		q.sending = false
	case int(wc.ByteLen) != len(q.inbox):
		return fmt.Errorf("the peer sent %d bytes, not %d; give both sides the same -s", wc.ByteLen, len(q.inbox))
	default:
		q.received = true
	}
	return nil
}

// sleep leaves the queue armed. Its caller polls next, so no completion is missed.
func (q *queuePair) sleep() error {
	n, err := unix.Poll([]unix.PollFd{{Fd: q.channel.Fd, Events: unix.POLLIN}}, int(patience.Milliseconds()))
	switch {
	case errors.Is(err, unix.EINTR):
		return nil
	case err != nil:
		return err
	case n == 0:
		return fmt.Errorf("the peer has been silent for %v", patience)
	}
	var cq *verbs.Cq
	if err := verbs.GetCqEvent(q.channel, &cq, new(unsafe.Pointer)); err != nil {
		return err
	}
	verbs.AckCqEvents(cq, 1)
	return verbs.ReqNotifyCq(cq, 0)
}
