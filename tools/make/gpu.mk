# GPU memory. docs/gpu.md describes it. `make test` and `make test-efa` run its tests on the stand-in driver.

.PHONY: gpu-deps gpu-kit test-gpu test-gpu-direct

gpu-deps:
	@tools/setup/headers.sh cuda-13.2 >/dev/null

gpu-kit: ## Build out/gpu, a folder whose on-gpu.sh tests a real GPU on a machine without Go
	$(GO) test -c -o out/gpu/ ./sdk ./sdk/internal/gpu/cuda
	$(GO) build -o out/gpu/ ./tools/weft
	cp tools/cudaemu/on-gpu.sh out/gpu/

test-gpu: gpu-kit ## Run the GPU tests and benchmarks on this machine's real GPU
	out/gpu/on-gpu.sh

# No package has such a libfabric. It is configured with --with-cuda --enable-cuda-dlopen.
test-gpu-direct: gpu-deps efa-deps ## Test the direct path on the stand-in and the emulated EFA; needs CUDA_LIBFABRIC=FILE
	driver=$$($(GO) run ./tools/cudaemu/cmd/cudaemu); \
	WEFT_TEST_PROVIDERS=$(efa-both) WEFT_TEST_GPU_PATH=direct $(EFAEMU) -profile p5en -devices 4 -seed $(EFA_SEED) -- \
		env WEFT_LIBFABRIC=$(or $(CUDA_LIBFABRIC),$(error name a libfabric that has CUDA support in CUDA_LIBFABRIC)) \
		LD_LIBRARY_PATH="$${driver%/*}" $(GOTEST) -run GPU ./sdk ./sdk/internal/suite/compat

test-deps efa-deps: gpu-deps
