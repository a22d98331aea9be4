//go:build verbsvm

package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/rig"
)

func init() { childRoles["verbs-user"] = playVerbsUser }

// loopback is a queue pair on sys/verbs that is connected to itself.
type loopback struct {
	memory []byte
	mr     *verbs.Mr
	cq     *verbs.Cq
	qp     *verbs.Qp
}

func openLoopback() (l loopback, err error) {
	const port, ipv4GID, access = 1, 1, verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE
	list, err := verbs.GetDeviceList(new(int32))
	if err != nil {
		return l, err
	}
	defer verbs.FreeDeviceList(list)
	device, err := verbs.OpenDevice(*list)
	if err != nil {
		return l, err
	}
	pd, err := verbs.AllocPd(device)
	if err != nil {
		return l, err
	}
	if l.memory, err = unix.Mmap(-1, 0, 8*kib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
		return l, err
	}
	if l.mr, err = verbs.RegMr(pd, unsafe.Pointer(&l.memory[0]), uint64(len(l.memory)), access); err != nil {
		return l, err
	}
	if l.cq, err = verbs.CreateCq(device, 2, nil, nil, 0); err != nil {
		return l, err
	}
	if l.qp, err = verbs.CreateQp(pd, &verbs.QpInitAttr{
		QpType: verbs.IBV_QPT_RC, SendCq: l.cq, RecvCq: l.cq, SqSigAll: 1, Cap: verbs.QpCap{MaxSendWr: 1, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1},
	}); err != nil {
		return l, err
	}
	attr := verbs.QpAttr{
		PortNum: port, QpAccessFlags: access, PathMtu: verbs.IBV_MTU_1024, DestQpNum: l.qp.QpNum, Timeout: 20, RetryCnt: 7,
		AhAttr: verbs.AhAttr{PortNum: port, IsGlobal: 1, Grh: verbs.GlobalRoute{SgidIndex: ipv4GID, HopLimit: 1}},
	}
	enter := func(state verbs.QpState, mask int32) error {
		attr.QpState = state
		return verbs.ModifyQp(l.qp, &attr, verbs.IBV_QP_STATE|mask)
	}
	return l, errors.Join(
		verbs.QueryGid(device, port, ipv4GID, &attr.AhAttr.Grh.Dgid),
		enter(verbs.IBV_QPS_INIT, verbs.IBV_QP_PORT|verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_ACCESS_FLAGS),
		enter(verbs.IBV_QPS_RTR, verbs.IBV_QP_AV|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_DEST_QPN|verbs.IBV_QP_RQ_PSN|
			verbs.IBV_QP_MAX_DEST_RD_ATOMIC|verbs.IBV_QP_MIN_RNR_TIMER),
		enter(verbs.IBV_QPS_RTS, verbs.IBV_QP_SQ_PSN|verbs.IBV_QP_MAX_QP_RD_ATOMIC|verbs.IBV_QP_TIMEOUT|verbs.IBV_QP_RETRY_CNT|verbs.IBV_QP_RNR_RETRY))
}

// write has the device copy new bytes from the first half of the memory to the second.
func (l loopback) write(seed int) error {
	half, start := len(l.memory)/2, uint64(uintptr(unsafe.Pointer(&l.memory[0])))
	copy(l.memory, noise(seed, half))
	wr := verbs.SendWr{Opcode: verbs.IBV_WR_RDMA_WRITE, SgList: &verbs.Sge{Addr: start, Length: uint32(half), Lkey: l.mr.Lkey}, NumSge: 1}
	*wr.Wr.Rdma() = verbs.SendWrWrRdma{RemoteAddr: start + uint64(half), Rkey: l.mr.Rkey}
	if _, err := verbs.PostSend(l.qp, &wr); err != nil {
		return err
	}
	for deadline := time.Now().Add(hangLimit); time.Now().Before(deadline); runtime.Gosched() {
		var wc verbs.Wc
		if n, err := verbs.PollCq(l.cq, 1, &wc); err != nil || n == 1 && wc.Status != verbs.IBV_WC_SUCCESS {
			return errors.Join(fmt.Errorf("the write ended with %v", wc.Status), err)
		} else if n == 1 {
			return difference(noise(seed, half), l.memory[half:])
		}
	}
	return errors.New("the write did not end")
}

// playVerbsUser has the device open before, while and after a node uses it, and
// has both work on the same memory.
func playVerbsUser(parent *rig.Parent) error {
	l, err := openLoopback()
	if err == nil {
		err = l.write(0)
	}
	if err != nil {
		return err
	}
	parent.Send("before")
	err = withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		token, err := sdk.ParseToken(parent.Args[2])
		if err != nil {
			return err
		}
		peer, err := node.Dial(ctx, parent.Args[1])
		if err != nil {
			return err
		}
		remote, err := peer.Attach(ctx, token)
		if err != nil {
			return err
		}
		region, err := node.Register(l.memory)
		if err != nil {
			return err
		}
		for i := 0; i < 8 && err == nil; i++ {
			err = errors.Join(l.write(i+1), remote.Write(ctx, region.Span(4*kib, 4*kib), int64(i*4*kib)))
		}
		return errors.Join(err, region.Close(), node.Shutdown(ctx))
	})
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	parent.Send("libraries %d", len(slices.Compact(regexp.MustCompile(`/\S*libibverbs\.so\S*`).FindAllString(string(maps), -1))))
	return errors.Join(err, mapsErr, l.write(9))
}

func TestTheSDKSharesADeviceThatSysVerbsHasOpen(t *testing.T) {
	conformAlways(t, func(c *trial) {
		node := c.open()
		window := c.expose(c.alloc(node, 8*4*kib), sdk.ReadWrite)
		token, _ := window.Token().MarshalText()
		child := c.child("verbs-user", rig.Args(c.listen(node).Addr().String(), string(token)))
		child.Expect("before")
		assert.Equal(c, "1", child.Expect("libraries"))
		require.NoError(c, child.Wait())
		for i := range 8 {
			c.same(noise(i+1, 4*kib), window.Bytes()[i*4*kib:][:4*kib])
		}
	})
}

// missedReceives returns how often a packet has found no receive posted, on the whole device.
func missedReceives(c *trial) string {
	time.Sleep(20 * time.Millisecond) // the kernel serves a cached count for 12 ms
	count, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/send_rnr_err")
	require.NoError(c, err)
	return string(count)
}

func TestAFloodOfPacketsAlwaysFindsAReceive(t *testing.T) {
	conform(t, func(c *trial) {
		if c.dialled() != config.EndpointMsg {
			c.Skip("ofi_rxm posts receives of its own")
		}
		const senders, count = 8, 500
		d := c.duo()
		c.exchange(d)
		before := missedReceives(c)
		c.together(2*senders, func(role int) (err error) {
			for i := 0; i < count && err == nil; i++ {
				if tag := sdk.Tag(role / 2); role%2 == 0 {
					err = d.toB.Send(c.ctx, tag, numbered(i, 5*kib))
				} else {
					err = expectNumber(c.ctx, d.toA, tag, i, 5*kib)
				}
			}
			return err
		})
		assert.Equal(c, before, missedReceives(c))
	})
}
