//go:build verbsvm

package verbs_test

import (
	"errors"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/verbs"
)

const (
	rxePort, rxeIPv4GID = 1, 1
	sideMemory          = 64 << 10
	remoteRights        = verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_WRITE | verbs.IBV_ACCESS_REMOTE_ATOMIC
)

// A side is one queue pair with its own registered memory. An extended one
// posts with ibv_wr_* and polls with ibv_start_poll.
type side struct {
	*testing.T
	memory  []byte
	mr      *verbs.Mr
	channel *verbs.CompChannel
	cq      *verbs.Cq
	qp      *verbs.Qp
	cqEx    *verbs.CqEx
	qpEx    *verbs.QpEx
}

// keep checks that an object was created, and destroys it when the test ends.
func keep[T any](t *testing.T, destroy func(*T) error) func(*T, error) *T {
	return func(object *T, err error) *T {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, destroy(object)) })
		return object
	}
}

func openRxe(t *testing.T) *verbs.Context {
	var count int32
	list, err := verbs.GetDeviceList(&count)
	require.NoError(t, err)
	defer verbs.FreeDeviceList(list)
	for _, device := range unsafe.Slice(list, count) {
		if name, _ := verbs.GetDeviceName(device); name == "rxe0" {
			return keep(t, verbs.CloseDevice)(verbs.OpenDevice(device))
		}
	}
	require.FailNow(t, "there is no rxe0")
	return nil
}

func newSide(t *testing.T, device *verbs.Context, extended bool) *side {
	memory, err := unix.Mmap(-1, 0, sideMemory, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(memory)) })
	pd := keep(t, verbs.DeallocPd)(verbs.AllocPd(device))
	s := &side{T: t, memory: memory}
	s.mr = keep(t, verbs.DeregMr)(verbs.RegMr(pd, unsafe.Pointer(&memory[0]), sideMemory, verbs.IBV_ACCESS_LOCAL_WRITE|remoteRights))
	s.channel = keep(t, verbs.DestroyCompChannel)(verbs.CreateCompChannel(device))
	limits := verbs.QpCap{MaxSendWr: 16, MaxRecvWr: 16, MaxSendSge: 2, MaxRecvSge: 1, MaxInlineData: 32}
	if !extended {
		s.cq = keep(t, verbs.DestroyCq)(verbs.CreateCq(device, 32, nil, s.channel, 0))
		s.qp = keep(t, verbs.DestroyQp)(verbs.CreateQp(pd, &verbs.QpInitAttr{QpType: verbs.IBV_QPT_RC, SendCq: s.cq, RecvCq: s.cq, Cap: limits}))
		return s
	}
	s.cqEx, err = verbs.CreateCqEx(device, &verbs.CqInitAttrEx{Cqe: 32, Channel: s.channel, WcFlags: verbs.IBV_WC_STANDARD_FLAGS})
	s.cq = keep(t, verbs.DestroyCq)(verbs.CqExToCq(s.cqEx), err)
	s.qp = keep(t, verbs.DestroyQp)(verbs.CreateQpEx(device, &verbs.QpInitAttrEx{
		QpType: verbs.IBV_QPT_RC, SendCq: s.cq, RecvCq: s.cq, Cap: limits, Pd: pd,
		CompMask: verbs.IBV_QP_INIT_ATTR_PD | verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		SendOpsFlags: verbs.IBV_QP_EX_WITH_SEND | verbs.IBV_QP_EX_WITH_SEND_WITH_IMM |
			verbs.IBV_QP_EX_WITH_RDMA_READ | verbs.IBV_QP_EX_WITH_RDMA_WRITE | verbs.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			verbs.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | verbs.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
	}))
	s.qpEx, err = verbs.QpToQpEx(s.qp)
	require.NoError(t, err)
	return s
}

func (s *side) connectTo(peer *side) {
	attr := verbs.QpAttr{
		PortNum: rxePort, QpAccessFlags: remoteRights, PathMtu: verbs.IBV_MTU_1024, DestQpNum: peer.qp.QpNum,
		AhAttr:      verbs.AhAttr{PortNum: rxePort, IsGlobal: 1, Grh: verbs.GlobalRoute{SgidIndex: rxeIPv4GID, HopLimit: 1}},
		MaxRdAtomic: 4, MaxDestRdAtomic: 4, MinRnrTimer: 12, Timeout: 20, RetryCnt: 7, RnrRetry: 7,
	}
	require.NoError(s, verbs.QueryGid(peer.qp.Context, rxePort, rxeIPv4GID, &attr.AhAttr.Grh.Dgid))
	enter := func(state verbs.QpState, mask int32) {
		attr.QpState = state
		require.NoError(s, verbs.ModifyQp(s.qp, &attr, verbs.IBV_QP_STATE|mask), state)
	}
	enter(verbs.IBV_QPS_INIT, verbs.IBV_QP_PORT|verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_ACCESS_FLAGS)
	enter(verbs.IBV_QPS_RTR, verbs.IBV_QP_AV|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_DEST_QPN|verbs.IBV_QP_RQ_PSN|
		verbs.IBV_QP_MAX_DEST_RD_ATOMIC|verbs.IBV_QP_MIN_RNR_TIMER)
	enter(verbs.IBV_QPS_RTS, verbs.IBV_QP_SQ_PSN|verbs.IBV_QP_MAX_QP_RD_ATOMIC|verbs.IBV_QP_TIMEOUT|
		verbs.IBV_QP_RETRY_CNT|verbs.IBV_QP_RNR_RETRY)
}

