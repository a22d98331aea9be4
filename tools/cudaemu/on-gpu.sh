#!/bin/sh
# Runs the GPU tests and the benchmarks on this machine's GPU. `make gpu-kit` puts it
# beside the programs that it runs, which need libfabric and NVIDIA's driver, and not Go.
# To try the kit itself, name the stand-in driver in WEFT_LIBCUDA.
set -eu
cd "$(dirname "$0")"
export WEFT_TEST_GPU=real

WEFT_GPU_MEMORY=cuda ./weft doctor

# Time on a GPU is scarce, so a step that fails does not keep the others from running.
status=0
step() {
	echo "== $*"
	"$@" || status=1
}
step ./cuda.test -test.timeout 5m -test.skip Header
step ./sdk.test -test.timeout 10m -test.run '^TestGPU'
step ./sdk.test -test.timeout 10m -test.run '^$' -test.bench '^BenchmarkGPU$' -test.benchtime 9x
for provider in tcp shm; do
	for work in write read; do
		step ./weft bench "$work" --provider "$provider" --memory cuda --size 64MiB --seconds 1
	done
done
exit $status
