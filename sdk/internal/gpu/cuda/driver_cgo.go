//go:build cgo && linux && (amd64 || arm64)

package cuda

// #cgo LDFLAGS: -ldl
// #include "calls.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// Error is a driver call that failed.
type Error struct {
	Call string
	Code uint32
}

func (e *Error) Error() string {
	var name, text *C.char
	if C.weft_cuGetErrorName(C.CUresult(e.Code), &name)|C.weft_cuGetErrorString(C.CUresult(e.Code), &text) != C.CUDA_SUCCESS {
		return fmt.Sprintf("%s: CUDA error %d", e.Call, e.Code)
	}
	return fmt.Sprintf("%s: %s (%s)", e.Call, C.GoString(text), C.GoString(name))
}

func check(call string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return &Error{call, uint32(result)}
}

type driver struct {
	infos   []gpu.Info
	devices []C.CUdevice
}

// Load returns the process's driver. The first call loads it, and its result stands.
func Load() (gpu.Driver, error) { return loadOnce() }

var loadOnce = sync.OnceValues(func() (gpu.Driver, error) {
	d, err := load(cmp.Or(os.Getenv(LibraryVariable), "libcuda.so.1"))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", gpu.ErrUnavailable, err)
	}
	return d, nil
})

func load(file string) (*driver, error) {
	var text [1024]C.char
	if C.weft_cuda_load((*C.char)(unsafe.Pointer(&append([]byte(file), 0)[0])), &text[0], C.size_t(len(text))) != 0 {
		return nil, fmt.Errorf("load the CUDA driver: %s; install NVIDIA's driver, give a container its GPUs (docker run --gpus all), or name the file in %s",
			C.GoString(&text[0]), LibraryVariable)
	}
	switch result := C.weft_cuInit(0); result {
	case C.CUDA_SUCCESS:
	case C.CUDA_ERROR_STUB_LIBRARY:
		return nil, fmt.Errorf("%s is the CUDA toolkit's stub for linking, not the driver; take its folder out of LD_LIBRARY_PATH", file)
	default:
		return nil, fmt.Errorf("%w; see whether nvidia-smi lists a GPU, and whether CUDA_VISIBLE_DEVICES hides it", check("cuInit", result))
	}
	var count C.int
	if err := check("cuDeviceGetCount", C.weft_cuDeviceGetCount(&count)); err != nil {
		return nil, err
	}
	d := &driver{make([]gpu.Info, count), make([]C.CUdevice, count)}
	for ordinal := range d.infos {
		if err := d.describe(ordinal); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *driver) describe(ordinal int) error {
	var device C.CUdevice
	if err := check("cuDeviceGet", C.weft_cuDeviceGet(&device, C.int(ordinal))); err != nil {
		return err
	}
	var name, bus [256]C.char
	var id C.CUuuid
	err := cmp.Or(
		check("cuDeviceGetName", C.weft_cuDeviceGetName(&name[0], C.int(len(name)), device)),
		check("cuDeviceGetPCIBusId", C.weft_cuDeviceGetPCIBusId(&bus[0], C.int(len(bus)), device)),
		check("cuDeviceGetUuid", C.weft_cuDeviceGetUuid_v2(&id, device)))
	// A driver refuses an attribute that is newer than itself.
	attribute := func(which C.CUdevice_attribute) (value C.int) {
		if C.weft_cuDeviceGetAttribute(&value, which, device) != C.CUDA_SUCCESS {
			return 0
		}
		return value
	}
	info := gpu.Info{
		Ordinal: ordinal, Name: C.GoString(&name[0]), UUID: *(*gpu.UUID)(unsafe.Pointer(&id)),
		BusID:  strings.ToLower(C.GoString(&bus[0])),
		Dmabuf: attribute(C.CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0,
	}
	switch {
	case attribute(C.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >= C.CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER:
		info.Ordering = gpu.Native
	case attribute(C.CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS)&C.CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST != 0:
		info.Ordering = gpu.Flushed
	}
	d.infos[ordinal], d.devices[ordinal] = info, device
	return err
}

func (d *driver) GPUs() []gpu.Info { return d.infos }

func (d *driver) Open(ordinal int) (gpu.GPU, error) {
	if ordinal < 0 || ordinal >= len(d.infos) {
		return nil, fmt.Errorf("%w: there is no GPU %d among the %d that the process sees; they count from 0", gpu.ErrUnavailable, ordinal, len(d.infos))
	}
	var context C.CUcontext
	if err := check("cuDevicePrimaryCtxRetain", C.weft_cuDevicePrimaryCtxRetain(&context, d.devices[ordinal])); err != nil {
		return nil, fmt.Errorf("open GPU %d: %w", ordinal, err)
	}
	return &card{info: d.infos[ordinal], device: d.devices[ordinal], context: context}, nil
}

func (d *driver) Locate(p gpu.Pointer) (gpu.Allocation, error) {
	var found C.struct_weft_cuda_pointer
	switch err := check("cuPointerGetAttributes", C.weft_cuda_classify(C.CUdeviceptr(p), &found)); {
	case err != nil:
		return gpu.Allocation{}, fmt.Errorf("%v is %w: %w", p, gpu.ErrBadMemory, err)
	case found._type == C.CU_MEMORYTYPE_HOST && found.managed == 0:
		return gpu.Allocation{}, fmt.Errorf("%v is %w but pinned host memory; give that to Register", p, gpu.ErrBadMemory)
	case found._type != C.CU_MEMORYTYPE_DEVICE && found.managed == 0:
		return gpu.Allocation{}, fmt.Errorf("%v is %w: it is host memory, was freed, or belongs to another process", p, gpu.ErrBadMemory)
	}
	return gpu.Allocation{
		Ordinal: int(found.ordinal), Base: gpu.Pointer(found.base), Size: int(found.size),
		Managed: found.managed != 0, Shareable: found.shareable != 0,
	}, nil
}
