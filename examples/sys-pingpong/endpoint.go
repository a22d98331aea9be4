package main

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/weft-fabric/weft/sys"
)

// patience is how long one operation may take, and so how long a server waits for its client.
const patience = time.Minute

// operation is all that the provider keeps while a send or a receive is in flight.
// So it lives on the C heap, where Go's collector cannot move or free it.
type operation struct {
	context sys.Context2 // first, so that a completion's context is the operation
	buffer  [64]byte
	length  uint64
	done    bool
}

// endpoint is a reliable unconnected endpoint with one peer.
type endpoint struct {
	name   []byte
	peer   sys.Addr
	info   *sys.Info
	av     *sys.FidAv
	cq     *sys.FidCq
	ep     *sys.FidEp
	opened []*sys.Fid
	tx, rx *operation
}

func open() (*endpoint, error) {
	hints, err := sys.Allocinfo()
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(hints)
	hints.Caps, hints.Mode = sys.FI_MSG, sys.FI_CONTEXT|sys.FI_CONTEXT2
	hints.EpAttr.Type = sys.FI_EP_RDM
	hints.FabricAttr.ProvName = sys.CString("tcp")

	e := &endpoint{tx: sys.New[operation](), rx: sys.New[operation]()}
	if err = sys.Getinfo(sys.APIVersion(), "127.0.0.1", "", sys.FI_SOURCE, hints, &e.info); err == nil {
		err = e.openObjects()
	}
	if err != nil {
		e.close()
		return nil, fmt.Errorf("open a tcp endpoint: %w", err)
	}
	return e, nil
}

func (e *endpoint) openObjects() error {
	var fabric *sys.FidFabric
	if err := sys.Fabric(e.info.FabricAttr, &fabric, nil); err != nil {
		return err
	}
	e.opened = append(e.opened, &fabric.Fid)
	var domain *sys.FidDomain
	if err := sys.Domain(fabric, e.info, &domain, nil); err != nil {
		return err
	}
	e.opened = append(e.opened, &domain.Fid)
	if err := sys.AvOpen(domain, &sys.AvAttr{Type: sys.FI_AV_TABLE}, &e.av, nil); err != nil {
		return err
	}
	e.opened = append(e.opened, &e.av.Fid)
	if err := sys.CqOpen(domain, &sys.CqAttr{Format: sys.FI_CQ_FORMAT_MSG, WaitObj: sys.FI_WAIT_UNSPEC}, &e.cq, nil); err != nil {
		return err
	}
	e.opened = append(e.opened, &e.cq.Fid)
	if err := sys.Endpoint(domain, e.info, &e.ep, nil); err != nil {
		return err
	}
	e.opened = append(e.opened, &e.ep.Fid)
	if err := errors.Join(sys.EpBind(e.ep, &e.av.Fid, 0), sys.EpBind(e.ep, &e.cq.Fid, sys.FI_SEND|sys.FI_RECV)); err != nil {
		return err
	}
	if err := sys.Enable(e.ep); err != nil {
		return err
	}
	var name [sys.FI_NAME_MAX]byte
	length := uint64(len(name))
	if err := sys.Getname(&e.ep.Fid, unsafe.Pointer(&name), &length); err != nil {
		return err
	}
	e.name = name[:length]
	return e.postReceive()
}

// close goes in reverse, and frees the operations only when the provider can no longer touch them.
func (e *endpoint) close() {
	for _, fid := range slices.Backward(e.opened) {
		_ = sys.Close(fid) // the process is about to end
	}
	sys.Freeinfo(e.info)
	sys.Free(unsafe.Pointer(e.tx))
	sys.Free(unsafe.Pointer(e.rx))
}

func (e *endpoint) setPeer(name []byte) error {
	// libfabric reads a whole address, however long the slice is.
	if len(name) != len(e.name) {
		return fmt.Errorf("an address has %d bytes, not %d", len(e.name), len(name))
	}
	inserted, err := sys.AvInsert(e.av, unsafe.Pointer(&name[0]), 1, &e.peer, 0, nil)
	if err == nil && inserted != 1 {
		err = fmt.Errorf("%x is not an address", name)
	}
	return err
}

func (e *endpoint) send(message []byte) error {
	length := copy(e.tx.buffer[:], message)
	e.tx.done = false
	err := e.retry(func() error {
		return sys.Send(e.ep, unsafe.Pointer(&e.tx.buffer), uint64(length), 0, e.peer, unsafe.Pointer(e.tx))
	})
	if err != nil {
		return fmt.Errorf("send: %w", err)
	}
	return e.await(e.tx)
}

// receive returns the next message, and keeps a receive posted for the one after.
func (e *endpoint) receive() ([]byte, error) {
	if err := e.await(e.rx); err != nil {
		return nil, err
	}
	message := slices.Clone(e.rx.buffer[:e.rx.length])
	return message, e.postReceive()
}

func (e *endpoint) postReceive() error {
	e.rx.done = false
	return e.retry(func() error {
		return sys.Recv(e.ep, unsafe.Pointer(&e.rx.buffer), uint64(len(e.rx.buffer)), 0, sys.FI_ADDR_UNSPEC, unsafe.Pointer(e.rx))
	})
}

func (e *endpoint) await(op *operation) error {
	return e.retry(func() error {
		if op.done {
			return nil
		}
		return sys.FI_EAGAIN
	})
}

// retry repeats try while it says FI_EAGAIN. In between it reads the completion
// queue, without which the provider makes no progress.
func (e *endpoint) retry(try func() error) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if err := try(); !errors.Is(err, sys.FI_EAGAIN) {
			return err
		}
		var entry sys.CqMsgEntry
		switch _, err := sys.CqSread(e.cq, unsafe.Pointer(&entry), 1, nil, 10); {
		case err == nil:
			op := (*operation)(entry.OpContext)
			op.length, op.done = entry.Len, true
		case errors.Is(err, sys.FI_EAVAIL):
			var failure sys.CqErrEntry
			if _, err := sys.CqReaderr(e.cq, &failure, 0); err != nil {
				return err
			}
			return sys.Errno(max(failure.Err, -failure.Err))
		case !errors.Is(err, sys.FI_EAGAIN) && !errors.Is(err, sys.FI_EINTR):
			return err
		}
	}
	return sys.FI_ETIMEDOUT
}
