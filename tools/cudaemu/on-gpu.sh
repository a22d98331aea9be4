#!/bin/sh
# Runs the GPU tests and the benchmarks on this machine's GPU. `make gpu-kit` puts it
# beside the programs that it runs, which need libfabric and NVIDIA's driver, and not Go.
set -eu
cd "$(dirname "$0")"
export WEFT_TEST_GPU="${WEFT_TEST_GPU:-real}"

./cuda.test -test.timeout 5m -test.skip Header
./sdk.test -test.timeout 10m -test.run '^TestGPU' -test.bench '^BenchmarkGPU$' -test.benchtime 9x
WEFT_GPU_MEMORY=cuda ./weft doctor
for provider in tcp shm; do
	for work in write read; do
		./weft bench "$work" --provider "$provider" --memory cuda --size 64MiB --seconds 1
	done
done
