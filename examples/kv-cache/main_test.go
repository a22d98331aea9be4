//go:build cgo && linux

package main

import (
	"testing"

	"github.com/weft-fabric/weft/examples/internal/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, "5 pages in each of 8 layers are in place")
}
