//go:build cgo && linux

package cudaapp

import (
	"bytes"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/cudaemu"
)

func standIn(t *testing.T) (a *App, p uintptr) {
	if cudaemu.Real() {
		t.Skip("this tests the stand-in")
	}
	cudaemu.Use(t)
	a = Open(t, 0)
	p = a.Alloc(4096)
	t.Cleanup(func() { a.Synchronize(); a.Free(p); a.Close() })
	return a, p
}

func TestTheCPUCannotTouchADeviceAddress(t *testing.T) {
	_, p := standIn(t)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	_, _, errno := unix.Syscall(unix.SYS_WRITE, w.Fd(), p, 1)
	require.Equal(t, unix.EFAULT, errno)
}

func TestCallsNeedTheirOwnContext(t *testing.T) {
	a, p := standIn(t)
	require.EqualError(t, call(0, "cuMemsetD8Async", p, 1, 1, a.Stream), "cuMemsetD8Async: CUDA error 201")
	other := Open(t, 1)
	defer other.Close()
	require.EqualError(t, call(other.context, "cuMemsetD8Async", p, 1, 1, a.Stream), "cuMemsetD8Async: CUDA error 400")
}

func TestOnlyPinnedMemoryIsCopied(t *testing.T) {
	a, p := standIn(t)
	var word uint64
	require.EqualError(t, call(a.context, "cuMemcpyAsync", uintptr(unsafe.Pointer(&word)), p, 8, a.Stream), "cuMemcpyAsync: CUDA error 1")
}

func TestWorkFinishesAfterItsCall(t *testing.T) {
	a, p := standIn(t)
	a.Store(p, []byte{1})
	release := a.Hold()
	a.Fill(p, 2, 1)
	require.Equal(t, []byte{1}, a.Load(p, 1))
	release()
	a.Synchronize()
	require.Equal(t, []byte{2}, a.Load(p, 1))
}

func TestANICsWritesAreHiddenUntilFlushed(t *testing.T) {
	a, p := standIn(t)
	before, after := bytes.Repeat([]byte{1}, 64), bytes.Repeat([]byte{2}, 64)
	a.Store(p, before)
	var fd int32
	require.NoError(t, call(a.context, "cuMemGetHandleForAddressRange", uintptr(unsafe.Pointer(&fd)), p, uintptr(os.Getpagesize()), 1, 0))
	dmabuf := os.NewFile(uintptr(fd), "dmabuf")
	defer dmabuf.Close()
	seen := make([]byte, 64)
	_, err := dmabuf.ReadAt(seen, 0)
	require.NoError(t, err)
	require.Equal(t, before, seen)

	_, err = dmabuf.WriteAt(after, 0)
	require.NoError(t, err)
	require.Equal(t, before, a.Load(p, 64))
	require.NoError(t, call(a.context, "cuFlushGPUDirectRDMAWrites", 0, 100))
	require.Equal(t, after, a.Load(p, 64))
}
