//go:build verbsvm

package verbs_test

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/verbs"
)

func onBothAPIs(t *testing.T, body func(t *testing.T, a, b *side)) {
	for name, extended := range map[string]bool{"post_send": false, "wr": true} {
		t.Run(name, func(t *testing.T) {
			a, b := connectedPair(t, extended)
			body(t, a, b)
		})
	}
}

func TestDeviceDescribesItself(t *testing.T) {
	device := openRxe(t)
	var plain verbs.DeviceAttr
	var extended verbs.DeviceAttrEx
	require.NoError(t, verbs.QueryDevice(device, &plain))
	require.NoError(t, verbs.QueryDeviceEx(device, nil, &extended))
	assert.Equal(t, plain, extended.OrigAttr)
	assert.Equal(t, verbs.IBV_ATOMIC_HCA, plain.AtomicCap)
	assert.EqualValues(t, 1, plain.PhysPortCnt)

	var port verbs.PortAttr
	require.NoError(t, verbs.QueryPort(device, rxePort, &port))
	assert.Equal(t, verbs.IBV_PORT_ACTIVE, port.State)
	assert.EqualValues(t, verbs.IBV_LINK_LAYER_ETHERNET, port.LinkLayer)
	assert.ErrorIs(t, verbs.QueryPort(device, 9, &port), syscall.EINVAL)

	var gid verbs.GidEntry
	require.NoError(t, verbs.QueryGidEx(device, rxePort, rxeIPv4GID, &gid, 0))
	assert.Equal(t, os.Getenv("WEFT_TEST_BIND"), netip.AddrFrom16(*gid.Gid.Raw()).Unmap().String())
}

func TestSendGathersAndCarriesImmediateData(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, a, b *side) {
		// The pieces are equal because rxe's ibv_wr_set_sge_list takes each to be as long as the first.
		b.receive(1, b.entry(0, 8192))
		a.expect(a.do(work{id: 2, opcode: verbs.IBV_WR_SEND, local: []verbs.Sge{a.entry(5000, 3000), a.entry(7, 3000)}}), 2, verbs.IBV_WC_SEND)
		wc := b.next()
		b.expect(wc, 1, verbs.IBV_WC_RECV)
		assert.Equal(t, slices.Concat(a.memory[5000:8000], a.memory[7:3007]), b.memory[:wc.ByteLen])
		assert.Zero(t, wc.WcFlags&verbs.IBV_WC_WITH_IMM)

		b.receive(3, b.entry(0, 8))
		w := work{id: 4, opcode: verbs.IBV_WR_SEND_WITH_IMM, local: []verbs.Sge{a.entry(0, 8)}, immediate: sys.ToBe32(0x01020304)}
		a.expect(a.do(w), 4, verbs.IBV_WC_SEND)
		wc = b.next()
		assert.NotZero(t, wc.WcFlags&verbs.IBV_WC_WITH_IMM)
		assert.Equal(t, uint32(0x01020304), wc.ImmData.Host())
	})
}

func TestWriteAndReadReachRemoteMemory(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, a, b *side) {
		const size = 20_000
		w := work{id: 1, opcode: verbs.IBV_WR_RDMA_WRITE, local: []verbs.Sge{a.entry(0, size)}, address: b.address(3), key: b.mr.Rkey}
		a.expect(a.do(w), 1, verbs.IBV_WC_RDMA_WRITE)
		assert.Equal(t, slices.Concat([]byte{0, 0, 0}, a.memory[:size], []byte{0}), b.memory[:size+4])

		w.opcode, w.local = verbs.IBV_WR_RDMA_READ, []verbs.Sge{a.entry(size, size)}
		a.expect(a.do(w), 1, verbs.IBV_WC_RDMA_READ)
		assert.Equal(t, a.memory[:size], a.memory[size:2*size])

		b.receive(2, b.entry(0, 0))
		w.opcode, w.address, w.immediate = verbs.IBV_WR_RDMA_WRITE_WITH_IMM, b.address(2*size), sys.ToBe32(77)
		a.expect(a.do(w), 1, verbs.IBV_WC_RDMA_WRITE)
		wc := b.next()
		b.expect(wc, 2, verbs.IBV_WC_RECV_RDMA_WITH_IMM)
		assert.Equal(t, uint32(77), wc.ImmData.Host())
		assert.Equal(t, a.memory[:size], b.memory[2*size:3*size])
	})
}

func TestAtomicsReturnTheOldValue(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, a, b *side) {
		const big = 1 << 40
		binary.NativeEndian.PutUint64(b.memory[8:], 5)
		for _, c := range []struct {
			opcode                     verbs.WrOpcode
			completes                  verbs.WcOpcode
			compareAdd, swap, old, now uint64
		}{
			{verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WC_FETCH_ADD, big, 0, 5, big + 5},
			{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, 5, 9, big + 5, big + 5},
			{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, big + 5, 3 * big, big + 5, 3 * big},
			{verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WC_FETCH_ADD, 1<<64 - 1, 0, 3 * big, 3*big - 1},
		} {
			a.expect(a.do(work{
				id: 1, opcode: c.opcode, local: []verbs.Sge{a.entry(0, 8)},
				address: b.address(8), key: b.mr.Rkey, compareAdd: c.compareAdd, swap: c.swap,
			}), 1, c.completes)
			assert.Equal(t, c.old, binary.NativeEndian.Uint64(a.memory))
			assert.Equal(t, c.now, binary.NativeEndian.Uint64(b.memory[8:]))
		}
	})
}

