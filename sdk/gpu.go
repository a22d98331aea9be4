package sdk

import (
	"fmt"
	"io"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// ErrNoGPU means that the CUDA driver cannot be loaded, or has no such GPU.
var ErrNoGPU = gpu.ErrUnavailable

// GPUPath is the way by which a GPU's bytes reach the fabric.
type GPUPath uint8

const (
	// GPUDirect has NICs read and write the GPU's memory themselves.
	GPUDirect GPUPath = iota + 1
	// GPUBounce copies it through pinned host memory, beside the transfer.
	GPUBounce
	// GPUIPC has the driver copy between the GPU memory of two processes on shm. To other memory, it bounces.
	GPUIPC
)

// String returns "direct", "bounce" or "ipc".
func (p GPUPath) String() string {
	if p < GPUDirect || p > GPUIPC {
		return fmt.Sprintf("GPUPath(%d)", uint8(p))
	}
	return [...]string{GPUDirect: "direct", GPUBounce: "bounce", GPUIPC: "ipc"}[p]
}

// GPUMemory describes a region that is on a GPU.
type GPUMemory struct {
	// Pointer is the device address of its first byte, a CUdeviceptr.
	Pointer uintptr
	// Ordinal and Name are its GPU's.
	Ordinal int
	Name    string
	// Path is how it moves. Devices names the NICs of GPUDirect; for any other, Reason says why it is not that.
	Path    GPUPath
	Devices []string
	Reason  string
}

// AllocGPU returns a new region of size zeroed bytes on the CUDA device with this ordinal. Close frees it.
func (n *Node) AllocGPU(ordinal, size int) (*Region, error) {
	r, err := n.engine.AllocGPU(ordinal, size)
	return n.newRegion("alloc gpu", r, err)
}

// RegisterGPU makes a region of length bytes at a CUDA device pointer, from any allocator. They must
// lie in one allocation, which must not be freed before the region is closed.
//
// Such a region takes part in every read, write and message. Once one has stored into it and
// returned nil, a kernel that is launched sees the bytes; so it does those of a peer's write, after
// its notice or a message that was sent after it. Its Bytes are nil, as is the Data of a message in
// it, and flushes and atomics fail with [errors.ErrUnsupported].
func (n *Node) RegisterGPU(pointer uintptr, length int) (*Region, error) {
	r, err := n.engine.RegisterGPU(gpu.Pointer(pointer), length)
	return n.newRegion("register gpu", r, err)
}

// GPU describes the region, and reports whether it is on a GPU.
func (r *Region) GPU() (GPUMemory, bool) {
	all := r.region.All()
	on := all.GPU()
	if on == nil {
		return GPUMemory{}, false
	}
	m := GPUMemory{Pointer: uintptr(all.Pointer()), Ordinal: on.Info().Ordinal, Name: on.Info().Name, Path: GPUBounce, Reason: on.Reason}
	if on.Direct != nil {
		m.Path, m.Devices = GPUDirect, r.node.engine.DirectDevices(all)
	} else if on.Shared {
		m.Path = GPUIPC
	}
	return m, true
}

// ReadAt copies bytes of the region to data, wherever the region is. It implements [io.ReaderAt].
func (r *Region) ReadAt(data []byte, offset int64) (int, error) {
	var end error
	if left := int64(r.Len()) - offset; offset >= 0 && left < int64(len(data)) {
		data, offset, end = data[:max(left, 0)], min(offset, int64(r.Len())), io.EOF
	}
	if err := r.region.Copy(data, offset, false); err != nil {
		return 0, opError("read region", "", err)
	}
	return len(data), end
}

// WriteAt copies all of data into the region, or nothing. It implements [io.WriterAt].
func (r *Region) WriteAt(data []byte, offset int64) (int, error) {
	if err := r.region.Copy(data, offset, true); err != nil {
		return 0, opError("write region", "", err)
	}
	return len(data), nil
}

// AfterStream returns a span of GPU memory whose operation waits for the work that a CUstream or
// cudaStream_t holds when the operation starts. The stream must be of the GPU's primary context.
// A queue's Submit waits itself for that of a message or a [Part], which so keep their order.
func (s Span) AfterStream(stream uintptr) Span {
	s.after = &memory.After{Stream: gpu.Stream(stream)}
	return s
}

// AfterEvent is like [Span.AfterStream] for a CUevent or cudaEvent_t, which must be neither
// destroyed nor recorded again before the operation has ended and settled.
func (s Span) AfterEvent(event uintptr) Span {
	s.after = &memory.After{Event: gpu.Event(event)}
	return s
}

// published follows a wait that may tell the application that a NIC has written to a GPU.
func (n *Node) published(err error) error {
	if err == nil {
		err = n.engine.GPUs.FlushWrites()
	}
	return err
}

// publish is published for a queue's completions.
func (n *Node) publish(completions []Completion) {
	err := n.published(nil)
	for i := 0; err != nil && i < len(completions); i++ {
		if c := &completions[i]; c.Err == nil {
			c.Err = opError(c.Kind.String(), "", err)
		}
	}
}
