//go:build linux && cgo

package efadv_test

import (
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func sizeOf[T any](value *T) uint32 { return uint32(unsafe.Sizeof(*value)) }

func TestQueuePairOnTheEmulatedDeviceSendsToItself(t *testing.T) {
	if efaemu.Rerun(t, efaemu.Options{MaxRMASize: 123456, MaxDelay: efaemu.None}) == nil {
		return
	}
	list, err := verbs.GetDeviceList(nil)
	require.NoError(t, err)
	device, err := verbs.OpenDevice(*list)
	require.NoError(t, err)
	var limits efadv.DeviceAttr
	require.NoError(t, efadv.QueryDevice(device, &limits, sizeOf(&limits)))
	assert.EqualValues(t, 123456, limits.MaxRdmaSize)
	assert.NotZero(t, limits.DeviceCaps&efadv.EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE)

	pd, err := verbs.AllocPd(device)
	require.NoError(t, err)
	channel, err := verbs.CreateCompChannel(device)
	require.NoError(t, err)
	cqAttr := efadv.CqInitAttr{WcFlags: efadv.EFADV_WC_EX_WITH_SGID}
	cq, err := efadv.CreateCq(device, &verbs.CqInitAttrEx{Cqe: 4, Channel: channel}, &cqAttr, sizeOf(&cqAttr))
	require.NoError(t, err)
	plainCq := verbs.CqExToCq(cq)
	assert.ErrorIs(t, efadv.QueryCq(plainCq, &efadv.CqAttr{}, sizeOf(&efadv.CqAttr{})), syscall.EOPNOTSUPP)

	qpAttr := efadv.QpInitAttr{DriverQpType: efadv.EFADV_QP_DRIVER_TYPE_SRD}
	qp, err := efadv.CreateQpEx(device, &verbs.QpInitAttrEx{
		QpType: verbs.IBV_QPT_DRIVER, Pd: pd, SendCq: plainCq, RecvCq: plainCq, Cap: verbs.QpCap{MaxSendWr: 1, MaxRecvWr: 1},
	}, &qpAttr, sizeOf(&qpAttr))
	require.NoError(t, err)
	require.NoError(t, verbs.ModifyQp(qp, &verbs.QpAttr{QpState: verbs.IBV_QPS_RTS, Qkey: 7}, verbs.IBV_QP_STATE|verbs.IBV_QP_QKEY))
	path := verbs.AhAttr{IsGlobal: 1, PortNum: 1}
	require.NoError(t, verbs.QueryGid(device, 1, 0, &path.Grh.Dgid))
	ah, err := verbs.CreateAh(pd, &path)
	require.NoError(t, err)
	handle := efadv.AhAttr{Ahn: 0xffff}
	require.NoError(t, efadv.QueryAh(ah, &handle, sizeOf(&handle)))

	_, err = verbs.PostRecv(qp, &verbs.RecvWr{WrId: 5})
	require.NoError(t, err)
	require.NoError(t, verbs.ReqNotifyCq(plainCq, 0))
	poster, err := verbs.QpToQpEx(qp)
	require.NoError(t, err)
	verbs.WrStart(poster)
	verbs.WrSend(poster)
	verbs.WrSetUdAddr(poster, ah, qp.QpNum, 7)
	require.NoError(t, verbs.WrComplete(poster))

	// With no delays, the receive completes first.
	require.NoError(t, verbs.GetCqEvent(channel, new(*verbs.Cq), new(unsafe.Pointer)))
	require.NoError(t, verbs.StartPoll(cq, &verbs.PollCqAttr{}))
	defer verbs.EndPoll(cq)
	assert.EqualValues(t, 5, cq.WrId)
	assert.EqualValues(t, handle.Ahn, verbs.WcReadSlid(cq))
	direct, err := efadv.CqFromIbvCqEx(cq)
	require.NoError(t, err)
	assert.False(t, efadv.WcIsUnsolicited(direct))
	assert.ErrorIs(t, efadv.WcReadSgid(direct, new(verbs.Gid)), syscall.ENOENT, "a known sender goes by its handle")
}
