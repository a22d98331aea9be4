//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "calls.h"
import "C"

import (
	"cmp"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// longWork is the size from which a thread sleeps while the GPU works. Less is over sooner than a wake-up.
const longWork = 512 << 10

// stream serves one caller at a time, so that nobody waits for another's copies.
type stream struct {
	handle C.CUstream
	done   C.CUevent
	// The arguments of a batch.
	to, from []C.CUdeviceptr
	sizes    []C.size_t
}

func (c *card) Copy(copies []gpu.Copy) error {
	total := 0
	for _, one := range copies {
		total += one.Len
	}
	if total == 0 {
		return nil
	}
	return c.run(total, func(s *stream) error {
		s.to, s.from, s.sizes = s.to[:0], s.from[:0], s.sizes[:0]
		for _, one := range copies {
			s.to, s.from, s.sizes = append(s.to, C.CUdeviceptr(one.To)), append(s.from, C.CUdeviceptr(one.From)), append(s.sizes, C.size_t(one.Len))
		}
		return check("cuMemcpyAsync", C.weft_cuda_copy(&s.to[0], &s.from[0], &s.sizes[0], C.size_t(len(copies)), s.handle))
	})
}

// run has enqueue put work on a stream, and waits for that. It waits after a failure too, for the part that was taken.
func (c *card) run(bytes int, enqueue func(*stream) error) error {
	return c.with(func() error {
		s, err := c.takeStream()
		if err != nil {
			return err
		}
		err = cmp.Or(enqueue(s), s.wait(bytes))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.idle = append(c.idle, s)
		return err
	})
}

func (c *card) takeStream() (*stream, error) {
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		defer c.mu.Unlock()
		s := c.idle[last]
		c.idle = c.idle[:last]
		return s, nil
	}
	c.mu.Unlock()
	// A blocking stream would wait for all of the application's work on the default one.
	var handle C.CUstream
	if err := check("cuStreamCreate", C.weft_cuStreamCreate(&handle, C.CU_STREAM_NON_BLOCKING)); err != nil {
		return nil, err
	}
	var done C.CUevent
	if err := check("cuEventCreate", C.weft_cuEventCreate(&done, C.CU_EVENT_BLOCKING_SYNC|C.CU_EVENT_DISABLE_TIMING)); err != nil {
		C.weft_cuStreamDestroy_v2(handle)
		return nil, err
	}
	return &stream{handle: handle, done: done}, nil
}

func (s *stream) wait(bytes int) error {
	if bytes >= longWork && C.weft_cuEventRecord(s.done, s.handle) == C.CUDA_SUCCESS {
		return check("cuEventSynchronize", C.weft_cuEventSynchronize(s.done))
	}
	return check("cuStreamSynchronize", C.weft_cuStreamSynchronize(s.handle))
}

func (s *stream) destroy() {
	C.weft_cuEventDestroy_v2(s.done)
	C.weft_cuStreamDestroy_v2(s.handle)
}