func connectedPair(t *testing.T, extended bool) (a, b *side) {
	device := openRxe(t)
	a, b = newSide(t, device, extended), newSide(t, device, extended)
	a.connectTo(b)
	b.connectTo(a)
	for i := range a.memory {
		a.memory[i] = byte(1 + i%251)
	}
	return a, b
}

func (s *side) address(offset int) uint64 { return uint64(uintptr(unsafe.Pointer(&s.memory[offset]))) }

func (s *side) entry(offset, length int) verbs.Sge {
	return verbs.Sge{Addr: s.address(offset), Length: uint32(length), Lkey: s.mr.Lkey}
}

func (s *side) receive(id uint64, into verbs.Sge) {
	_, err := verbs.PostRecv(s.qp, &verbs.RecvWr{WrId: id, SgList: &into, NumSge: 1})
	require.NoError(s, err)
}

// work is a request in a form that both ways of posting can take.
type work struct {
	id               uint64
	opcode           verbs.WrOpcode
	local            []verbs.Sge
	address          uint64
	key              uint32
	immediate        sys.Be32
	compareAdd, swap uint64
}

// do posts w and returns its completion.
func (s *side) do(w work) verbs.Wc {
	s.Helper()
	if s.qpEx != nil {
		require.NoError(s, s.postExtended(w))
		return s.next()
	}
	wr := verbs.SendWr{
		WrId: w.id, Opcode: w.opcode, SendFlags: verbs.IBV_SEND_SIGNALED,
		SgList: &w.local[0], NumSge: int32(len(w.local)), ImmData: w.immediate,
	}
	if w.opcode == verbs.IBV_WR_ATOMIC_FETCH_AND_ADD || w.opcode == verbs.IBV_WR_ATOMIC_CMP_AND_SWP {
		*wr.Wr.Atomic() = verbs.SendWrWrAtomic{RemoteAddr: w.address, Rkey: w.key, CompareAdd: w.compareAdd, Swap: w.swap}
	} else {
		*wr.Wr.Rdma() = verbs.SendWrWrRdma{RemoteAddr: w.address, Rkey: w.key}
	}
	_, err := verbs.PostSend(s.qp, &wr)
	require.NoError(s, err)
	return s.next()
}

func (s *side) postExtended(w work) error {
	qp := s.qpEx
	verbs.WrStart(qp)
	qp.WrId, qp.WrFlags = w.id, verbs.IBV_SEND_SIGNALED
	switch w.opcode {
	case verbs.IBV_WR_SEND:
		verbs.WrSend(qp)
	case verbs.IBV_WR_SEND_WITH_IMM:
		verbs.WrSendImm(qp, w.immediate)
	case verbs.IBV_WR_RDMA_READ:
		verbs.WrRdmaRead(qp, w.key, w.address)
	case verbs.IBV_WR_RDMA_WRITE:
		verbs.WrRdmaWrite(qp, w.key, w.address)
	case verbs.IBV_WR_RDMA_WRITE_WITH_IMM:
		verbs.WrRdmaWriteImm(qp, w.key, w.address, w.immediate)
	case verbs.IBV_WR_ATOMIC_FETCH_AND_ADD:
		verbs.WrAtomicFetchAdd(qp, w.key, w.address, w.compareAdd)
	case verbs.IBV_WR_ATOMIC_CMP_AND_SWP:
		verbs.WrAtomicCmpSwp(qp, w.key, w.address, w.compareAdd, w.swap)
	}
	if first := w.local[0]; len(w.local) == 1 {
		verbs.WrSetSge(qp, first.Lkey, first.Addr, first.Length)
	} else {
		verbs.WrSetSgeList(qp, uint64(len(w.local)), &w.local[0])
	}
	return verbs.WrComplete(qp)
}

func (s *side) poll() (wc verbs.Wc, found bool, err error) {
	if s.cqEx == nil {
		n, err := verbs.PollCq(s.cq, 1, &wc)
		return wc, n == 1, err
	}
	cq := s.cqEx
	if err := verbs.StartPoll(cq, &verbs.PollCqAttr{}); errors.Is(err, syscall.ENOENT) {
		return wc, false, nil
	} else if err != nil {
		return wc, false, err
	}
	defer verbs.EndPoll(cq)
	return verbs.Wc{
		WrId: cq.WrId, Status: cq.Status, Opcode: verbs.WcReadOpcode(cq), ByteLen: verbs.WcReadByteLen(cq),
		QpNum: verbs.WcReadQpNum(cq), WcFlags: verbs.WcReadWcFlags(cq), ImmData: verbs.WcReadImmData(cq),
	}, true, nil
}

func (s *side) next() verbs.Wc {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.Gosched() {
		wc, found, err := s.poll()
		if err != nil {
			require.NoError(s, err)
		}
		if found {
			return wc
		}
	}
	require.FailNow(s, "no completion came")
	return verbs.Wc{}
}

func (s *side) expect(wc verbs.Wc, id uint64, opcode verbs.WcOpcode) {
	s.Helper()
	require.Equal(s, verbs.IBV_WC_SUCCESS, wc.Status)
	assert.Equal(s, verbs.Wc{WrId: id, Opcode: opcode, QpNum: s.qp.QpNum}, verbs.Wc{WrId: wc.WrId, Opcode: wc.Opcode, QpNum: wc.QpNum})
}
