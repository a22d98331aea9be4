//go:build cgo && linux && !verbsvm

package verbs_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/dl"
	"github.com/weft-fabric/weft/sys/internal/fixture"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/rig"
)

// standIn opens a queue pair of testdata/device.c, and returns it with the reader of its journal.
func standIn(t *testing.T, old bool) (*verbs.QpEx, func() string) {
	device, err := dl.Open(fixture.Library(t, "testdata/device.c", "-isystem", rig.Headers(t, "rdma-core-65")))
	require.NoError(t, err)
	var c call.Frame
	qp := (*verbs.QpEx)(c.Call_p_i(sys.Func(device.Lookup("open_queue_pair", "")), call.Int(old)))
	return qp, func() string { return sys.GoString((*byte)(c.Call_p_(sys.Func(device.Lookup("take_journal", ""))))) }
}

func write(id uint64, list *[2]verbs.Sge) verbs.SendWr {
	wr := verbs.SendWr{WrId: id, Opcode: verbs.IBV_WR_RDMA_WRITE_WITH_IMM, SgList: &list[0], NumSge: 2, ImmData: sys.ToBe32(258)}
	wr.Wr.Rdma().RemoteAddr, wr.Wr.Rdma().Rkey = 1<<40, 6
	return wr
}

func TestPostSendTakesAListInGoMemoryAndSaysWhereItStopped(t *testing.T) {
	qp, journal := standIn(t, false)
	first, refused := write(1, &[2]verbs.Sge{1: {Length: 64}}), &verbs.SendWr{Opcode: verbs.IBV_WR_SEND}

	bad, err := verbs.PostSend(&qp.QpBase, &first)
	require.NoError(t, err)
	assert.Nil(t, bad)
	assert.Equal(t, "write qp=17 id=1 length=64 to=1099511627776 rkey=6 imm=258;", journal())

	first.Next = refused
	bad, err = verbs.PostSend(&qp.QpBase, &first)
	assert.Equal(t, syscall.ENOMEM, err)
	assert.Same(t, refused, bad)
}

func TestPollCqCountsOrFails(t *testing.T) {
	qp, _ := standIn(t, false)
	cq := &verbs.Cq{Context: qp.QpBase.Context}
	var wcs [3]verbs.Wc
	n, err := verbs.PollCq(cq, 2, &wcs[0])
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.EqualValues(t, 101, wcs[1].WrId)
	assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, wcs[1].Status)
	assert.EqualValues(t, 9, *wcs[1].InvalidatedRkey())
	assert.Zero(t, wcs[2])

	_, err = verbs.PollCq(cq, 0, &wcs[0])
	assert.Equal(t, syscall.EIO, err, "-1 with no errno")
}

func TestTheDataPathAllocatesNothing(t *testing.T) {
	if fixture.Instrumented {
		t.Skip("this build moves the requests to the heap")
	}
	qp, _ := standIn(t, false)
	cq := &verbs.Cq{Context: qp.QpBase.Context}
	var postErr, pollErr error
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		var list [2]verbs.Sge
		var wcs [4]verbs.Wc
		wr := write(1, &list)
		_, postErr = verbs.PostSend(&qp.QpBase, &wr)
		verbs.WrRdmaRead(qp, 1, 2)
		_, pollErr = verbs.PollCq(cq, 4, &wcs[0])
	}))
	assert.NoError(t, postErr)
	assert.NoError(t, pollErr)
}

// The members of both structs follow a pthread_mutex_t, which is larger on arm64.
func TestExtendedQueuePairsAndQueuesAgreeWithC(t *testing.T) {
	qp, journal := standIn(t, false)
	qp.WrId = 3
	verbs.WrRdmaRead(qp, 4, 1<<33)
	assert.Equal(t, "read id=3 rkey=4 from=8589934592;", journal())
	assert.Equal(t, syscall.EINVAL, verbs.WrComplete(qp))
	assert.PanicsWithValue(t, "ibv_wr_send: this object does not have the operation", func() { verbs.WrSend(qp) })

	cq, err := verbs.CreateCqEx(qp.QpBase.Context, &verbs.CqInitAttrEx{Cqe: 1})
	require.NoError(t, err)
	require.NoError(t, verbs.StartPoll(cq, &verbs.PollCqAttr{}))
	assert.EqualValues(t, 55, cq.WrId)
	assert.EqualValues(t, 200, verbs.WcReadSl(cq))
	assert.Equal(t, syscall.ENOENT, verbs.NextPoll(cq))

	_, err = verbs.CreateCqEx(qp.QpBase.Context, &verbs.CqInitAttrEx{})
	assert.Equal(t, syscall.EMFILE, err, "NULL comes with errno")
}

func TestOperationsAreFoundBackwardsFromTheContextAndOnlyWithinItsSize(t *testing.T) {
	qp, _ := standIn(t, false)
	var port verbs.PortAttr
	require.NoError(t, verbs.QueryPort(qp.QpBase.Context, 2, &port))
	assert.EqualValues(t, 2, port.Lid)

	qp, _ = standIn(t, true)
	context := qp.QpBase.Context
	_, err := verbs.CreateCqEx(context, &verbs.CqInitAttrEx{Cqe: 1})
	require.NoError(t, err, "the first member that the old device has")
	_, err = verbs.AllocNullMr(&verbs.Pd{Context: context})
	assert.Equal(t, syscall.EOPNOTSUPP, err)

	context.AbiCompat = nil
	_, err = verbs.CreateCqEx(context, &verbs.CqInitAttrEx{Cqe: 1})
	assert.Equal(t, syscall.EOPNOTSUPP, err, "a context with nothing in front of it")
}
