//go:build linux && cgo

package efaemu_test

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

const (
	direct, plain = "efa-direct", "efa"
	anyAccess     = sys.FI_SEND | sys.FI_RECV | sys.FI_READ | sys.FI_WRITE | sys.FI_REMOTE_READ | sys.FI_REMOTE_WRITE
	// patience only tells a hang from a loaded machine.
	patience = time.Minute
)

type setup struct {
	fabric             string // efa-direct unless set
	device             int
	cqSize             uint64
	rxCQData, waitable bool
}

// A node is one endpoint of the real provider, in a domain of its own. It talks
// to the address inserted last. Nodes end with their short-lived process.
type node struct {
	fabric  *sys.FidFabric
	domain  *sys.FidDomain
	cq      *sys.FidCq
	av      *sys.FidAv
	ep      *sys.FidEp
	address []byte
	peer    sys.Addr
	partner *node // on plain efa, whose protocols need both sides to poll
}

func findDevice(s setup) (info *sys.Info, err error) {
	hints, err := sys.Allocinfo()
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(hints)
	hints.Caps, hints.Mode = sys.FI_MSG|sys.FI_RMA, sys.FI_CONTEXT2
	if s.fabric == plain {
		hints.Caps |= sys.FI_REMOTE_COMM
	}
	if s.rxCQData {
		hints.Mode |= sys.FI_RX_CQ_DATA
	}
	hints.EpAttr.Type = sys.FI_EP_RDM
	hints.FabricAttr.ProvName = sys.CString("efa")
	hints.FabricAttr.Name = sys.CString(cmp.Or(s.fabric, direct))
	hints.DomainAttr.Name = sys.CString(efaemu.DeviceName(s.device) + "-rdm")
	hints.DomainAttr.MrMode = sys.FI_MR_LOCAL | sys.FI_MR_VIRT_ADDR | sys.FI_MR_ALLOCATED | sys.FI_MR_PROV_KEY
	err = sys.Getinfo(sys.APIVersion(), "", "", 0, hints, &info)
	return info, err
}

