/* weft_NAME calls the driver's NAME, or answers CUDA_ERROR_NOT_SUPPORTED if that lacks it. */
#include "api.h"

#define WEFT_CUDA_DECLARE(name, parameters, arguments) CUresult weft_##name parameters;
WEFT_CUDA_REQUIRED(WEFT_CUDA_DECLARE)
WEFT_CUDA_OPTIONAL(WEFT_CUDA_DECLARE)

/* Returns 0, or leaves the reason in text. */
int weft_cuda_load(const char *file, char *text, size_t size);

struct weft_cuda_pointer {
	unsigned type, managed, shareable;
	int ordinal;
	CUdeviceptr base;
	size_t size;
};

CUresult weft_cuda_classify(CUdeviceptr p, struct weft_cuda_pointer *found);
CUresult weft_cuda_copy(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUstream stream);
CUresult weft_cuda_unpin(CUdeviceptr p);
