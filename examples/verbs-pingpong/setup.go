package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/verbs"
)

const port = 1

// queuePair is one end of the connection, with everything that it stands on.
type queuePair struct {
	address       address
	inbox, outbox []byte

	gidIndex int
	channel  *verbs.CompChannel
	cq       *verbs.Cq
	mr       *verbs.Mr
	qp       *verbs.Qp
	closers  []func() error

	sending, received bool
}

func openDevice(name string) (*verbs.Context, error) {
	var count int32
	list, err := verbs.GetDeviceList(&count)
	if err != nil {
		return nil, fmt.Errorf("list RDMA devices: %w", err)
	}
	defer verbs.FreeDeviceList(list)
	var names []string
	for _, device := range unsafe.Slice(list, count) {
		names = append(names, sys.GoString(&device.Name[0]))
		if name == "" || name == names[len(names)-1] {
			return verbs.OpenDevice(device)
		}
	}
	return nil, fmt.Errorf("no RDMA device %q; this host has %q", name, names)
}

// open leaves q with a receive posted. Even if it fails, q must be closed.
func (q *queuePair) open(o options) error {
	device, err := openDevice(o.device)
	if err != nil {
		return err
	}
	q.onClose(func() error { return verbs.CloseDevice(device) })
	pd, err := verbs.AllocPd(device)
	if err != nil {
		return fmt.Errorf("allocate a protection domain: %w", err)
	}
	q.onClose(func() error { return verbs.DeallocPd(pd) })
	if err := q.register(pd, o.size); err != nil {
		return fmt.Errorf("register %d bytes (see ulimit -l): %w", 2*o.size, err)
	}
	if err := q.createQueues(pd); err != nil {
		return fmt.Errorf("create the queues: %w", err)
	}
	if err := q.findAddress(device, o.gidIndex); err != nil {
		return fmt.Errorf("find the port's address: %w", err)
	}
	return q.postReceive()
}

// register maps the buffers outside Go's heap, since the device keeps using them.
func (q *queuePair) register(pd *verbs.Pd, size int) error {
	memory, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	q.onClose(func() error { return unix.Munmap(memory) })
	q.inbox, q.outbox = memory[:size], memory[size:]
	if q.mr, err = verbs.RegMr(pd, unsafe.Pointer(&memory[0]), uint64(len(memory)), verbs.IBV_ACCESS_LOCAL_WRITE); err != nil {
		return err
	}
	q.onClose(func() error { return verbs.DeregMr(q.mr) })
	return nil
}

func (q *queuePair) createQueues(pd *verbs.Pd) (err error) {
	if q.channel, err = verbs.CreateCompChannel(pd.Context); err != nil {
		return err
	}
	q.onClose(func() error { return verbs.DestroyCompChannel(q.channel) })
	if q.cq, err = verbs.CreateCq(pd.Context, 2, nil, q.channel, 0); err != nil {
		return err
	}
	q.onClose(func() error { return verbs.DestroyCq(q.cq) })
	q.qp, err = verbs.CreateQp(pd, &verbs.QpInitAttr{
		QpType: verbs.IBV_QPT_RC, SendCq: q.cq, RecvCq: q.cq, SqSigAll: 1,
		Cap: verbs.QpCap{MaxSendWr: 1, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1},
	})
	if err != nil {
		return err
	}
	q.onClose(func() error { return verbs.DestroyQp(q.qp) })
	if err := verbs.ReqNotifyCq(q.cq, 0); err != nil {
		return err
	}
	return verbs.ModifyQp(q.qp, &verbs.QpAttr{QpState: verbs.IBV_QPS_INIT, PortNum: port},
		verbs.IBV_QP_STATE|verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_PORT|verbs.IBV_QP_ACCESS_FLAGS)
}

func (q *queuePair) findAddress(device *verbs.Context, gidIndex int) error {
	var attr verbs.PortAttr
	if err := verbs.QueryPort(device, port, &attr); err != nil {
		return err
	}
	q.gidIndex = gidIndex
	q.address = address{lid: attr.Lid, qpn: q.qp.QpNum, packet: rand.Uint32N(1 << 24)}
	if gidIndex >= 0 {
		return verbs.QueryGid(device, port, int32(gidIndex), &q.address.gid)
	}
	if attr.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET {
		return errors.New("a RoCE port has no LID; choose a GID with -g (ibv_devinfo -v lists them)")
	}
	return nil
}

// connect takes q through ready-to-receive to ready-to-send.
func (q *queuePair) connect(peer address) error {
	path := verbs.AhAttr{Dlid: peer.lid, PortNum: port}
	if q.gidIndex >= 0 {
		path.IsGlobal = 1
		path.Grh = verbs.GlobalRoute{Dgid: peer.gid, SgidIndex: uint8(q.gidIndex), HopLimit: 64}
	}
	err := verbs.ModifyQp(q.qp, &verbs.QpAttr{
		QpState: verbs.IBV_QPS_RTR, AhAttr: path, PathMtu: verbs.IBV_MTU_1024,
		DestQpNum: peer.qpn, RqPsn: peer.packet, MinRnrTimer: 12,
	}, verbs.IBV_QP_STATE|verbs.IBV_QP_AV|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_DEST_QPN|
		verbs.IBV_QP_RQ_PSN|verbs.IBV_QP_MAX_DEST_RD_ATOMIC|verbs.IBV_QP_MIN_RNR_TIMER)
	if err != nil {
		return fmt.Errorf("find a path to the peer: %w", err)
	}
	// Timeout 18 is about a second, and 7 retries of a missing receive means for ever.
	return verbs.ModifyQp(q.qp, &verbs.QpAttr{QpState: verbs.IBV_QPS_RTS, SqPsn: q.address.packet, Timeout: 18, RetryCnt: 7, RnrRetry: 7},
		verbs.IBV_QP_STATE|verbs.IBV_QP_SQ_PSN|verbs.IBV_QP_TIMEOUT|verbs.IBV_QP_RETRY_CNT|
			verbs.IBV_QP_RNR_RETRY|verbs.IBV_QP_MAX_QP_RD_ATOMIC)
}

func (q *queuePair) onClose(closer func() error) { q.closers = append(q.closers, closer) }

func (q *queuePair) close() (err error) {
	for _, closer := range slices.Backward(q.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
