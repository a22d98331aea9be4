/*
 * Prints the layout of the types that api.h declares. With -DREAL those are cuda.h's, and
 * it compiles only if api.h's constants and prototypes are cuda.h's too.
 */
#include <stdio.h>

#ifdef REAL
/* Has the header declare each version of a function under its symbol. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#endif
#include "../api.h"

#ifdef REAL
#define SAME_VALUE(name, value) _Static_assert(name == value, #name);
#define SAME_TYPE(name, parameters, arguments) _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
WEFT_CUDA_CONSTANTS(SAME_VALUE)
WEFT_CUDA_REQUIRED(SAME_TYPE)
WEFT_CUDA_OPTIONAL(SAME_TYPE)
#endif

#define TYPE(type) printf("%s %zu %zu\n", #type, sizeof(type), _Alignof(type))
#define FIELD(type, field) printf("%s.%s %zu %zu\n", #type, #field, offsetof(type, field), sizeof(((type *)0)->field))

int main(void)
{
	TYPE(CUresult), TYPE(CUdevice_attribute), TYPE(CUpointer_attribute), TYPE(CUmemRangeHandleType), TYPE(CUstreamCaptureMode);
	TYPE(CUflushGPUDirectRDMAWritesTarget), TYPE(CUflushGPUDirectRDMAWritesScope);
	TYPE(CUdevice), TYPE(CUdeviceptr), TYPE(CUcontext), TYPE(CUstream), TYPE(CUevent);
	TYPE(CUuuid), TYPE(CUipcMemHandle), TYPE(CUmemcpyAttributes);
	FIELD(CUmemcpyAttributes, srcAccessOrder), FIELD(CUmemcpyAttributes, srcLocHint);
	FIELD(CUmemcpyAttributes, dstLocHint), FIELD(CUmemcpyAttributes, flags);
}
