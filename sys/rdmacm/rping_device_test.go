//go:build verbsvm

package rdmacm_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/rdmacm"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/rig"
)

// In rping, the client advertises a source and then a sink. The server reads the
// one, writes its text to the other, and sends a message after each.
const (
	pings, pingSize = 5, 2000
	advertSize      = 16 // address, key and size, big-endian
	waitMs          = 60_000
)

var parameters = rdmacm.ConnParam{ResponderResources: 1, InitiatorDepth: 1, RetryCount: 7, RnrRetryCount: 7}

func deviceAddress() netip.Addr { return netip.MustParseAddr(os.Getenv("WEFT_TEST_BIND")) }

// newID returns an identifier with an event channel of its own.
func newID(t *testing.T) (id *rdmacm.CmId) {
	channel, err := rdmacm.CreateEventChannel()
	require.NoError(t, err)
	t.Cleanup(func() { rdmacm.DestroyEventChannel(channel) })
	require.NoError(t, rdmacm.CreateId(channel, &id, nil, rdmacm.RDMA_PS_TCP))
	t.Cleanup(func() { assert.NoError(t, rdmacm.DestroyId(id)) })
	return id
}

// event is what outlives the acknowledgement of a CmEvent.
type event struct {
	kind    rdmacm.CmEventType
	id      *rdmacm.CmId
	private string
}

func nextEvent(t *testing.T, channel *rdmacm.EventChannel) event {
	t.Helper()
	ready, err := 0, error(unix.EINTR)
	for err == unix.EINTR { //nolint:errorlint // It is a bare errno.
		ready, err = unix.Poll([]unix.PollFd{{Fd: channel.Fd, Events: unix.POLLIN}}, waitMs)
	}
	require.Equal(t, 1, ready, "no event came: %v", err)
	var e *rdmacm.CmEvent
	require.NoError(t, rdmacm.GetCmEvent(channel, &e))
	defer func() { assert.NoError(t, rdmacm.AckCmEvent(e)) }()
	conn := e.Param.Conn()
	private := unsafe.Slice((*byte)(conn.PrivateData), conn.PrivateDataLen)
	return event{e.Event, e.Id, string(bytes.TrimRight(private, "\x00"))}
}

func expectEvent(t *testing.T, id *rdmacm.CmId, want rdmacm.CmEventType) event {
	t.Helper()
	e := nextEvent(t, id.Channel)
	require.Equal(t, want, e.kind)
	return e
}

func listen(t *testing.T) (*rdmacm.CmId, netip.AddrPort) {
	id := newID(t)
	require.NoError(t, rdmacm.BindAddr(id, sys.NewSockaddr(netip.AddrPortFrom(deviceAddress(), 0))))
	require.NoError(t, rdmacm.Listen(id, 1))
	port, err := rdmacm.GetSrcPort(id)
	require.NoError(t, err)
	address := rdmacm.GetLocalAddr(id).AddrPort()
	require.Equal(t, netip.AddrPortFrom(deviceAddress(), port.Host()), address)
	return id, address
}

// requested waits for a client, and returns the identifier that stands for it.
func requested(t *testing.T, listener *rdmacm.CmId) event {
	e := expectEvent(t, listener, rdmacm.RDMA_CM_EVENT_CONNECT_REQUEST)
	t.Cleanup(func() { assert.NoError(t, rdmacm.DestroyId(e.id)) })
	return e
}

func resolve(t *testing.T, server netip.AddrPort) *rdmacm.CmId {
	id := newID(t)
	require.NoError(t, rdmacm.ResolveAddr(id, nil, sys.NewSockaddr(server), waitMs))
	expectEvent(t, id, rdmacm.RDMA_CM_EVENT_ADDR_RESOLVED)
	require.NoError(t, rdmacm.ResolveRoute(id, waitMs))
	expectEvent(t, id, rdmacm.RDMA_CM_EVENT_ROUTE_RESOLVED)
	return id
}

