# GPU memory. docs/gpu.md describes it. `make test` runs its tests on the stand-in driver.

.PHONY: gpu-deps

gpu-deps:
	@tools/setup/headers.sh cuda-13.2 >/dev/null

test-deps: gpu-deps
