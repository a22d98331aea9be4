/* What a libfabric that has CUDA support looks up, in libcuda.so.1 and in libcudart.so, which is a link to it; and synchronous copies. */
#include <unistd.h>

#include "emu.h"

/* On a thread that has no context, the runtime makes GPU 0's current, and leaves it so. */
static CUresult enter(void)
{
	CUcontext context;
	return current_gpu() >= 0 ? CUDA_SUCCESS : cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxPushCurrent_v2(context);
}

static CUresult copy_now(CUdeviceptr to, CUdeviceptr from, size_t length)
{
	bool to_pinned = !cuMemHostRegister_v2((void *)to, length, 0), from_pinned = !cuMemHostRegister_v2((void *)from, length, 0);
	CUresult result = cuMemcpyAsync(to, from, length, NULL) ?: cuStreamSynchronize(NULL);
	if (to_pinned)
		cuMemHostUnregister((void *)to);
	if (from_pinned)
		cuMemHostUnregister((void *)from);
	return result;
}

EXPORT int cudaGetDeviceCount(int *count) { return cuInit(0) ?: cuDeviceGetCount(count); }
EXPORT int cudaMalloc(CUdeviceptr *p, size_t size) { return enter() ?: cuMemAlloc_v2(p, size); }
EXPORT int cudaFree(CUdeviceptr p) { return enter() ?: cuMemFree_v2(p); }
EXPORT int cudaMemcpy(CUdeviceptr to, CUdeviceptr from, size_t length, int kind) { return enter() ?: copy_now(to, from, length); }
EXPORT int cudaHostRegister(void *p, size_t size, unsigned flags) { return enter() ?: cuMemHostRegister_v2(p, size, flags); }
EXPORT int cudaHostUnregister(void *p) { return enter() ?: cuMemHostUnregister(p); }
EXPORT const char *cudaGetErrorName(int error) { return cuGetErrorName(error, &(const char *){0}) ? "unknown" : "refused by the stand-in"; }
EXPORT const char *cudaGetErrorString(int error) { return cudaGetErrorName(error); }

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute asked, CUdeviceptr p) { return cuPointerGetAttributes(1, &asked, &answer, p); }

static void pause_copy(void *unused) { usleep(5000); }
static void unpin(void *p) { cudaHostUnregister(p); }

/* As from pageable memory, it returns once it has a copy of the bytes, unless it has been told to wait for the GPU. */
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t length)
{
	static uint8_t staged[4096];
	unsigned flags = 0;
	if (length > sizeof staged)
		return CUDA_ERROR_NOT_SUPPORTED;
	cuMemHostRegister_v2(staged, sizeof staged, 0);
	memcpy(staged, from, length);
	CUresult result = cuCtxGetFlags(&flags) ?: cuLaunchHostFunc(NULL, pause_copy, NULL) ?: cuMemcpyAsync(to, (CUdeviceptr)staged, length, NULL) ?:
		cuLaunchHostFunc(NULL, unpin, staged);
	return !result && (flags & CU_CTX_SYNC_MEMOPS || range_syncs(to)) ? cuStreamSynchronize(NULL) : result;
}

/* These must exist, and are for paths of libfabric's that Weft does not take. */
#define ABSENT(name) \
	EXPORT int absent_##name(void) __asm__(#name); \
	int absent_##name(void) { return CUDA_ERROR_NOT_SUPPORTED; }
ABSENT(cuMemcpyDtoDAsync_v2)
ABSENT(cudaDeviceSynchronize)
ABSENT(cudaGetDevice)
ABSENT(cudaSetDevice)
ABSENT(cudaIpcOpenMemHandle)
ABSENT(cudaIpcGetMemHandle)
ABSENT(cudaIpcCloseMemHandle)
ABSENT(cudaHostAlloc)
ABSENT(cudaFreeHost)
