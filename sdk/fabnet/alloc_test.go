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
			// A node's housekeeping allocates about once a second, so some stretch must be short enough to miss it.
			least := testing.AllocsPerRun(200, round)
			for stretch := 0; stretch < 20 && least > 0; stretch++ {
				least = testing.AllocsPerRun(20, round)
			}
			assert.Zero(t, least, "writes of %d bytes", size)
		}
	})
}
