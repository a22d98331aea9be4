//go:build cgo && linux && (amd64 || arm64)

#include <dlfcn.h>
#include <stdio.h>

#include "calls.h"

#define DEFINE(name, parameters, arguments) \
	static CUresult(*name) parameters; \
	CUresult weft_##name parameters { return name ? name arguments : CUDA_ERROR_NOT_SUPPORTED; }
WEFT_CUDA_REQUIRED(DEFINE)
WEFT_CUDA_OPTIONAL(DEFINE)

int weft_cuda_load(const char *file, char *text, size_t size)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return snprintf(text, size, "%s", dlerror());
#define FIND(name, parameters, arguments) name = dlsym(library, #name);
#define NEED(name, parameters, arguments) \
	if (!(name = dlsym(library, #name))) \
		return snprintf(text, size, "%s has no %s, so it is older than CUDA 11.4", file, #name);
	WEFT_CUDA_OPTIONAL(FIND)
	WEFT_CUDA_REQUIRED(NEED)
	return 0;
}

/* The driver leaves an attribute alone, or zero, for an address that it does not know. */
CUresult weft_cuda_classify(CUdeviceptr p, struct weft_cuda_pointer *found)
{
	CUpointer_attribute asked[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	void *answers[] = {&found->type, &found->managed, &found->shareable, &found->ordinal, &found->base, &found->size};
	*found = (struct weft_cuda_pointer){0};
	return cuPointerGetAttributes(sizeof asked / sizeof *asked, asked, answers, p);
}

CUresult weft_cuda_copy(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUstream stream)
{
	CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
	size_t first = 0, failed;
	CUresult result = CUDA_ERROR_NOT_SUPPORTED;
	if (count > 1 && cuMemcpyBatchAsync_v2)
		result = cuMemcpyBatchAsync_v2(to, from, sizes, count, &attributes, &first, 1, stream);
	else if (count > 1 && cuMemcpyBatchAsync)
		result = cuMemcpyBatchAsync(to, from, sizes, count, &attributes, &first, 1, &failed, stream);
	if (result != CUDA_ERROR_NOT_SUPPORTED)
		return result;
	for (size_t i = 0; i < count; i++)
		if ((result = cuMemcpyAsync(to[i], from[i], sizes[i], stream)))
			return result;
	return CUDA_SUCCESS;
}

CUresult weft_cuda_unpin(CUdeviceptr p) { return cuMemHostUnregister((void *)p); }
