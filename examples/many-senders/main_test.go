//go:build cgo && linux

package main

import (
	"testing"

	"github.com/weft-fabric/weft/examples/internal/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp"}, "64 messages of 0 to 8388608 bytes came through one msg endpoint, each into its own buffer")
}