func TestWrongKeyFailsTheWrite(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, a, b *side) {
		wc := a.do(work{id: 9, opcode: verbs.IBV_WR_RDMA_WRITE, local: []verbs.Sge{a.entry(0, 8)}, address: b.address(0), key: b.mr.Rkey ^ 1})
		assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, wc.Status)
		assert.Equal(t, uint64(9), wc.WrId)
		assert.Equal(t, make([]byte, 8), b.memory[:8])
	})
}

func TestChainIsPostedUpToItsFirstBadRequest(t *testing.T) {
	a, b := connectedPair(t, false)
	entries := []verbs.Sge{a.entry(0, 8), a.entry(0, 8), a.entry(0, 8)}
	second := &verbs.SendWr{Opcode: verbs.IBV_WR_SEND, SgList: &entries[0], NumSge: 3}
	first := &verbs.SendWr{WrId: 1, Opcode: verbs.IBV_WR_SEND, SgList: &entries[0], NumSge: 1, Next: second}
	b.receive(2, b.entry(0, 8))
	bad, err := verbs.PostSend(a.qp, first)
	assert.ErrorIs(t, err, syscall.EINVAL)
	assert.Same(t, second, bad)
	b.expect(b.next(), 2, verbs.IBV_WC_RECV)
}

func TestBatchOfInlineSendsIsCopiedAndPolledTogether(t *testing.T) {
	a, b := connectedPair(t, true)
	words := []string{"one", "two", "six"}
	verbs.WrStart(a.qpEx)
	verbs.WrSend(a.qpEx)
	verbs.WrSetSge(a.qpEx, a.mr.Lkey, a.address(0), 3)
	verbs.WrAbort(a.qpEx)

	verbs.WrStart(a.qpEx)
	for i, word := range words {
		b.receive(uint64(i), b.entry(3*i, 3))
		a.qpEx.WrId, a.qpEx.WrFlags = uint64(i), verbs.IBV_SEND_SIGNALED|verbs.IBV_SEND_INLINE
		text := []byte(word)
		verbs.WrSend(a.qpEx)
		verbs.WrSetInlineData(a.qpEx, unsafe.Pointer(&text[0]), 3)
		clear(text)
	}
	require.NoError(t, verbs.WrComplete(a.qpEx))
	for i := range words {
		a.expect(a.next(), uint64(i), verbs.IBV_WC_SEND)
	}
	// Acknowledged in order, a write proves that the receives before it have completed.
	a.do(work{opcode: verbs.IBV_WR_RDMA_WRITE, local: []verbs.Sge{a.entry(0, 1)}, address: b.address(100), key: b.mr.Rkey})
	assert.Equal(t, "onetwosix", string(b.memory[:9]))

	var ids []uint64
	err := verbs.StartPoll(b.cqEx, &verbs.PollCqAttr{})
	require.NoError(t, err)
	for ; err == nil; err = verbs.NextPoll(b.cqEx) {
		ids = append(ids, b.cqEx.WrId)
	}
	assert.ErrorIs(t, err, syscall.ENOENT)
	verbs.EndPoll(b.cqEx)
	assert.Equal(t, []uint64{0, 1, 2}, ids)
}

func TestChannelAnnouncesACompletion(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, a, b *side) {
		b.receive(1, b.entry(0, 8))
		require.NoError(t, verbs.ReqNotifyCq(b.cq, 0))
		a.do(work{opcode: verbs.IBV_WR_SEND, local: []verbs.Sge{a.entry(0, 8)}})
		var cq *verbs.Cq
		require.NoError(t, verbs.GetCqEvent(b.channel, &cq, new(unsafe.Pointer)))
		verbs.AckCqEvents(cq, 1)
		assert.Same(t, b.cq, cq)
		b.expect(b.next(), 1, verbs.IBV_WC_RECV)
	})
}

func TestPostingAndPollingAllocateNothing(t *testing.T) {
	a, b := connectedPair(t, false)
	var postErr error
	var last verbs.Wc
	allocations := testing.AllocsPerRun(20, func() {
		entry := a.entry(0, 8)
		wr := verbs.SendWr{Opcode: verbs.IBV_WR_RDMA_WRITE, SendFlags: verbs.IBV_SEND_SIGNALED, SgList: &entry, NumSge: 1}
		*wr.Wr.Rdma() = verbs.SendWrWrRdma{RemoteAddr: b.address(0), Rkey: b.mr.Rkey}
		if _, postErr = verbs.PostSend(a.qp, &wr); postErr == nil {
			last = a.next()
		}
	})
	require.NoError(t, postErr)
	a.expect(last, 0, verbs.IBV_WC_RDMA_WRITE)
	assert.Zero(t, allocations)
}

func TestRefusalsCarryTheirErrno(t *testing.T) {
	a, _ := connectedPair(t, false)
	_, err := verbs.RegMr(a.mr.Pd, a.mr.Addr, 8, verbs.IBV_ACCESS_REMOTE_WRITE)
	assert.ErrorIs(t, err, syscall.EINVAL, "remote write without local write")
	_, err = verbs.CreateCq(a.qp.Context, 1<<30, nil, nil, 0)
	assert.ErrorIs(t, err, syscall.EINVAL)
	assert.ErrorIs(t, verbs.DeallocPd(a.mr.Pd), syscall.EBUSY)
	assert.ErrorIs(t, verbs.ModifyQp(a.qp, &verbs.QpAttr{QpState: verbs.IBV_QPS_INIT}, verbs.IBV_QP_STATE), syscall.EINVAL)
}
