//go:build cgo && linux

package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/examples/internal/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, `read "hello, fabric", error <nil>`)
}

func TestItFitsTheREADME(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	assert.Less(t, bytes.Count(source, []byte("\n")), 30)
}
