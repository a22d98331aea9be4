//go:build cgo && linux

package sys_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/dl"
	"github.com/weft-fabric/weft/sys/internal/fixture"
)

// pair is two tcp endpoints. Neither makes progress unless its queue is read.
type pair struct {
	t    *testing.T
	a, b *endpoint
	to   sys.Addr
	done map[unsafe.Pointer]uint64 // each completed context's length
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, a: tcpEndpoint(t), b: tcpEndpoint(t), done: map[unsafe.Pointer]uint64{}}
	var name [sys.FI_NAME_MAX]byte
	length := uint64(len(name))
	require.NoError(t, sys.Getname(&p.b.ep.Fid, unsafe.Pointer(&name), &length))
	inserted, err := sys.AvInsert(p.a.av, unsafe.Pointer(&name), 1, &p.to, 0, nil)
	require.NoError(t, err)
	require.Equal(t, 1, inserted)
	return p
}

func (p *pair) until(condition func() bool) {
	for deadline := time.Now().Add(time.Minute); !condition(); runtime.Gosched() {
		require.True(p.t, time.Now().Before(deadline), "no progress")
		for _, e := range []*endpoint{p.a, p.b} {
			var entry sys.CqMsgEntry
			if _, err := sys.CqRead(e.cq, unsafe.Pointer(&entry), 1); !errors.Is(err, sys.FI_EAGAIN) {
				require.NoError(p.t, err)
				p.done[entry.OpContext] = entry.Len
			}
		}
	}
}

// post retries an operation until it is accepted, and returns a function that waits for its length.
func (p *pair) post(operation func(context unsafe.Pointer) error) (wait func() uint64) {
	context := unsafe.Pointer(sys.New[sys.Context2]())
	p.t.Cleanup(func() { sys.Free(context) })
	var err error
	p.until(func() bool { err = operation(context); return !errors.Is(err, sys.FI_EAGAIN) })
	require.NoError(p.t, err)
	return func() uint64 {
		p.until(func() bool { _, done := p.done[context]; return done })
		return p.done[context]
	}
}

func pinned(t *testing.T, b []byte) unsafe.Pointer {
	var pinner runtime.Pinner
	pinner.Pin(&b[0])
	t.Cleanup(pinner.Unpin)
	return unsafe.Pointer(&b[0])
}

func TestAMessageAndAReadMoveBytes(t *testing.T) {
	p := newPair(t)
	sent, received := bytes.Repeat([]byte("weft"), 1000), make([]byte, 8000)
	from, into := pinned(t, sent), pinned(t, received)

	receive := p.post(func(context unsafe.Pointer) error {
		return sys.Recv(p.b.ep, into, 8000, 0, sys.FI_ADDR_UNSPEC, context)
	})
	p.post(func(context unsafe.Pointer) error {
		// Go's memory that points to Go's memory, which is used only during the call.
		msg := &sys.Msg{MsgIov: &sys.Iovec{Base: from, Len: 4000}, IovCount: 1, Addr: p.to, Context: context}
		return sys.Sendmsg(p.a.ep, msg, sys.FI_COMPLETION)
	})()
	assert.Equal(t, sent, received[:receive()])

	var mr *sys.FidMr
	require.NoError(t, sys.MrReg(p.b.domain, from, 4000, sys.FI_REMOTE_READ, 0, 42, 0, &mr, nil))
	assert.EqualValues(t, 42, sys.MrKey(mr))
	clear(received)
	p.post(func(context unsafe.Pointer) error { return sys.Read(p.a.ep, into, 3999, 0, p.to, 1, 42, context) })()
	assert.Equal(t, sent[1:], received[:3999])
	require.NoError(t, sys.Close(&mr.Fid))
}

// atPageEnd returns a zeroed T that unreadable memory follows.
func atPageEnd[T any](t *testing.T) *T {
	page := os.Getpagesize()
	memory, err := syscall.Mmap(-1, 0, 2*page, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, syscall.Munmap(memory)) })
	require.NoError(t, syscall.Mprotect(memory[page:], syscall.PROT_NONE))
	return (*T)(unsafe.Pointer(&memory[page-int(unsafe.Sizeof(*new(T)))]))
}