// connection is a queue pair on the queues and domain that librdmacm supplies.
type connection struct {
	*testing.T
	id                          *rdmacm.CmId
	mr                          *verbs.Mr
	inbox, outbox, source, sink []byte
}

func newConnection(t *testing.T, id *rdmacm.CmId) *connection {
	require.NoError(t, rdmacm.CreateQp(id, nil, &verbs.QpInitAttr{
		QpType: verbs.IBV_QPT_RC, SqSigAll: 1, Cap: verbs.QpCap{MaxSendWr: 2, MaxRecvWr: 2, MaxSendSge: 1, MaxRecvSge: 1},
	}))
	const size = 2*advertSize + 2*pingSize
	memory := sys.Calloc(size)
	mr, err := verbs.RegMr(id.Pd, memory, size, verbs.IBV_ACCESS_LOCAL_WRITE|verbs.IBV_ACCESS_REMOTE_READ|verbs.IBV_ACCESS_REMOTE_WRITE)
	require.NoError(t, err)
	t.Cleanup(func() {
		rdmacm.DestroyQp(id)
		assert.NoError(t, verbs.DeregMr(mr))
		sys.Free(memory)
	})
	parts := bytes.NewBuffer(unsafe.Slice((*byte)(memory), size))
	c := &connection{t, id, mr, parts.Next(advertSize), parts.Next(advertSize), parts.Next(pingSize), parts.Next(pingSize)}
	c.postReceive()
	return c
}

func (c *connection) entry(b []byte) *verbs.Sge {
	return &verbs.Sge{Addr: uint64(uintptr(unsafe.Pointer(&b[0]))), Length: uint32(len(b)), Lkey: c.mr.Lkey}
}

func (c *connection) postReceive() {
	_, err := verbs.PostRecv(c.id.Qp, &verbs.RecvWr{SgList: c.entry(c.inbox), NumSge: 1})
	require.NoError(c, err)
}

func (c *connection) complete(cq *verbs.Cq) verbs.WcStatus {
	var wc verbs.Wc
	for deadline := time.Now().Add(waitMs * time.Millisecond); ; runtime.Gosched() {
		n, err := verbs.PollCq(cq, 1, &wc)
		require.NoError(c, err)
		if n == 1 {
			return wc.Status
		}
		require.True(c, time.Now().Before(deadline), "no completion came")
	}
}

// receive returns the memory that the peer's next message advertises.
func (c *connection) receive() verbs.SendWrWrRdma {
	require.Equal(c, verbs.IBV_WC_SUCCESS, c.complete(c.id.RecvCq))
	remote := verbs.SendWrWrRdma{RemoteAddr: binary.BigEndian.Uint64(c.inbox), Rkey: binary.BigEndian.Uint32(c.inbox[8:])}
	c.postReceive()
	return remote
}

func (c *connection) post(opcode verbs.WrOpcode, local []byte, remote verbs.SendWrWrRdma) {
	wr := verbs.SendWr{Opcode: opcode, SgList: c.entry(local), NumSge: 1}
	*wr.Wr.Rdma() = remote
	_, err := verbs.PostSend(c.id.Qp, &wr)
	require.NoError(c, err)
	require.Equal(c, verbs.IBV_WC_SUCCESS, c.complete(c.id.SendCq))
}

func (c *connection) send() { c.post(verbs.IBV_WR_SEND, c.outbox, verbs.SendWrWrRdma{}) }

// advertise offers b to the server, and waits until it has been used.
func (c *connection) advertise(b []byte) {
	binary.BigEndian.PutUint64(c.outbox, c.entry(b).Addr)
	binary.BigEndian.PutUint32(c.outbox[8:], c.mr.Rkey)
	binary.BigEndian.PutUint32(c.outbox[12:], uint32(len(b)))
	c.send()
	c.receive()
}

func startRping(t *testing.T, address netip.AddrPort, args ...string) *rig.Child {
	return rig.Exec(t, "rping", rig.Args(args...), rig.Args("-a", address.Addr().String(), "-p", strconv.Itoa(int(address.Port())),
		"-S", strconv.Itoa(pingSize), "-C", strconv.Itoa(pings)))
}

