//go:build linux && cgo

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/tools/cudaemu"
)

func TestBenchAndDoctorUseTheGPU(t *testing.T) {
	cudaemu.Use(t)
	const told, absent = "WEFT_GPU_MEMORY=cuda", "WEFT_LIBCUDA=/absent.so"
	for _, c := range []struct {
		args, env string
		code      int
		want      string
	}{
		{"bench write --memory cuda --seconds 0.02 --page 4KiB", "", 0, `on tcp .* bounce path: [0-9.]+ GB/s`},
		{"bench read --memory cuda --seconds 0.02 --crc --provider shm", "", 0, `on shm .* path: [0-9.]+ GB/s`},
		{"bench read --memory rocm", "", exitUsage, `--memory is "rocm"; give host, or`},
		{"bench read --memory cuda", absent, exitFailure, `install NVIDIA's driver`},
		{"doctor", told, 0, `warn +gpu +tcp: GPU 0 .*bounce path, since tcp moves bytes with the CPU`},
		{"doctor", told + " WEFT_GPU_BOUNCE=false", exitFailure, `FAIL +gpu .*gpu_bounce is false`},
		{"doctor", told + " " + absent, exitFailure, `FAIL +gpu .*/absent.so`},
	} {
		got := runWeft(t, strings.Fields(c.env), strings.Fields(c.args)...)
		assert.Equal(t, c.code, got.code, "%s: %s%s", c.args, got.stdout, got.stderr)
		assert.Regexp(t, c.want, got.stdout+got.stderr)
	}
}