func TestANewerLibraryCannotReadPastTheEndOfAnMrAttr(t *testing.T) {
	e := tcpEndpoint(t)
	iov := sys.New[sys.Iovec]()
	defer sys.Free(unsafe.Pointer(iov))
	*iov = sys.Iovec{Base: unsafe.Pointer(iov), Len: 16}
	attr := atPageEnd[sys.MrAttr](t)
	*attr = sys.MrAttr{MrIov: iov, IovCount: 1, Access: sys.FI_REMOTE_READ, RequestedKey: 7}

	var mr *sys.FidMr
	require.NoError(t, sys.MrRegattr(e.domain, attr, 0, &mr))
	assert.EqualValues(t, 7, sys.MrKey(mr))
	require.NoError(t, sys.Close(&mr.Fid))

	// No release so far has a longer fi_mr_attr than 2.1, so this provider stands for one that has.
	provider := standInProvider(t)
	domain := sys.FidDomain{Mr: &sys.OpsMr{Regattr: sys.Func(provider.Lookup("regattr_of_a_later_release", ""))}}
	require.NoError(t, sys.MrRegattr(&domain, attr, uint64(unsafe.Sizeof(*attr)), &mr))
}

func TestNewLeavesZeroesBehindTheStruct(t *testing.T) {
	attr := sys.New[sys.MrAttr]()
	defer sys.Free(unsafe.Pointer(attr))
	size := unsafe.Sizeof(*attr) + 256
	assert.Equal(t, make([]byte, size), unsafe.Slice((*byte)(unsafe.Pointer(attr)), size))
}

func TestAnOperationPastTheEndOfAnOlderTableIsNotCalled(t *testing.T) {
	const poison = 1
	older := sys.FidCntr{Ops: &sys.OpsCntr{Size: uint64(unsafe.Offsetof(sys.OpsCntr{}.Adderr)), Adderr: poison}}
	assert.Equal(t, sys.FI_ENOSYS, sys.CntrAdderr(&older, 1))
}

func TestANullOperationFailsInGoAndNotInC(t *testing.T) {
	counter := sys.FidCntr{Ops: &sys.OpsCntr{}}
	assert.Equal(t, sys.FI_ENOSYS, sys.CntrAdd(&counter, 1))
	assert.PanicsWithValue(t, "fi_cntr_read: this object does not have the operation", func() { sys.CntrRead(&counter) })
}

func TestAStringThatCWouldCutShortIsRefused(t *testing.T) {
	library(t)
	var info *sys.Info
	assert.ErrorIs(t, sys.Getinfo(sys.APIVersion(), "127.0.0.1\x00.2", "", sys.FI_SOURCE, nil, &info), syscall.EINVAL)
}

func pollEmptyQueue(e *endpoint) error {
	var entries [4]sys.CqMsgEntry
	_, err := sys.CqRead(e.cq, unsafe.Pointer(&entries), 4)
	return err
}

func TestPollingWithAStackBufferAllocatesNothing(t *testing.T) {
	if fixture.Instrumented {
		t.Skip("this build moves the buffer to the heap")
	}
	e := tcpEndpoint(t)
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() { err = pollEmptyQueue(e) }))
	assert.Equal(t, sys.FI_EAGAIN, err)
}

// BenchmarkTableCall measures the binding alone, on a C function that returns at once.
func BenchmarkTableCall(b *testing.B) {
	idle := sys.Func(standInProvider(b).Lookup("try_again", ""))
	cq := &sys.FidCq{Ops: &sys.OpsCq{Read: idle}}
	ep := &sys.FidEp{Msg: &sys.OpsMsg{Send: idle}}
	b.Run("CqRead", func(b *testing.B) {
		b.ReportAllocs()
		for range b.N {
			var entry sys.CqMsgEntry
			_, _ = sys.CqRead(cq, unsafe.Pointer(&entry), 1)
		}
	})
	b.Run("Send", func(b *testing.B) {
		b.ReportAllocs()
		buffer := sys.Calloc(64)
		defer sys.Free(buffer)
		for range b.N {
			_ = sys.Send(ep, buffer, 64, 0, 0, buffer)
		}
	})
}

func standInProvider(t testing.TB) *dl.Library {
	provider, err := dl.Open(fixture.Library(t, "testdata/provider.c"))
	require.NoError(t, err)
	return provider
}
