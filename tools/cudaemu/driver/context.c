/* Devices, contexts, errors and counters. */
#include "emu.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int64_t counters[COUNTERS];

static bool initialized;
static struct CUctx_st contexts[GPUS];
static __thread CUcontext stack[8];
static __thread unsigned depth;

long setting(const char *name, long otherwise)
{
	const char *text = getenv(name);
	return text && *text ? atol(text) : otherwise;
}

void violation(const char *what)
{
	fprintf(stderr, "cudaemu: %s\n", what);
	abort();
}

int current_gpu(void) { return depth && stack[depth - 1]->retained ? stack[depth - 1] - contexts : -1; }

EXPORT int64_t cudaemuCounter(enum counter which)
{
	LOCKED;
	return counters[which];
}

static CUresult check_device(CUdevice device)
{
	return !initialized ? CUDA_ERROR_NOT_INITIALIZED : device < 0 || device >= GPUS ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
	LOCKED;
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	if (visible && !*visible)
		return CUDA_ERROR_NO_DEVICE;
	initialized = true;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { return *count = GPUS, check_device(0); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, check_device(ordinal); }
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) { return *can = 1, check_device(device); }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { return snprintf(name, size, "Stand-in GPU"), check_device(device); }
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) { return snprintf(id, size, "0000:%02X:00.0", 0x40 + device), check_device(device); }
CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice device) { return memset(id, 0xe0 + device, sizeof *id), check_device(device); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device)
{
	switch (which) {
	case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: *value = 1; break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING: *value = CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE; break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS: *value = CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST; break;
	default: return CUDA_ERROR_INVALID_VALUE;
	}
	return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	LOCKED;
	if (!check_device(device))
		(*context = &contexts[device])->retained++;
	return check_device(device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	LOCKED;
	if (check_device(device) || !contexts[device].retained)
		violation("a context was released more often than it was retained");
	contexts[device].retained--;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	LOCKED;
	if (context < contexts || context >= contexts + GPUS || !context->retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth == sizeof stack / sizeof *stack)
		violation("contexts are pushed and not popped");
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	if (!depth)
		violation("a context was popped on another thread than the one that pushed it");
	depth--;
	if (context)
		*context = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
	IN_CONTEXT;
	return *flags = stack[depth - 1]->flags, CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags)
{
	IN_CONTEXT;
	return stack[depth - 1]->flags = flags, CUDA_SUCCESS;
}

/* Nothing is recorded: a capture only forbids calls. */
static enum { IDLE, CAPTURING, SPOILT } capture;
static __thread CUstreamCaptureMode capture_mode;

bool spoils_capture(void) { return capture != IDLE && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && (capture = SPOILT); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = capture_mode;
	return capture_mode = *mode, *mode = before, CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream s, CUstreamCaptureMode mode)
{
	IN_CONTEXT;
	return capture = CAPTURING, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream s, CUgraph *graph)
{
	IN_CONTEXT;
	bool spoilt = capture == SPOILT;
	capture = IDLE, *graph = NULL;
	return spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return CUDA_SUCCESS; }

#define ERRORS(X) \
	X(CUDA_ERROR_INVALID_VALUE, "invalid argument") \
	X(CUDA_ERROR_OUT_OF_MEMORY, "out of memory") \
	X(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized") \
	X(CUDA_ERROR_NO_DEVICE, "there is no device") \
	X(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal") \
	X(CUDA_ERROR_INVALID_CONTEXT, "invalid context") \
	X(CUDA_ERROR_INVALID_HANDLE, "invalid handle") \
	X(CUDA_ERROR_NOT_FOUND, "not found") \
	X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is pinned already") \
	X(CUDA_ERROR_NOT_SUPPORTED, "not supported")

CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAME(code, text) error == code ? #code:
	return (*name = ERRORS(NAME) NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **string)
{
#define TEXT(code, text) error == code ? text:
	return (*string = ERRORS(TEXT) NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