func openNode(s setup) (*node, error) {
	info, err := findDevice(s)
	if err != nil {
		return nil, fmt.Errorf("fi_getinfo: %w", err)
	}
	n := &node{address: make([]byte, 32)}
	size := uint64(len(n.address))
	cq := sys.CqAttr{Size: s.cqSize, Format: sys.FI_CQ_FORMAT_DATA}
	if s.waitable {
		cq.WaitObj = sys.FI_WAIT_FD
	}
	for _, step := range []struct {
		name string
		call func() error
	}{
		{"fi_fabric", func() error { return sys.Fabric(info.FabricAttr, &n.fabric, nil) }},
		{"fi_domain", func() error { return sys.Domain(n.fabric, info, &n.domain, nil) }},
		{"fi_cq_open", func() error { return sys.CqOpen(n.domain, &cq, &n.cq, nil) }},
		{"fi_av_open", func() error { return sys.AvOpen(n.domain, &sys.AvAttr{Type: sys.FI_AV_TABLE}, &n.av, nil) }},
		{"fi_endpoint", func() error { return sys.Endpoint(n.domain, info, &n.ep, nil) }},
		{"fi_ep_bind", func() error { return sys.EpBind(n.ep, &n.cq.Fid, sys.FI_TRANSMIT|sys.FI_RECV) }},
		{"fi_ep_bind", func() error { return sys.EpBind(n.ep, &n.av.Fid, 0) }},
		{"fi_enable", func() error { return sys.Enable(n.ep) }},
		{"fi_getname", func() error { return sys.Getname(&n.ep.Fid, unsafe.Pointer(&n.address[0]), &size) }},
	} {
		if err := step.call(); err != nil {
			return nil, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return n, nil
}

func open(t testing.TB, s setup) *node {
	t.Helper()
	n, err := openNode(s)
	require.NoError(t, err)
	return n
}

func connect(t testing.TB, first, second setup) (a, b *node) {
	t.Helper()
	a, b = open(t, first), open(t, second)
	require.NoError(t, errors.Join(a.insert(b.address), b.insert(a.address)))
	if first.fabric == plain {
		a.partner, b.partner = b, a
	}
	return a, b
}

func (n *node) insert(address []byte) error {
	inserted, err := sys.AvInsert(n.av, unsafe.Pointer(&address[0]), 1, &n.peer, 0, nil)
	if err == nil && inserted != 1 {
		err = fmt.Errorf("address %x was not inserted", address)
	}
	return err
}

func (n *node) closeEndpoint() error { return sys.Close(&n.ep.Fid) }

type region struct {
	bytes []byte
	mr    *sys.FidMr
	key   uint64
}

// A span may reach outside its region, to provoke the device.
type span struct {
	region         *region
	offset, length int
}

type remote struct{ address, key uint64 }

func mapMemory(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func (n *node) tryRegister(memory []byte, access uint64) (*region, error) {
	r := &region{bytes: memory}
	if err := sys.MrReg(n.domain, unsafe.Pointer(&memory[0]), uint64(len(memory)), access, 0, 0, 0, &r.mr, nil); err != nil {
		return nil, err
	}
	r.key = sys.MrKey(r.mr)
	return r, nil
}

func (n *node) registerBytes(t testing.TB, memory []byte, access uint64) *region {
	t.Helper()
	r, err := n.tryRegister(memory, access)
	require.NoError(t, err)
	return r
}

func (n *node) register(t testing.TB, size int, access uint64) *region {
	t.Helper()
	memory, err := mapMemory(size)
	require.NoError(t, err)
	return n.registerBytes(t, memory, access)
}

func (r *region) close(t testing.TB)           { require.NoError(t, sys.Close(&r.mr.Fid)) }
func (r *region) span(offset, length int) span { return span{r, offset, length} }
func (r *region) whole() span                  { return span{r, 0, len(r.bytes)} }

func (r *region) pointer(offset int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(r.bytes)), offset)
}

func (r *region) at(offset int) remote { return remote{uint64(uintptr(r.pointer(offset))), r.key} }

type opKind int

const (
	send opKind = iota
	receive
	read
	write
)

type op struct {
	kind   opKind
	id     int
	local  span
	remote remote
	data   uint64 // immediate data, unless 0
	more   bool
}

type opContext struct {
	_  sys.Context2
	id int
}

func (n *node) post(o op) error {
	context := sys.New[opContext]()
	context.id = o.id
	flags := uint64(sys.FI_COMPLETION)
	if o.data != 0 {
		flags |= sys.FI_REMOTE_CQ_DATA
	}
	if o.more {
		flags |= sys.FI_MORE
	}
	iov := &sys.Iovec{Base: o.local.region.pointer(o.local.offset), Len: uint64(o.local.length)}
	desc := new(sys.MrDesc(o.local.region.mr))
	msg := &sys.Msg{MsgIov: iov, Desc: desc, IovCount: 1, Addr: n.peer, Context: unsafe.Pointer(context), Data: o.data}
	rma := &sys.MsgRma{
		MsgIov: iov, Desc: desc, IovCount: 1, Addr: n.peer, Context: msg.Context, Data: o.data,
		RmaIov: &sys.RmaIov{Addr: o.remote.address, Len: iov.Len, Key: o.remote.key}, RmaIovCount: 1,
	}
	switch o.kind {
	case send:
		return sys.Sendmsg(n.ep, msg, flags)
	case receive:
		return sys.Recvmsg(n.ep, msg, flags)
	case read:
		return sys.Readmsg(n.ep, rma, flags)
	default:
		return sys.Writemsg(n.ep, rma, flags)
	}
}

func (n *node) mustPost(t testing.TB, o op) {
	t.Helper()
	require.NoError(t, n.post(o))
}

type outcome struct {
	errno sys.Errno
	code  int32
}

type completion struct {
	id, length int
	data       uint64
	outcome
}

func (n *node) poll(t testing.TB) (c completion, found bool) {
	t.Helper()
	if n.partner != nil {
		_, _ = sys.CqRead(n.partner.cq, nil, 0) // Progress only: whatever it finds stays queued.
	}
	var entry sys.CqErrEntry // It begins as a CqDataEntry does.
	_, err := sys.CqRead(n.cq, unsafe.Pointer(&entry), 1)
	if errors.Is(err, sys.FI_EAGAIN) {
		return c, false
	}
	if errors.Is(err, sys.FI_EAVAIL) {
		_, err = sys.CqReaderr(n.cq, &entry, 0)
	}
	require.NoError(t, err)
	c = completion{length: int(entry.Len), data: entry.Data, outcome: outcome{sys.Errno(entry.Err), entry.ProvErrno}}
	if entry.OpContext != nil {
		c.id = (*opContext)(entry.OpContext).id
		sys.Free(entry.OpContext)
	}
	return c, true
}

func (n *node) next(t testing.TB) completion {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); runtime.Gosched() {
		if c, found := n.poll(t); found {
			return c
		}
	}
	require.FailNow(t, "no completion came")
	return completion{}
}

func (n *node) do(t testing.TB, o op) outcome {
	t.Helper()
	n.mustPost(t, o)
	return n.next(t).outcome
}

func (n *node) requireQuiet(t testing.TB) {
	t.Helper()
	c, found := n.poll(t)
	require.False(t, found, "unexpected completion %+v", c)
}

// arm returns the queue's wait descriptor, ready to be waited on.
func (n *node) arm(t testing.TB) int32 {
	t.Helper()
	var fd int32
	require.NoError(t, sys.Control(&n.cq.Fid, sys.FI_GETWAIT, unsafe.Pointer(&fd)))
	require.NoError(t, sys.Trywait(n.fabric, new(&n.cq.Fid), 1))
	return fd
}

func readable(t testing.TB, fd int32, timeout time.Duration) bool {
	t.Helper()
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: fd, Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			require.NoError(t, err)
			return n == 1
		}
	}
}
