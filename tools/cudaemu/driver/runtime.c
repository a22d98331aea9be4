/* What a libfabric that has CUDA support looks up, in libcuda.so.1 and in libcudart.so, which is a link to it. */
#include "emu.h"

/* The runtime works in the current context, or else in GPU 0's. */
#define IMPLICITLY(call) \
	({ \
		CUcontext context = NULL; \
		cuInit(0); \
		if (current_gpu() < 0 && !cuDevicePrimaryCtxRetain(&context, 0)) \
			cuCtxPushCurrent_v2(context); \
		CUresult result = call; \
		if (context) \
			cuCtxPopCurrent_v2(NULL); \
		result; \
	})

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
EXPORT int cudaMalloc(CUdeviceptr *p, size_t size) { return IMPLICITLY(cuMemAlloc_v2(p, size)); }
EXPORT int cudaFree(CUdeviceptr p) { return IMPLICITLY(cuMemFree_v2(p)); }
EXPORT int cudaMemcpy(CUdeviceptr to, CUdeviceptr from, size_t length, int kind) { return IMPLICITLY(copy_now(to, from, length)); }
EXPORT int cudaHostRegister(void *p, size_t size, unsigned flags) { return IMPLICITLY(cuMemHostRegister_v2(p, size, flags)); }
EXPORT int cudaHostUnregister(void *p) { return IMPLICITLY(cuMemHostUnregister(p)); }
EXPORT const char *cudaGetErrorName(int error) { return cuGetErrorName(error, &(const char *){0}) ? "unknown" : "refused by the stand-in"; }
EXPORT const char *cudaGetErrorString(int error) { return cudaGetErrorName(error); }

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute asked, CUdeviceptr p) { return cuPointerGetAttributes(1, &asked, &answer, p); }

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute which, CUdeviceptr p)
{
	return which == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* libfabric asks for the unversioned symbol, and declares it with the wide types. */
EXPORT CUresult address_range(CUdeviceptr *base, size_t *size, CUdeviceptr p) __asm__("cuMemGetAddressRange");
CUresult address_range(CUdeviceptr *base, size_t *size, CUdeviceptr p) { return cuMemGetAddressRange_v2(base, size, p); }

/* These must exist, and are for paths of libfabric's that Weft does not take. */
#define ABSENT(name) \
	EXPORT int absent_##name(void) __asm__(#name); \
	int absent_##name(void) { return CUDA_ERROR_NOT_SUPPORTED; }
ABSENT(cuStreamDestroy)
ABSENT(cuEventDestroy)
ABSENT(cuMemcpyDtoDAsync)
ABSENT(cudaDeviceSynchronize)
ABSENT(cudaGetDevice)
ABSENT(cudaSetDevice)
ABSENT(cudaIpcOpenMemHandle)
ABSENT(cudaIpcGetMemHandle)
ABSENT(cudaIpcCloseMemHandle)
ABSENT(cudaHostAlloc)
ABSENT(cudaFreeHost)
