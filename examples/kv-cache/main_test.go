//go:build cgo && linux

package main

import (
	"testing"

	"github.com/weft-fabric/weft/examples/internal/demotest"
	"github.com/weft-fabric/weft/tools/cudaemu"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, "5 pages in each of 8 layers are in place")
}

func TestTheProgramRunsOnAGPU(t *testing.T) {
	cudaemu.Use(t)
	t.Setenv("WEFT_GPU_MEMORY", "cuda")
	demotest.Prints(t, []string{"tcp", "shm"}, "5 pages in each of 8 layers are in place", "they are on GPU 0")
}
