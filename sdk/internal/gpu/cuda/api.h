/*
 * The part of the CUDA driver API that Weft calls. testdata/probe.c holds every line
 * of it against NVIDIA's cuda.h, which it includes first.
 */
#include <stddef.h>

/* X(name, value) */
#define WEFT_CUDA_CONSTANTS(X) \
	X(CUDA_SUCCESS, 0) \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
	X(CUDA_ERROR_STUB_LIBRARY, 34) \
	X(CUDA_ERROR_NO_DEVICE, 100) \
	X(CUDA_ERROR_NOT_READY, 600) \
	X(CUDA_ERROR_NOT_SUPPORTED, 801) \
	X(CU_CTX_SYNC_MEMOPS, 0x80) \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 117) \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118) \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124) \
	X(CU_EVENT_BLOCKING_SYNC, 1) \
	X(CU_EVENT_DISABLE_TIMING, 2) \
	X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST, 1) \
	X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, 0) \
	X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER, 100) \
	X(CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER, 100) \
	X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1) \
	X(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1) \
	X(CU_MEMHOSTREGISTER_PORTABLE, 1) \
	X(CU_MEMORYTYPE_HOST, 1) \
	X(CU_MEMORYTYPE_DEVICE, 2) \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
	X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
	X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
	X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
	X(CU_STREAM_NON_BLOCKING, 1)

#ifndef CUDA_VERSION
#define WEFT_CUDA_ENUMERATOR(name, value) name = value,
enum { WEFT_CUDA_CONSTANTS(WEFT_CUDA_ENUMERATOR) };

typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUmemRangeHandleType, CUstreamCaptureMode,
	CUflushGPUDirectRDMAWritesTarget, CUflushGPUDirectRDMAWritesScope;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
/* Handles are integers here, so that Go's collector never looks at one. */
typedef size_t CUcontext, CUstream, CUevent;
typedef struct { char bytes[16]; } CUuuid;
typedef struct { char reserved[64]; } CUipcMemHandle;
typedef struct {
	unsigned srcAccessOrder;
	struct { unsigned type; int id; } srcLocHint, dstLocHint;
	unsigned flags;
} CUmemcpyAttributes;
#endif

/* X(symbol, parameters, arguments). Each returns a CUresult, and every driver since CUDA 11.4 has it. */
#define WEFT_CUDA_REQUIRED(X) \
	X(cuInit, (unsigned a), (a)) \
	X(cuGetErrorName, (CUresult a, const char **b), (a, b)) \
	X(cuGetErrorString, (CUresult a, const char **b), (a, b)) \
	X(cuDeviceGetCount, (int *a), (a)) \
	X(cuDeviceGet, (CUdevice *a, int b), (a, b)) \
	X(cuDeviceGetName, (char *a, int b, CUdevice c), (a, b, c)) \
	X(cuDeviceGetUuid_v2, (CUuuid *a, CUdevice b), (a, b)) \
	X(cuDeviceGetPCIBusId, (char *a, int b, CUdevice c), (a, b, c)) \
	X(cuDeviceGetAttribute, (int *a, CUdevice_attribute b, CUdevice c), (a, b, c)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *a, CUdevice b), (a, b)) \
	X(cuDevicePrimaryCtxRelease_v2, (CUdevice a), (a)) \
	X(cuCtxPushCurrent_v2, (CUcontext a), (a)) \
	X(cuCtxPopCurrent_v2, (CUcontext *a), (a)) \
	X(cuCtxGetFlags, (unsigned *a), (a)) \
	X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *a), (a)) \
	X(cuPointerSetAttribute, (const void *a, CUpointer_attribute b, CUdeviceptr c), (a, b, c)) \
	X(cuPointerGetAttributes, (unsigned a, CUpointer_attribute *b, void **c, CUdeviceptr d), (a, b, c, d)) \
	X(cuMemAlloc_v2, (CUdeviceptr *a, size_t b), (a, b)) \
	X(cuMemFree_v2, (CUdeviceptr a), (a)) \
	X(cuMemGetAddressRange_v2, (CUdeviceptr *a, size_t *b, CUdeviceptr c), (a, b, c)) \
	X(cuMemHostRegister_v2, (void *a, size_t b, unsigned c), (a, b, c)) \
	X(cuMemHostUnregister, (void *a), (a)) \
	X(cuMemcpyAsync, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d)) \
	X(cuMemsetD8Async, (CUdeviceptr a, unsigned char b, size_t c, CUstream d), (a, b, c, d)) \
	X(cuStreamCreate, (CUstream *a, unsigned b), (a, b)) \
	X(cuStreamDestroy_v2, (CUstream a), (a)) \
	X(cuStreamSynchronize, (CUstream a), (a)) \
	X(cuEventCreate, (CUevent *a, unsigned b), (a, b)) \
	X(cuEventDestroy_v2, (CUevent a), (a)) \
	X(cuEventRecord, (CUevent a, CUstream b), (a, b)) \
	X(cuEventQuery, (CUevent a), (a)) \
	X(cuEventSynchronize, (CUevent a), (a)) \
	X(cuIpcGetMemHandle, (CUipcMemHandle *a, CUdeviceptr b), (a, b)) \
	X(cuIpcOpenMemHandle_v2, (CUdeviceptr *a, CUipcMemHandle b, unsigned c), (a, b, c)) \
	X(cuIpcCloseMemHandle, (CUdeviceptr a), (a)) \
	X(cuFlushGPUDirectRDMAWrites, (CUflushGPUDirectRDMAWritesTarget a, CUflushGPUDirectRDMAWritesScope b), (a, b))

/* These came with CUDA 11.7, 12.1, 12.8 and 13.0. */
#define WEFT_CUDA_OPTIONAL(X) \
	X(cuMemGetHandleForAddressRange, (void *a, CUdeviceptr b, size_t c, CUmemRangeHandleType d, unsigned long long e), (a, b, c, d, e)) \
	X(cuCtxSetFlags, (unsigned a), (a)) \
	X(cuMemcpyBatchAsync, (CUdeviceptr *a, CUdeviceptr *b, size_t *c, size_t d, CUmemcpyAttributes *e, size_t *f, size_t g, size_t *h, CUstream i), \
	  (a, b, c, d, e, f, g, h, i)) \
	X(cuMemcpyBatchAsync_v2, (CUdeviceptr *a, CUdeviceptr *b, size_t *c, size_t d, CUmemcpyAttributes *e, size_t *f, size_t g, CUstream h), \
	  (a, b, c, d, e, f, g, h))