func TestServerOfTheStockRping(t *testing.T) {
	listener, address := listen(t)
	stock := startRping(t, address, "-c", "-V") // It compares each echo with its ping.
	c := newConnection(t, requested(t, listener).id)
	require.NoError(t, rdmacm.Accept(c.id, &parameters))
	expectEvent(t, c.id, rdmacm.RDMA_CM_EVENT_ESTABLISHED)
	for i := range pings {
		c.post(verbs.IBV_WR_RDMA_READ, c.sink, c.receive())
		assert.Regexp(t, fmt.Sprintf("^rdma-ping-%d: [A-z]+\x00$", i), string(c.sink))
		c.send()
		c.post(verbs.IBV_WR_RDMA_WRITE, c.sink, c.receive())
		c.send()
	}
	expectEvent(t, c.id, rdmacm.RDMA_CM_EVENT_DISCONNECTED)
	require.NoError(t, rdmacm.Disconnect(c.id))
	assert.NoError(t, stock.Wait())
	assert.NotContains(t, stock.Stderr(), "mismatch")
}

func TestClientOfTheStockRping(t *testing.T) {
	address := netip.AddrPortFrom(deviceAddress(), 7174)
	stock := startRping(t, address, "-s", "-v")

	// The stock server gives no sign that it is listening; until it is, requests are rejected.
	var c *connection
	for deadline := time.Now().Add(waitMs * time.Millisecond); ; time.Sleep(50 * time.Millisecond) {
		c = newConnection(t, resolve(t, address))
		require.NoError(t, rdmacm.Connect(c.id, &parameters))
		if nextEvent(t, c.id.Channel).kind == rdmacm.RDMA_CM_EVENT_ESTABLISHED {
			break
		}
		require.True(t, time.Now().Before(deadline), "rping never accepted")
	}
	assert.Equal(t, address, rdmacm.GetPeerAddr(c.id).AddrPort())

	text := func(ping int) string { return fmt.Sprintf("%0*d", pingSize-1, ping+1) }
	for i := range pings {
		copy(c.source, text(i))
		c.advertise(c.source)
		c.advertise(c.sink)
		assert.Equal(t, c.source, c.sink)
	}
	require.NoError(t, rdmacm.Disconnect(c.id))
	expectEvent(t, c.id, rdmacm.RDMA_CM_EVENT_DISCONNECTED)
	assert.NoError(t, stock.Wait())
	for i := range pings {
		assert.Equal(t, text(i), stock.Expect("server ping data:"))
	}
}

func TestPrivateDataTravelsWithRequestAndRejection(t *testing.T) {
	listener, address := listen(t)
	client := newConnection(t, resolve(t, address))
	question, answer := []byte("may I?"), []byte("no")
	asking := parameters
	asking.PrivateData, asking.PrivateDataLen = unsafe.Pointer(&question[0]), uint8(len(question))
	require.NoError(t, rdmacm.Connect(client.id, &asking))

	request := requested(t, listener)
	assert.Equal(t, "may I?", request.private)
	require.NoError(t, rdmacm.Reject(request.id, unsafe.Pointer(&answer[0]), uint8(len(answer))))
	assert.Equal(t, "no", expectEvent(t, client.id, rdmacm.RDMA_CM_EVENT_REJECTED).private)
}

func TestAddressesResolveAndRefusalsCarryTheirErrno(t *testing.T) {
	_, taken := listen(t)
	assert.ErrorIs(t, rdmacm.BindAddr(newID(t), sys.NewSockaddr(taken)), syscall.EADDRINUSE)

	var info *rdmacm.Addrinfo
	code, err := rdmacm.Getaddrinfo(taken.Addr().String(), strconv.Itoa(int(taken.Port())), nil, &info)
	require.NoError(t, err)
	require.Zero(t, code)
	defer rdmacm.Freeaddrinfo(info)
	assert.Equal(t, taken, info.AiDstAddr.AddrPort())
}
