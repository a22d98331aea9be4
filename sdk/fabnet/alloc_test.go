//go:build cgo && linux && !race

package fabnet_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The race detector makes sync.Pool drop what it is given.
func TestASteadyStreamAllocatesNothing(t *testing.T) {
	onEachFabric(t, func(t *testing.T, e ends) {
		a, b := e.connect(t)
		warm(t, e.client, a, b)
		for _, size := range []int{64, 512 << 10} {
			buf := make([]byte, size)
			round := func() {
				_, err := a.Write(buf)
				if err == nil {
					_, err = io.ReadFull(b, buf)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			assert.Zero(t, testing.AllocsPerRun(200, round), "writes of %d bytes", size)
		}
	})
}
