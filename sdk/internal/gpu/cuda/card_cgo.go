//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "calls.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// card is a GPU whose primary context is retained.
type card struct {
	info    gpu.Info
	device  C.CUdevice
	context C.CUcontext

	mu   sync.Mutex
	idle []*stream
}

// with runs calls in the context, which belongs to the thread: so the goroutine must stay on that.
func (c *card) with(calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check("cuCtxPushCurrent", C.weft_cuCtxPushCurrent_v2(c.context)); err != nil {
		return err
	}
	defer C.weft_cuCtxPopCurrent_v2(new(C.CUcontext))
	// While a thread of the application's captures a graph, a wait or an allocation in any other would fail, and spoil that.
	mode := C.CUstreamCaptureMode(C.CU_STREAM_CAPTURE_MODE_RELAXED)
	if err := check("cuThreadExchangeStreamCaptureMode", C.weft_cuThreadExchangeStreamCaptureMode(&mode)); err != nil {
		return err
	}
	defer C.weft_cuThreadExchangeStreamCaptureMode(&mode)
	return calls()
}

func (c *card) call(name string, call func() C.CUresult) error {
	return c.with(func() error { return check(name, call()) })
}

func (c *card) Info() gpu.Info { return c.info }

func (c *card) Enter(f func()) error { return c.with(func() error { f(); return nil }) }

func (c *card) Alloc(size int) (gpu.Pointer, error) {
	var p C.CUdeviceptr
	if err := c.call("cuMemAlloc", func() C.CUresult { return C.weft_cuMemAlloc_v2(&p, C.size_t(size)) }); err != nil {
		return 0, err
	}
	err := c.run(size, func(s *stream) error {
		return check("cuMemsetD8Async", C.weft_cuMemsetD8Async(p, 0, C.size_t(size), s.handle))
	})
	if err != nil {
		return 0, cmp.Or(err, c.Free(gpu.Pointer(p)))
	}
	return gpu.Pointer(p), nil
}

func (c *card) Free(p gpu.Pointer) error {
	return c.call("cuMemFree", func() C.CUresult { return C.weft_cuMemFree_v2(C.CUdeviceptr(p)) })
}

// CheckMapped walks the mappings, since cuMemAddressReserve's range may have several, and holes.
func (c *card) CheckMapped(p gpu.Pointer, length int) error {
	return c.with(func() error {
		var base C.CUdeviceptr
		var size C.size_t
		for at := p; at < p.Add(length); at = gpu.Pointer(base).Add(int(size)) {
			if C.weft_cuMemGetAddressRange_v2(&base, &size, C.CUdeviceptr(at)) != C.CUDA_SUCCESS || gpu.Pointer(base).Add(int(size)) <= at {
				return fmt.Errorf("%v, %d bytes into the range, is %w: it is reserved, but nothing is mapped there", at, at-p, gpu.ErrBadMemory)
			}
		}
		return nil
	})
}

// SyncCopies falls back on the whole context, since memory from cuMemCreate has no such attribute.
func (c *card) SyncCopies(p gpu.Pointer) {
	_ = c.Enter(func() { // a context that is lost copies nothing
		on, flags := C.uint(1), C.uint(0)
		if C.weft_cuPointerSetAttribute(unsafe.Pointer(&on), C.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, C.CUdeviceptr(p)) != C.CUDA_SUCCESS &&
			C.weft_cuCtxGetFlags(&flags) == C.CUDA_SUCCESS && flags&C.CU_CTX_SYNC_MEMOPS == 0 {
			C.weft_cuCtxSetFlags(flags | C.CU_CTX_SYNC_MEMOPS)
		}
	})
}

func (c *card) Pin(host []byte) (gpu.Pointer, error) {
	start := unsafe.Pointer(&host[0])
	return gpu.Pointer(start), c.call("cuMemHostRegister", func() C.CUresult {
		return C.weft_cuMemHostRegister_v2(start, C.size_t(len(host)), C.CU_MEMHOSTREGISTER_PORTABLE)
	})
}

func (c *card) Unpin(p gpu.Pointer) error {
	return c.call("cuMemHostUnregister", func() C.CUresult { return C.weft_cuda_unpin(C.CUdeviceptr(p)) })
}

func (c *card) Record(s gpu.Stream) (gpu.Event, error) {
	var event C.CUevent
	err := c.with(func() error {
		if err := check("cuEventCreate", C.weft_cuEventCreate(&event, C.CU_EVENT_DISABLE_TIMING)); err != nil {
			return err
		}
		err := check("cuEventRecord", C.weft_cuEventRecord(event, C.CUstream(s)))
		if err != nil {
			C.weft_cuEventDestroy_v2(event)
			return fmt.Errorf("%w; the stream must be of GPU %d's primary context", err, c.info.Ordinal)
		}
		return nil
	})
	return gpu.Event(event), err
}

func (c *card) Forget(e gpu.Event) {
	_ = c.Enter(func() { C.weft_cuEventDestroy_v2(C.CUevent(e)) }) // a context that is lost took its events along
}

func (c *card) Reached(e gpu.Event) (reached bool, err error) {
	err = c.with(func() error {
		result := C.weft_cuEventQuery(C.CUevent(e))
		if reached = result == C.CUDA_SUCCESS; result == C.CUDA_ERROR_NOT_READY {
			return nil
		}
		return check("cuEventQuery", result)
	})
	return reached, err
}

func (c *card) Export(p gpu.Pointer, length int) (int, error) {
	mask := gpu.Pointer(os.Getpagesize() - 1)
	start, end := p&^mask, (p.Add(length)+mask)&^mask
	var fd C.int
	err := c.call("cuMemGetHandleForAddressRange", func() C.CUresult {
		return C.weft_cuMemGetHandleForAddressRange(unsafe.Pointer(&fd), C.CUdeviceptr(start), C.size_t(end-start), C.CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)
	})
	if err != nil {
		return -1, err
	}
	unix.CloseOnExec(int(fd))
	return int(fd), nil
}

func (c *card) FlushWrites() error {
	if c.info.Ordering != gpu.Flushed {
		return nil
	}
	return c.call("cuFlushGPUDirectRDMAWrites", func() C.CUresult {
		return C.weft_cuFlushGPUDirectRDMAWrites(C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER)
	})
}

func (c *card) Share(base gpu.Pointer) (h gpu.Handle, err error) {
	err = c.call("cuIpcGetMemHandle", func() C.CUresult {
		return C.weft_cuIpcGetMemHandle((*C.CUipcMemHandle)(unsafe.Pointer(&h)), C.CUdeviceptr(base))
	})
	return h, err
}

func (c *card) Map(h gpu.Handle) (gpu.Pointer, error) {
	var p C.CUdeviceptr
	err := c.call("cuIpcOpenMemHandle", func() C.CUresult {
		return C.weft_cuIpcOpenMemHandle_v2(&p, *(*C.CUipcMemHandle)(unsafe.Pointer(&h)), C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
	})
	return gpu.Pointer(p), err
}

func (c *card) Unmap(base gpu.Pointer) error {
	return c.call("cuIpcCloseMemHandle", func() C.CUresult { return C.weft_cuIpcCloseMemHandle(C.CUdeviceptr(base)) })
}

func (c *card) Close() error {
	err := c.Enter(func() {
		for _, s := range c.idle {
			s.destroy()
		}
		c.idle = nil
	})
	return cmp.Or(check("cuDevicePrimaryCtxRelease", C.weft_cuDevicePrimaryCtxRelease_v2(c.device)), err)
}
